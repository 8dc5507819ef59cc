package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSnapshot(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{WorkingDir: "/testbed", Env: []string{"BAKED=in"}})
		const setUp = `set -e; echo ready >state; ln state twin; chmod 4750 state; rm /opt/gone; rm -r /opt/lib
			mkdir /opt/lib; mkfifo /opt/lib/fifo; ln -s /root /opt/link; truncate -s 50G sparse
			su db -c 'mkdir -m 700 ~/data; echo rows >~/data/table'; touch -d '2001-02-03 04:05' /opt/lib`
		const look = `cat state /var/db/data/table; find /opt /testbed /var/db -exec stat -c '%n %A %U %Y' {} + | sort
			stat -c '%h %s' state sparse; echo $BAKED $PWD`
		for i, flags := range [][]string{nil, {"--disk", "16m"}} {
			id, name := detach(t, u, append(flags, "--temp", "--fakeroot", image)...), fmt.Sprint("live", i)
			execIn(u, id, setUp).OK()
			want := execIn(u, id, look).OK().Shows("ready\nrows\n", "-rwsr-x---", "2 6").Stdout
			u.Run("snapshot", id, name).OK().Prints("snapshot:" + name + "\n")
			execIn(u, id, "echo later >state").OK()
			oneError(t, u.Run("snapshot", id, name).Fails().Says("already"))
			for range 2 {
				u.Sandbox(look+"; echo used >state", "--temp", "--fakeroot", "--image", "snapshot:"+name).OK().
					Prints(want)
			}

			u.Run("kill", id).OK()
			u.Run("wait", id).OK()
			if stopped := u.Run("snapshot", id, "stopped"+name); flags != nil && u.Rootless() {
				stopped.Fails().Says("while it runs")
			} else {
				stopped.OK()
				u.Sandbox("cat state", "--temp", "--image", "snapshot:stopped"+name).OK().Prints("later\n")
			}
			u.Run("delete", id).OK()
		}

		// A snapshot of a snapshot needs the layers of neither its parent's name nor its image's.
		u.Write("task/given", "given\n")
		id := detach(t, u, "--temp", "--image", "snapshot:live0", "--from", "task", "--record", "~/record")
		u.Run("snapshot", id, "second").OK()
		u.Run("image", "prune", "snapshot:live0").OK().Says("a sandbox has it")
		u.Run("delete", "--force", id).OK()
		m := verified(t, u, "~/record")
		u.Run("image", "prune", "snapshot:live0", u.Path("~/task.tar")).OK().Shows(m.Image.Digest)
		if m.Image.Ref != "snapshot:live0" {
			t.Errorf("the record names %+v", m.Image)
		}
		u.Sandbox("cat state given", "--temp", "--image", "snapshot:second").OK().Prints("ready\ngiven\n")
		u.Run("image", "ls").OK().Shows("snapshot:second").Omits("snapshot:live0")
		lab.AsRoot(t).Sh("test $(du -sm " + u.Path("~/.local/share/aisb/images") + " | cut -f1) -lt 20").OK()
		u.Run("image", "prune").OK()
		u.Sh("find ~/.local/share/aisb/images -mindepth 2").OK().Prints("")

		oneError(t, u.Sandbox("true", "--image", "snapshot:second").Exits(ownError).Says("image ls"))
		oneError(t, u.Run("snapshot", detach(t, u, "--temp"), "name").Fails().Says("--image"))
		oneError(t, u.Run("snapshot", detach(t, u, "--temp", image), "../name").Fails().Says("not a name"))
	})
}

func TestSnapshotKeepsTheModeOfTheRoot(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{})
		for _, mode := range []string{"1777", "555", "711"} {
			id := detach(t, u, "--temp", "--fakeroot", image)
			execIn(u, id, "chmod "+mode+" /").OK()
			u.Run("snapshot", id, mode).OK()
			u.Sandbox("stat -c %a /", "--temp", "--fakeroot", "--image", "snapshot:"+mode).OK().Prints(mode + "\n")
		}
		id := detach(t, u, "--temp", "--fakeroot", image)
		execIn(u, id, "chmod 700 /").OK()
		u.Run("snapshot", id, "closed").OK()
		u.Sandbox("stat -c %a /", "--temp", "--image", "snapshot:closed").OK().Prints("711\n")
		u.Sandbox("touch /new", "--temp", "--user", "db", "--image", "snapshot:1777").OK()
		u.Sandbox("touch /new", "--temp", "--user", "db", image).Fails()
	})
}

func TestRecordOfAnImage(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{WorkingDir: "/testbed"})
		u.Write("task/kept", "")
		u.Write("task/dropped", "")
		for i, flags := range [][]string{nil, {"--disk", "16m"}} {
			dir := fmt.Sprint("~/records/", i)
			id := detach(t, u, append(flags, "--temp", "--fakeroot", image, "--from", "task", "--record", dir)...)
			execIn(u, id, `echo mended >code; rm dropped /opt/gone; rm -r /opt/lib; mkdir /opt/lib; echo new >/opt/lib/new
				chown db /root; echo out; echo err >&2; exit 3`).Exits(3)
			execIn(u, id, "umask 77; echo rows >~/table; sleep 600", "--user", "db", "--timeout", "0.5").Exits(timedOut)
			execIn(u, id, "true", "--user", "nosuch").Exits(execError)
			u.Run("kill", id).OK()
			for stateOf(u, id).Status != "stopped" {
				continue // a pause would give the record time that it must not need
			}
			m := verified(t, u, dir)
			var root strings.Builder
			for _, c := range m.RootChanges {
				fmt.Fprintln(&root, c.Change, c.Path, c.Owner)
			}
			const want = "deleted /opt/gone \nadded /opt/lib/new 0:0\ndeleted /opt/lib/old \nmodified /root 101:0\n" +
				"added /var/db/table 101:101\n"
			if m.changes() != "modified code\ndeleted dropped\n" || root.String() != want || len(m.Incomplete) != 0 {
				t.Errorf("with %v the manifest is %+v", flags, m)
			}
			if e := m.Execs; len(e) != 2 || *e[0].ExitStatus != 3 || !strings.Contains(e[0].Command[2], "mended") ||
				e[1].Cause != "timeout" || e[1].User != "101:101" {
				t.Errorf("the execs are %+v", e)
			}
			u.In(dir).Sh("cat changes/code root/var/db/table execs/1/stdout execs/1/stderr").OK().
				Prints("mended\nrows\nout\nerr\n")
		}

		u.Sandbox("echo a >file; echo b >/tmp/file", image, "--record", "~/records/project").OK()
		if m := verified(t, u, "~/records/project"); m.changes() != "added file\n" ||
			m.RootChanges[0].Path != "/tmp/file" {
			t.Errorf("with a project the manifest is %+v", m)
		}
	})
}

func TestRecordSaysWhatItMissedOfAnExec(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u, "--temp", "--record", "~/record")
	client := u.Start("exec", id, "sh", "-c", idle)
	client.Await("ready")
	client.Signal(syscall.SIGKILL)
	client.Wait()
	u.Run("delete", "--force", id).OK()
	if m := verified(t, u, "~/record"); len(m.Incomplete) != 1 || m.Execs[0].ExitStatus != nil {
		t.Errorf("the manifest is %+v", m)
	}
	u.Sh("cat ~/record/execs/1/stdout").Prints("ready\n")
}

func TestWaitAndLogs(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", "--", "sh", "-c",
			"mkfifo go; echo one; read line <go; echo two; echo err >&2; exit 7")
		follower, waiter := u.Start("logs", "-f", id), u.Start("wait", id)
		follower.Await("one")
		u.Run("logs", id).OK().Prints("one\n")
		execIn(u, id, "echo >go")
		waiter.Wait().Exits(7)
		follower.Wait().OK().Prints("one\ntwo\n").Says("err")
		u.Run("wait", id).Exits(7)
		u.Run("logs", id).OK().Prints("one\ntwo\n")
		u.Run("delete", id).OK()
		u.Sh("find ~/.local/share/aisb -name 'std*'").Prints("")
		u.Run("wait", id).Exits(ownError)

		u.Run("wait", detach(t, u, "--temp", "--timeout", "0.2", "--", "sleep", "600")).Exits(timedOut).Says("timeout")
		id = detach(t, u, "--temp", "--record", "~/record")
		waiter = u.Start("wait", id)
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", id), syscall.SIGKILL))
		waiter.Wait().Exits(killed)
		verified(t, u, "~/record")

		background(t, u, "box")
		oneError(t, u.Run("logs", "box").Fails().Says("--detach"))
	})
}

func TestSparseFilesStaySparse(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkdir task; cd task; echo head >f; truncate -s 100M f; echo middle >>f; truncate -s 200M f").OK()
		id := detach(t, u, "--temp", "--disk", "8m", "--from", "task", "--record", "~/record")
		u.Run("cp", "task/f", id+":g").OK()
		u.Run("cp", id+":f", "f").OK()
		u.Run("cp", "--any-path", id+":/workspace/g", "g").OK()
		u.Run("delete", "--force", id).OK()
		u.Sh(`for copy in f g ~/record/changes/g; do cmp task/f $copy && test $(du -k $copy | cut -f1) -lt 100 || exit; done`).OK()
	})
}

func TestSnapshotOfARootThatIsClosedToOthers(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		image := taskImage(t, u, v1.Config{Env: []string{"PATH=/bin"}})
		id := detach(t, u, "--temp", image, "--record", "~/record")
		execIn(u, id, "echo kept >/file; chmod 700 /").OK()
		u.Run("snapshot", id, "closed").OK()
		u.Sandbox("cat /file; echo $PATH", "--temp", "--image", "snapshot:closed").OK().Prints("kept\n/bin\n")
		u.Run("delete", "--force", id).OK()
		u.Sh("cat ~/record/root/file").OK().Prints("kept\n")
	})
}
