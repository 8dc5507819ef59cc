package integration

import (
	"fmt"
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
