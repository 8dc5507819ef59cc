package integration

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// knock tries the network from its first moment, by name and by address.
const knock = "for i in 1 2; do for to in " + lab.OtherAddr + " b.test; do busybox timeout 1 busybox wget -qO- $to; " +
	"done; done 2>/dev/null; echo done >file$1"

// strays lists the files of runs that no finished run leaves.
const strays = `data=~/.local/share/aisb
	find $data/scratch $data/journals $data/layers $STATE -mindepth 1 ! -name .net 2>/dev/null
	find $data/runs $data/reviews -maxdepth 2 -name '.*' 2>/dev/null`

// A sweep's victim is a part of the command lines of the processes that it kills.
const (
	theCaller = "--allow a.test"
	allOfOurs = "aisb-runtime"
)

// killSweep kills one of the runtime's processes, or all, at seeded moments of a
// run, until so many kills have hit. It returns how often each victim was hit in each step.
func killSweep(t *testing.T, u *lab.User, kills int) map[string]int {
	lab.GrantSubordinates(t)
	u = withStandIns(u).With("STATE=" + u.StateRoot)
	repository(u)
	image, bundle := saveImage(t, u, "~/image.tar", busyboxImage(t)), u.Bundle(knock)
	sandbox := func(rest ...string) []string {
		return append([]string{"sandbox", "--name", "box", "--allow", "a.test"}, rest...)
	}
	runs := func(round int) [][]string {
		u.Write(piSettings, fmt.Sprintf(`{"round": %d}`, round)) // so that there is something to seed
		return [][]string{
			sandbox("pi", knock), sandbox("pi", knock),
			sandbox("--temp", "--disk", "8m", "--image", image, "--record", fmt.Sprint("~/records/", round), "sh", "-c", knock),
			sandbox("--review", "--mask", "README", "sh", "-c", knock, "sh", "held"),
			{"run", "--allow", "a.test", "--bundle", bundle, "box"},
			sandbox("--detach", "--temp", "sh", "-c", knock),
		}
	}
	var lasts []time.Duration
	for _, args := range runs(-1) {
		began := time.Now()
		u.Run(args...)
		lasts = append(lasts, time.Since(began))
		lab.Eventually(t, fmt.Sprintf("%q to knock", args), func() bool {
			return strings.Contains(u.Run("gate", "logs", "box").Stdout, "--allow b.test")
		})
		u.Run("delete", "--force", "box").OK()
	}
	u.Sandbox(knock, "--allow", lab.OtherAddr).Shows(lab.Hello(lab.OtherAddr))
	lab.Seen()
	live := detach(t, u, "--temp")
	u.Sh(strays).Shows("/scratch/", "/journals/", u.StateRoot+"/"+live)
	u.Run("delete", "--force", live).OK()

	victims := []string{theCaller, theCaller, "hook seed", "gate serve", "monitor box", allOfOurs}
	r, hits, leaks := rand.New(rand.NewPCG(1, uint64(u.UID))), map[string]int{}, lab.Snapshot(t, u.StateRoot)
	for round := 0; kills > 0; round++ {
		kind := r.IntN(len(lasts))
		victim := victims[round%len(victims)]
		if victim == "hook seed" {
			kind = 0
		}
		args := runs(round)[kind]
		detaches := slices.Contains(args, "--detach")
		p, wait := u.Start(args...), time.Duration(r.Int64N(int64(lasts[kind])))
		if victim != theCaller && victim != allOfOurs { // the other victims start later, and end sooner
			for len(lab.Running(t, victim)) == 0 && len(lab.Running(t, theCaller)) > 0 {
				runtime.Gosched()
			}
			wait /= 2
			if victim == "hook seed" {
				wait /= 10
			}
		}
		var step string
		var pids []int
		if round%12 == 1 && !detaches { // too short a step to be hit by chance
			step, pids = awaitDeletion(u), []int{p.Pid()}
		} else {
			time.Sleep(wait)
			step, pids = stepOf(u), lab.Running(t, victim)
		}
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just exited
		}
		p.Wait()
		if len(pids) > 0 {
			kills--
			hits[victim]++
			hits["while "+step]++
		}
		// A sandbox that was detached in time is there to stay, and must have been started.
		detached := detaches && isDetached(u)
		if detached && stateOf(u, "box").Status == "created" {
			t.Fatalf("round %d, killed %q while %s: the sandbox waits for a start", round, victim, step)
		}
		if r.IntN(2) == 0 || detached {
			u.Run("delete", "--force", "box").OK()
		} else {
			u.Run(sandbox("pi", "grep -q round "+piSettings)...).OK()
		}
		var left string
		if !lab.Soon(func() bool { left = strings.Join(leaks(), "\n") + u.Sh(strays).Stdout; return left == "" }) {
			t.Fatalf("round %d, run %d, killed %q while %s; left:\n%s", round, kind, victim, step, left)
		}
		for _, e := range lab.Seen() {
			t.Errorf("round %d, killed %q while %s; the servers saw %+v", round, victim, step, e)
		}
	}
	noScratch(t, u)
	u.Sh("aisb-runtime review apply && cat fileheld").OK()
	records, _ := filepath.Glob(u.Path("~/records/*"))
	if len(records) == 0 {
		t.Error("no run left a record")
	}
	for _, dir := range records {
		u.Run("record", "verify", dir).OK()
	}
	for _, what := range slices.Sorted(maps.Keys(hits)) {
		t.Logf("%4d %s", hits[what], what)
	}
	return hits
}

// stepOf tells from its state how far the container "box" has come.
func stepOf(u *lab.User) string {
	has := func(pattern string) bool {
		found, _ := filepath.Glob(u.StateRoot + "/box/" + pattern)
		return len(found) > 0
	}
	switch {
	case !has("*"):
		return "planning or done"
	case has("monitor") && !has("net"):
		return "deleting"
	case has("monitor") && !has("libcontainer/*/exec.fifo"):
		return "running"
	case has("libcontainer/*/state.json"):
		return "created"
	case has("net"):
		return "fencing"
	case has("libcontainer"):
		return "creating"
	}
	return "preparing"
}

// isDetached reports whether "box" has been given up by its caller, and is not being deleted.
func isDetached(u *lab.User) bool {
	// The owner's file goes last, so the state is looked at after it.
	return !u.Exists(u.StateRoot+"/box/aisb.owner") && u.Exists(u.StateRoot+"/box/aisb.json")
}

// awaitDeletion returns the step that "box" is in once it is being deleted, or has gone.
func awaitDeletion(u *lab.User) (step string) {
	var begun bool
	for deadline := time.Now().Add(lab.Patience); time.Now().Before(deadline); {
		step = stepOf(u)
		absent := step == "planning or done"
		if step == "deleting" || begun && absent {
			break
		}
		begun = begun || !absent
	}
	return step
}

func TestHalfWrittenReviewFilesGo(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("echo a >held", "--review", "--name", "box").OK()
	for _, next := range []string{"delete --force box", "sandbox -- true"} {
		u.Sh("cd ~/.local/share/aisb/reviews/box-* && touch .base.json123 && cd - && aisb-runtime " + next).OK()
		u.Sh("find ~/.local/share/aisb/reviews -maxdepth 2 -name '.base.json*'").OK().Prints("")
	}
	u.Sh("aisb-runtime review apply box >&2 && cat held").OK().Prints("a\n")
}

func TestHalfWrittenHistoryGoes(t *testing.T) {
	u := lab.AsUser(t)
	const inEntry = "cd ~/.local/share/aisb/runs/box-* && "
	u.Sandbox("sleep 600", "--detach", "--name", "box").OK()
	u.Sh(inEntry + "touch .run.json123 .outcome.json123").OK()
	u.Run("delete", "--force", "box").OK()
	u.Sh(inEntry + "ls -A && rm -r $PWD").OK().Shows("run.json").Omits("123")

	// This is all that a runtime leaves if it is killed as it begins the entry.
	u.Sandbox("sleep 600", "--detach", "--name", "box").OK()
	u.Sh(inEntry + "rm * && touch .run.json123").OK()
	u.Run("delete", "--force", "box").OK()
	u.Sh("ls -A ~/.local/share/aisb/runs").OK().Prints("")
}

func TestHalfWrittenLedgerGoes(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("true").OK()
	u.Sh("touch " + homeDir(u) + "/../.startup.json123").OK()
	u.Sandbox("echo : >~/.bashrc").OK()
	u.Sh("ls -A " + homeDir(u) + "/..").OK().Shows("startup.json").Omits("123")
}

func TestEmptyStateGoes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("STATE=" + u.StateRoot)
		u.Sandbox("true").OK()
		u.Sh("mkdir $STATE/box $STATE/other").OK()
		u.Sandbox("true", "--name", "box").OK()
		u.Sh("ls $STATE").OK().Prints("")

		// A call that still holds its directory keeps it.
		u.Sh("mkdir $STATE/box && flock $STATE/box aisb-runtime sandbox --name box -- true").Exits(ownError).
			Says("already exists")
		u.Run("delete", "--force", "box").OK()

		// So does another runtime, in a store that it may share.
		u.Sh("mkdir -p ~/state/box ~/state/other && " +
			"aisb-runtime --root ~/state sandbox --name box -- true && ls ~/state").OK().Prints("other\n")
	})
}

func TestKilledAtSomeMoments(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		if hits := killSweep(t, u, 18); hits[theCaller] == 0 {
			t.Errorf("the caller was never killed: %v", hits)
		}
	})
}

// smallDisk mounts a tmpfs, and returns a way to leave so many pages free on it.
func smallDisk(t *testing.T, u *lab.User, dir string) (leave func(pages int64)) {
	return diskOf(t, u, dir, "4m")
}

func diskOf(t *testing.T, u *lab.User, dir, size string) (leave func(pages int64)) {
	dir = u.Mkdir(dir)
	lab.Check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%s,mode=755,uid=%d,gid=%[2]d", size, u.UID)))
	t.Cleanup(func() { lab.Check(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return func(pages int64) {
		var fs unix.Statfs_t
		lab.Check(t, errors.Join(os.WriteFile(dir+"/.filler", nil, 0o600), unix.Statfs(dir, &fs)))
		lab.Check(t, os.WriteFile(dir+"/.filler", make([]byte, max(int64(fs.Bavail)-pages, 0)*fs.Bsize), 0o600))
	}
}

func TestFullDisk(t *testing.T) {
	for _, dir := range []string{"~/state", "~/.local"} {
		t.Run(dir[2:], func(t *testing.T) {
			u := withStandIns(lab.AsUser(t))
			leave, root := smallDisk(t, u, dir), "--root="+u.Path("~/state")
			u.Write(piSettings, `{"host": 0}`)
			asPi(u, `echo '{"own": 1}' >`+piSettings+"; echo login >~/kept", root).OK()
			var refused int
			for pages := int64(0); ; pages += 1 + pages/8 {
				u.Write(piSettings, fmt.Sprintf(`{"host": %d}`, pages+1))
				leave(pages)
				r := asPi(u, "cat "+piSettings, root)
				if r.Status == 0 {
					r.Shows(fmt.Sprint(`"host": `, pages+1))
					break
				}
				refused++
				r.Exits(ownError).Prints("").Says("no space left", "hint: ")
				u.Sh("ls ~/state; cat " + homeDir(u) + "/kept; grep -c own " + seededDir(u) + "/settings.json; find " +
					seededDir(u) + " -name '*aside*'").Prints("login\n1\n")
			}
			leave(1 << 10)
			if refused == 0 {
				t.Error("a full disk stopped no start")
			}
			asPi(u, "cat "+piSettings, root).OK().Shows(`"own": 1`)
		})
	}
}

func TestFullDiskUnderTheLog(t *testing.T) {
	u := lab.AsUser(t)
	leave := smallDisk(t, u, "~/.local")
	for _, recovers := range []bool{true, false} {
		leave(1 << 10)
		p := u.Start(lab.SandboxArgs(idle, "--name", "box", "--allow", "a.test")...)
		p.Await("ready")
		leave(0)
		u.Run("exec", "box", "sh", "-c", "curl -s a.test; curl -s b.test").Fails().Prints(lab.Hello("a.test"))
		if recovers {
			leave(1 << 10)
		}
		p.Signal(syscall.SIGTERM)
		if r := p.Wait(); recovers {
			r.Says("--allow b.test").Omits("lacks")
		} else {
			r.Says("log lacks", "make room")
		}
	}
}

// crowd starts sandboxes at once, which all have to be running before any ends.
func crowd(t *testing.T, u *lab.User, n int) {
	repository(u)
	var all []*lab.Process
	for range n {
		all = append(all, u.Start(lab.SandboxArgs("echo ready; until test -e go; do sleep 1; done; curl -sS a.test; "+
			"curl -s b.test; true", "--allow", "a.test")...))
	}
	for _, p := range all {
		p.Await("ready")
	}
	u.Write("go", "")
	for _, p := range all {
		p.Wait().OK().Prints("ready\n" + lab.Hello("a.test"))
	}
	unseen(t, lab.Seen().Naming("b.test"))
}

// series runs sandboxes one after another. Only the history may grow, up to its bound.
func series(t *testing.T, u *lab.User, n int) {
	const others = "cd ~/.local/share/aisb; find . -path ./runs -prune -o -print"
	run := func(i int) {
		u.Sandbox("busybox wget -qO- a.test", [][]string{{"--allow=a.test"}, {"--allow=a.test", "--temp"}}[i%2]...).
			OK().Prints(lab.Hello("a.test"))
	}
	run(0)
	run(1)
	before := u.Sh(others).Stdout
	for i := range n {
		run(i)
	}
	u.Sh(others).Prints(before)
	runs, err := os.ReadDir(u.Path("~/.local/share/aisb/runs"))
	lab.Check(t, err)
	if len(runs) == 0 || len(runs) > 551 {
		t.Errorf("the history has %d entries", len(runs))
	}
}

func TestSeveralAtOnceAndInARow(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		crowd(t, u, 12)
		series(t, u, 12)
	})
}
