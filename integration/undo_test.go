package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	checkpoints = "~/.local/share/aisb/checkpoints"
	// listFiles is listTree without git's directory.
	listFiles = `find . -name .git -prune -o -printf '%p %y %m %l\n' | LC_ALL=C sort
		find . -name .git -prune -o -type f -exec sha256sum {} + | LC_ALL=C sort`
)

func TestUndoPutsFilesBack(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh(`printf '.env\nbuild/\n*.bin\n' >.gitignore; mkdir build; echo KEY=1 >.env; echo draft >draft; ln -s draft link
			echo x | tee build/tracked >build/ignored; head -c 2M /dev/zero | tee tracked.bin >ignored.bin
			git add -f build/tracked tracked.bin`).OK()
		before := u.Sh(listFiles).Stdout
		u.Run("undo").Fails().Says("nothing to undo")
		u.Sandbox("rm -r * .env .gitignore; echo junk >junk", "--name", "box").OK().
			Says("the run deleted 8 files; to put them back: aisb-runtime undo box", "build/ignored, ignored.bin")
		u.Sandbox("touch junk").OK().Omits("undo")
		after := u.Sh(listFiles).Stdout
		u.Run("undo", "--list").OK().Shows("box")
		u.Run("undo", "--dry-run").Exits(1).Shows("+++ b/.env\n@@ -0,0 +1,1 @@\n+KEY=1", "-junk").Says("the run box")
		u.Sh(listFiles).Prints(after)
		u.Run("undo").Exits(1).Says("not in the checkpoint", "build/ignored", "ignored.bin")
		restored := u.Sh(listFiles).Stdout
		u.Run("undo").OK().Says("undid undo-")
		u.Sh(listFiles).Prints(after)
		other := u.In(u.Mkdir("~/other"))
		other.Sandbox("true").OK()
		other.Run("undo", "box").Fails().Says("nothing to undo")
		u.In("~/tmp").Run("undo", "box").Exits(1).Says("the run box in " + u.Project)
		u.Sh(listFiles).Prints(restored)
		u.Sh("echo x >build/ignored; head -c 2M /dev/zero >ignored.bin; find . ! -uid $(id -u); " + listFiles).Prints(before)
	})
}

func TestUndoLeavesLaterWork(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		victim := u.Mkdir("~/victim")
		u.Sh("mkdir d e; echo old | tee a b c other d/f e/f e/g").OK()
		u.Sandbox("echo box | tee a b d/f; rm -r c e; mkdir new; touch new/f", "--name", "box").OK()
		u.Sh("echo host | tee a c other new/mine; mv d " + victim + "; ln -s ~/victim/d d").OK()
		u.Run("undo", "e/f").OK()
		u.Run("undo", "--", "other").Fails().Says("nothing to undo at")
		u.Run("undo", "nobody", "--", "a").Fails().Says("nobody has no checkpoint")
		u.Run("undo", "").Fails().Says("empty")
		u.Sh("ls e; cat b").Prints("f\nbox\n")
		u.Run("undo").Exits(1).Says("conflict", "  a\n", "  c\n", "  d/f\n", "--force box")
		u.Sh("cat a b c other e/g ~/victim/d/f; ls new").Prints("host\nold\nhost\nhost\nold\nbox\nmine\n")
		u.Run("undo", "--force").OK()
		u.Sh("cat a c other d/f ~/victim/d/f").Prints("old\nold\nhost\nold\nbox\n")
		u.Run("undo").OK()
		u.Sh("cat a c; readlink d").Prints("host\nhost\n" + victim + "/d\n")
	})
}

func TestUndoOfRunsThatEndOtherwise(t *testing.T) {
	u := lab.AsUser(t)
	const edit, reset, show = "rm a; echo box >b; ", "echo old | tee a b", "cat a b"
	u.Sh(reset).OK()
	id := detach(t, u)
	u.Run("exec", id, "sh", "-c", edit).OK()
	u.Run("undo").Fails().Says("still at work")
	u.Run("delete", "--force", id).OK().Says("deleted 1 file")
	u.Run("undo").OK()
	u.Sh(show).Prints("old\nold\n")

	p := u.Start(lab.SandboxArgs(edit + idle)...)
	p.Await("ready")
	p.Signal(syscall.SIGKILL)
	p.Wait()
	u.Run("undo").OK()
	u.Sh(show).Prints("old\nold\n")

	// After a reboot the run's changes cannot be told from later ones.
	u.Run("exec", detach(t, u), "sh", "-c", edit).OK()
	reboot(t, u)
	u.Write("mine", "mine\n")
	u.Run("undo").Exits(1).Says("nobody saw the run end", "mine")
	u.Sh(show + " mine").Prints("old\nbox\nmine\n")
	u.Sandbox("true").OK()
}

func TestCheckpointBounds(t *testing.T) {
	u := lab.AsUser(t)
	u.Sh("truncate -s 101M huge; head -c 8M /dev/urandom >data").OK()
	list := "ls " + u.Path(checkpoints)
	u.Sandbox(list).Fails().Says("too large", "huge")
	u.Sh(list).OK()
	u.Sandbox("rm data", "--no-undo").OK().Omits("too large", "undo")
	u.Run("undo").Fails().Says("nothing to undo")
	u.Sh("rm huge; head -c 8M /dev/urandom >data").OK()
	const count = "aisb-runtime undo --list | tail -n+2 | wc -l; test $(du -sm " + checkpoints + " | cut -f1) -lt 20"
	u.Sh(`for i in $(seq 53); do aisb-runtime sandbox --net none -- sh -c "echo $i >file"; done`).OK()
	u.Sh(count).OK().Prints("50\n")
	// What no checkpoint needs any more is collected.
	u.Sh("head -c 70M /dev/urandom >data; aisb-runtime sandbox true; rm data; head -c 65M /dev/zero >data").OK()
	u.Sandbox("true").OK()
	u.Sh("test $(du -sm " + checkpoints + " | cut -f1) -lt 70").OK()
	u.Run("undo").OK()
	u.Sh("cat file").Prints("52\n")
}

func TestUndoYieldsWhatWasThere(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for seed := range uint64(4) {
			r := rand.New(rand.NewPCG(seed, uint64(u.UID)))
			in := u.In(u.Mkdir(fmt.Sprint("~/seed", seed)))
			states := []string{in.Sh(randomEdits(r, 60) + listTree).Stdout}
			for _, name := range []string{"one", "two"} {
				in.Sandbox(randomEdits(r, 30)+"echo >>"+name, "--name", name).OK()
				states = append(states, in.Sh(listTree).Stdout)
			}
			for _, step := range []struct {
				args string
				want int
			}{{"", 1}, {"", 2}, {"two", 1}, {"one", 0}} {
				in.Run(strings.Fields("undo " + step.args)...).OK()
				in.Sh(listTree).Prints(states[step.want])
			}
		}
	})
}

func TestUndoIsNotForALaterProjectAtThatPath(t *testing.T) {
	u := lab.AsUser(t)
	work := u.In(u.Mkdir("~/work"))
	work.Write(".env", "hush")
	work.Sandbox("rm .env; sleep 0.1", "--name", "box").OK()
	u.Sh("rmdir ~/work; mkdir ~/work").OK()
	work.Run("undo").Fails().Says("nothing to undo", "undo box")
	work.Sh("ls -A").Prints("")
	work.Run("undo", "box").OK()
	work.Sh("cat .env").Prints("hush")
}

func TestUndoGoesOnPastWhatItMayNotReplace(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("theirs/file", "old\n")
	u.Write("z", "kept\n")
	repository(u)
	lab.Check(t, os.Chown(u.Path("theirs"), 0, 0))
	u.Sandbox("echo new >>theirs/file; rm z; touch added; git commit -qam run").OK()
	u.Run("undo").Exits(1).Says("may not replace", "theirs/file")
	u.Sh("git status --short; git log --format=%s").Prints(" M theirs/file\nfirst\n")
	lab.Check(t, os.Chown(u.Path("theirs"), u.UID, u.UID))
	u.Run("undo").OK()
	u.Sh("git status --short; git log --format=%s").Prints("first\n")
}
