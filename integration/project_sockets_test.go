package integration

import (
	"net"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSocketInTheProject(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		const (
			connect = `python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("db.sock")'`
			bind    = `python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("db.sock")'`
		)
		listen := func() net.Listener {
			listener, err := net.Listen("unix", u.Path("db.sock"))
			lab.Check(t, err)
			lab.Check(t, os.Chown(u.Path("db.sock"), u.UID, u.UID))
			return listener
		}
		listener := listen()
		u.Sandbox("git add -A && git status --short && "+connect).Fails().Prints("").
			Says("Connection refused", "--mount "+u.Path("db.sock"))
		u.Sandbox(connect, "--review").Fails().Says("Connection refused")
		u.Sandbox(connect, "--mount", "db.sock").OK()

		id := detach(t, u)
		listener.Close()
		listener = listen()
		lab.Eventually(t, "the cover", func() bool { return u.Run("exec", id, "sh", "-c", connect).Status == 1 })
		u.Run("kill", id, "KILL").OK()
		awaitStop(t, u, id)
		listener.Close()

		// A server inside replaces the socket that its last run left.
		u.Sandbox(bind).OK()
		u.Sandbox("rm db.sock && " + bind).OK()
	})
}

func TestSocketThatTheHostMakesDuringTheRun(t *testing.T) {
	const resolveUnix = 9
	abi, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	fenced := errno == 0 && abi >= resolveUnix
	if !fenced {
		t.Log("this kernel's Landlock does not fence sockets, so only the cover is tested")
	}
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("connect.py", "import socket, sys\nsocket.socket(socket.AF_UNIX).connect(sys.argv[1])\n")
		u.Write("serve.py",
			"import socket, time\ns = socket.socket(socket.AF_UNIX)\ns.bind('own')\ns.listen()\ntime.sleep(600)\n")
		id := detach(t, u, "--mount", u.Mkdir("~/shared")+":/mnt")
		for _, name := range []string{"late", "~/shared/late"} {
			listener, err := net.Listen("unix", u.Path(name))
			lab.Check(t, err)
			defer listener.Close()
			lab.Check(t, os.Chown(u.Path(name), u.UID, u.UID))
			lab.Check(t, os.Chmod(u.Path(name), 0o666))
		}
		// With --ignore-paused it is libcontainer that starts the exec, and not PID 1.
		for _, way := range []string{"--ignore-paused=false", "--ignore-paused"} {
			u.Run("exec", way, id, "python3", "connect.py", "/mnt/late").OK()
			if fenced { // at once
				u.Run("exec", way, id, "python3", "connect.py", "late").Fails()
			}
		}
		u.Sh("aisb-runtime exec --detach " + id + " python3 serve.py >/dev/null 2>&1").OK()
		lab.Eventually(t, "its own server", func() bool {
			return u.Run("exec", id, "python3", "connect.py", "own").Status == 0
		})
		later, err := net.Listen("unix", u.Path("later"))
		lab.Check(t, err)
		defer later.Close()
		lab.Eventually(t, "the cover", func() bool { return execIn(u, id, "mountpoint late && mountpoint later").Status == 0 })
		execIn(u, id, "python3 connect.py late").Fails()
		execIn(u, id, "python3 connect.py own").OK()
		u.Run("exec", id, "sh", "-c",
			"mkdir a b && touch a/f && ln a/f b/f && python3 -c 'import os; os.rename(\"a\", \"b/a\")'").OK()
	})
}

// Landlock refuses to move or link a file to where it would gain a right. An image's /tmp is on the mount of its root.
func TestFilesLinkIntoAnImagesTmp(t *testing.T) {
	u := lab.AsUser(t) // who has no subordinate ids, and so owns the image's files
	const script = "echo text >/own && busybox ln /own /tmp/ && busybox ln /own /var/tmp/ && cat /tmp/own /var/tmp/own"
	u.Sandbox(script, "--image", saveImage(t, u, "~/image.tar", busyboxImage(t))).OK().Prints("text\ntext\n")
}
