package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// underReview runs a script under review, and another on the host during that run or after it.
func underReview(u *lab.User, script, host string, during bool, flags ...string) {
	p := u.Start(lab.SandboxArgs(script+"\n"+idle, append(flags, "--review")...)...)
	p.Await("ready")
	if during {
		u.Sh(host).OK()
	}
	p.Signal(syscall.SIGTERM)
	p.Wait()
	if !during {
		u.Sh(host).OK()
	}
}

func TestReviewMerges(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const ends = "stat -c %a mode; sed -sn '1p;$p' list mode"
		for _, during := range []bool{false, true} {
			u.Sh("rm -f *; seq 20 | tee list mode clash moved").OK()
			underReview(u, "sed -i '$c box' list mode clash moved",
				"sed -i '1c host' list; chmod +x mode; sed -i '$c host' clash; mv moved away", during)
			before := u.Sh(listTree).Stdout
			u.Run("review", "diff", "list").OK().Shows("-20\n+box").Omits("-host").Says("merged")
			u.Run("review", "apply").Fails().Says("nothing was applied", "  clash\n", "  moved\n", "--markers").
				Omits("  list\n")
			u.Run("review", "apply", "--markers").Fails().Says("  moved\n").Omits("  clash\n")
			u.Sh(listTree).Prints(before)
			u.Run("review", "discard", "moved").OK()
			u.Run("review", "apply", "--markers").OK().Says("merged", "conflict markers").Omits("still holds")
			u.Sh(ends + "; tail -n6 clash").
				Prints("755\nhost\nbox\n1\nbox\n19\n<<<<<<< host\nhost\n=======\nbox\n>>>>>>> sandbox\n")
			u.Run("undo").OK().Says("undid apply-")
			u.Sh(listTree).Prints(before)
		}

		// A later run sees the host's edits, also in files that an earlier one changed or only touched.
		underReview(u, "sed -i '$c box' list; touch mode", "sed -i '2c later' list mode", false)
		u.Sandbox("sed -sn '2p;$p' list mode; sed -i '2c last' list", "--review").OK().Prints("later\nbox\nlater\n20\n")
		u.Sh("sed -i '10c middle' list").OK()
		u.Run("review", "apply").OK()
		u.Sh("grep '[a-z]' list").Prints("host\nlast\nmiddle\nbox\n")
		u.Sh("grep -l review " + checkpoints + "/*/records/*").Exits(1).Prints("")
	})
}

// The host appends numbered lines to files, in each way that programs do, for as long as the steps take.
func TestHostLosesNoWrite(t *testing.T) {
	u := inMemory(t)
	const names = 6
	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 1))
		u.Sh(fmt.Sprintf("rm -f *; for i in $(seq %d); do seq 9 >$i; done", names)).OK()
		script := ""
		for name := 1; name <= names; name++ {
			edits := []string{"sed -i 1cbox %d\n", "sed -i 1cbox %d\n", "rm %d\n", "echo box >%d\n"}
			script += fmt.Sprintf(edits[r.IntN(len(edits))], name)
		}
		u.Sandbox(script, "--review").OK()
		stop, written := make(chan struct{}), make(chan []string)
		go appendLines(t, u, rand.New(rand.NewPCG(seed, 2)), names, stop, written)
		var applied int
		for round := range 12 {
			name := fmt.Sprint(1 + round%names)
			if u.Run("review", "apply", "--markers", name).Status == 0 {
				applied++
				u.Run("undo")
			}
		}
		close(stop)
		lines := <-written
		text := u.Sh("cat *").Stdout
		for _, line := range lines {
			if !strings.Contains(text, line) {
				t.Fatalf("seed %d: no file has %q: %s", seed, line, text)
			}
		}
		u.Run("review", "discard")
		if applied == 0 {
			t.Errorf("seed %d: nothing was ever applied", seed)
		}
	}
}

func appendLines(t *testing.T, u *lab.User, r *rand.Rand, names int, stop chan struct{}, done chan []string) {
	var written []string
	for n := 0; ; n++ {
		select {
		case <-stop:
			done <- written
			return
		case <-time.After(time.Duration(r.IntN(20_000)) * time.Microsecond):
		}
		name, line := u.Path(fmt.Sprint(1+r.IntN(names))), fmt.Sprintf("host %d\n", n)
		target, text := name, line
		if r.IntN(2) == 0 { // an editor writes a new file, and renames it
			old, _ := os.ReadFile(name)
			target, text = u.Path("../new"), string(old)+line
		}
		f, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
		if err == nil {
			_ = f.Chown(u.UID, u.UID)
			_, err = f.WriteString(text)
			f.Close()
		}
		if err == nil && target != name {
			err = os.Rename(target, name)
		}
		written = append(written, line)
		if err != nil {
			t.Error(err)
		}
	}
}

// strace stops an apply between its last check of a file and the exchange.
func TestApplyMeetsAWriteAtTheLastMoment(t *testing.T) {
	u := inMemory(t)
	for _, script := range []string{"sed -i 1cbox file", "rm file"} {
		for _, write := range []string{"echo mine >>file", "(cat file; echo mine) >../new; mv ../new file"} {
			u.Sh("seq 9 >file; rm -f ~/trace").OK()
			u.Sandbox(script, "--review").OK()
			u.Sh(`strace -o ~/trace -e renameat2 -e inject=renameat2:delay_enter=1s:when=1 aisb-runtime review apply &
				until grep -qs renameat2 ~/trace; do sleep 0.01; done; `+write+"; wait $!").Fails().Says("left alone", "file")
			u.Sh("ls -A; tail -n1 file").Prints("file\nmine\n")
			u.Run("review", "discard").OK()
		}
	}
}

func TestApplyGoesWrongAtEachStep(t *testing.T) { applyGoesWrong(t, "mkdirat symlinkat") }

func applyGoesWrong(t *testing.T, calls string) {
	u := inMemory(t)
	u.Sh(everyKind).OK()
	want := u.Sandbox(everyChange+"\n"+listTree, "--review").OK().Stdout
	u.Sh("cd ~/.local; w=share/aisb/reviews/*/layers/*/work; chmod -R 700 $w; rm -r $w; cp -a share/aisb saved").OK()
	atEachCall(t, u, calls, func(runtime string) {
		u.Sh(fmt.Sprintf("rm -r ~/.local/share/aisb; cp -a ~/.local/saved ~/.local/share/aisb\n%s\n"+
			"%s review apply; aisb-runtime review apply; aisb-runtime review ls --json; %s", everyKind, runtime, listTree)).
			Prints("[]\n" + want)
	})
}

func TestReviewOnAFullDisk(t *testing.T) {
	u := lab.AsUser(t)
	leave := diskOf(t, u, "~/.local", "16m")
	u.Sh("mkdir dir; seq 9 | tee file dir/a dir/b").OK()
	u.Sandbox("sed -i 1cbox file; rm -r dir; cat /dev/zero >log", "--review").Fails().Says("No space left", "review diff")
	u.Sh("echo host >>file").OK()
	u.Run("review", "diff").OK().Shows("+box", "b/log")
	u.Run("review", "apply", "file").OK().Says("undo")
	leave(0)
	u.Run("review", "apply", "dir/a").Fails().Says("no space left", "--no-undo")
	u.Run("review", "apply", "--no-undo", "dir/a").OK()
	u.Run("review", "discard", "dir/b", "log").OK()
	u.Sh("sed -n '1p;$p' file; find . -type f | sort").Prints("box\nhost\n./dir/b\n./file\n")
}

func TestDamagedReview(t *testing.T) {
	u := lab.AsUser(t)
	const state = "~/.local/share/aisb/reviews/"
	u.Write("old", "host\n")
	u.Sandbox("touch lost", "--review", "--name", "bad").OK()
	u.Sh(": >$(echo " + state + "bad-*)/review.json").OK()
	u.Run("review", "apply").Fails().Says("the review bad cannot be read", "review discard bad")
	u.Sandbox("true", "--review", "--name", "bad").Exits(ownError).Says("review discard bad")
	u.Sandbox("touch new; echo box >old", "--review", "--name", "good").OK()
	u.Run("review", "ls").OK().Shows("good").Says("bad cannot be read")
	u.Sh(": >$(echo " + state + "good-*)/base.json").OK()
	u.Run("review", "apply").Fails().Says("old")
	u.Run("review", "apply", "--force", ".").OK()
	u.Run("review", "discard").OK().Says("damaged review bad")
	u.Sh("cat new old; ls " + state).OK().Prints("box\n")
}

func TestReviewsThatStartTogether(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("touch earlier", "--review").OK()
	var all []*lab.Process
	for i := range 4 {
		all = append(all, u.Start(lab.SandboxArgs(fmt.Sprintf("touch %d; ls; %s", i, idle), "--review")...))
	}
	var saw string
	for _, p := range all {
		p.Await("ready")
	}
	for _, p := range all {
		p.Signal(syscall.SIGTERM)
		saw += p.Wait().Stdout
	}
	if strings.Count(saw, "earlier") != 1 || strings.Count(saw, "\n") != 2*len(all)+1 {
		t.Errorf("the runs saw %q", saw)
	}
}

func TestDiffSumsUpWhatGitIgnores(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("mkdir out; echo old | tee out/tracked out/gone; git add out/tracked").OK()
	u.Sandbox("echo out >.gitignore; mkdir out/d; echo inside | tee out/a out/d/b; rm out/gone; echo new >out/tracked",
		"--review").OK()
	u.Run("review", "diff").OK().Shows("+out", "+new").Omits("+inside").Says("out/ (files: 2 added, 0 modified, 1 deleted)")
	u.Run("review", "diff", "out/d").OK().Shows("+inside")
	u.Run("review", "diff", "--json").OK().Shows(`"out/d/b"`, `"ignoredIn": "out"`)
}

func TestDetachedReviewMerges(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("XDG_DATA_HOME=" + u.Mkdir("~/data"))
		u.Sh("seq 40 >list").OK()
		id := detach(t, u, "--review")
		u.Run("exec", id, "sed", "-i", "s/^2$/theirs/", "list").OK()
		u.Sh("sed -i s/^30$/mine/ list").OK()
		u.Run("delete", "--force", id).OK()
		u.Run("review", "apply").OK()
		u.Sh("grep '[a-z]' list").Prints("theirs\nmine\n")
	})
}

// No checkpoint says that these files were there. sed saves a new file over the old, and the shell writes in place.
func TestHostDeletesWhatNoCheckpointHas(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const (
			files  = "rm -rf out; mkdir -p out/sub out/idle; cd out; seq 3 | tee saved written moved kept sub/file idle/file"
			script = "cd out; sed -i 1cbox saved moved kept sub/file; echo box >>written; rm idle/file; mkdir made; " +
				"touch new made/new"
			host = "cd out; rm -r saved written sub idle; mv moved away"
		)
		u.Sh("git init -q; echo out >.gitignore").OK()
		for _, flags := range [][]string{nil, {"--no-undo"}} {
			u.Sh(files).OK()
			underReview(u, script, host, true, flags...)
			u.Run("review", "apply").Fails().Says("out/saved\n", "out/written\n", "out/moved\n", "out/sub/file\n").
				Omits("new", "kept", "idle")
			u.Run("review", "discard", "out/saved", "out/written", "out/moved", "out/sub").OK()
			u.Run("review", "apply").OK()
			u.Sh("cd out; echo * made/*; head -n1 kept").Prints("away kept made new made/new\nbox\n")
		}
	})
}

// Beyond the names that a start lists, a directory that the host has changed may have lost the file.
func TestHostDeletesInAVeryLargeDirectory(t *testing.T) {
	u := inMemory(t)
	u.Sh("git init -q; echo out >.gitignore; mkdir -p out/a out/b; cd out; seq 20000 | xargs touch; seq 3 >a/file").OK()
	underReview(u, "sed -i 1cbox out/a/file; touch out/b/new", "rm out/a/file", true)
	u.Run("review", "apply").Fails().Says("out/a/file\n").Omits("new")
}

// The output's name sorts after its source's, so the order of the paths would make it look current.
func TestMakeKnowsAStaleOutputAfterApplyAndUndo(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Write("Makefile", "out: in\n\tcp in out\n")
		const stale = "echo $$ >in; make -sB; until [ in -nt out ]; do echo edited$$ >in; done"
		u.Sandbox(stale, "--review").OK()
		u.Run("review", "apply").OK()
		u.Sh("make -q").Exits(1)
		u.Sandbox("echo other >in; make -sB").OK()
		u.Sh("make -q").OK()
		u.Run("undo").OK()
		u.Sh("make -q").Exits(1)
	})
}
