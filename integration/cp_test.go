package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestCopy(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkdir -p ~/src/sub ~/out; echo one >~/src/sub/a; printf '#!/bin/sh\necho ran' >~/src/run; " +
			"chmod 755 ~/src/run; ln -s sub/a ~/src/link").OK()
		for _, flags := range [][]string{{"--temp"}, {"--temp", "--disk", "8m"}, {"--review"}, nil} {
			id, here := detach(t, u, flags...), u.In("~/")
			here.Run("cp", "src", id+":").OK()
			here.Run("cp", "src/.", id+":flat").OK()
			here.Run("cp", "src/sub/a", id+":new/dir/").OK()
			here.Run("cp", "src/run", id+":flat/sub/a").OK()
			u.Run("exec", id, "sh", "-c",
				"src/run; flat/sub/a; cat src/link new/dir/a; stat -c %u src/sub/a; echo two >>src/sub/a; "+
					"chmod 1755 src/run").OK().
				Prints("ran\nran\none\none\n1000\n")
			if flags == nil {
				u.Sh("chmod 6755 src/run").OK() // which the sandbox may not do
			}
			here.Run("cp", id+":src", "out").OK()
			here.Run("cp", id+":src/link", "out/followed").OK()
			here.Sh("cat out/src/link out/followed; stat -c %a out/src/run; find out ! -uid $(id -u); rm -r out/*").
				Prints("one\ntwo\none\ntwo\n755\n")
			here.Run("cp", id+":missing", "out").Fails().Says("no such file")
			here.Run("cp", "src", id+":src/run").Fails().Says("cannot replace a file")
			u.Run("kill", id, "KILL").OK()
			awaitStop(t, u, id)
			here.Run("cp", id+":src", "out").Fails().Says("has ended")
		}
		u.Run("cp", "a", "b").Fails().Says("ID:PATH")
	})
}

func TestCopyStaysInTheWorkspace(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		secret, outside := u.Write("~/outside/f", "hush"), u.Path("~/outside")
		u.Write("~/payload", "payload")
		u.Write(".env", "hush")
		u.Sh("git init -q").OK()
		id, here := detach(t, u, "--mask", ".env"), u.In("~/")
		u.Run("exec", id, "sh", "-c",
			"mkdir d; echo ok >d/f; mkfifo fifo; ln -s "+secret+" abs; ln -s ../outside rel; "+
				"ln -s ../../outside/f d/up; ln -s . d/self; ln -s self/.. d/chain").OK()
		for _, path := range []string{
			secret, "/etc/passwd", u.Path("d/f"), "C:/f", `c:\f`, `\f`, "../outside/f", "d/../d/f", `..\f`,
			"abs", "rel/f", "d/up",
		} {
			oneError(t, here.Run("cp", id+":"+path, "got").Fails().Says("refused"))
			oneError(t, here.Run("cp", "payload", id+":"+path).Fails().Says("refused"))
		}
		here.Run("cp", id+":fifo", "got").Fails().Says("not a regular file")
		here.Run("cp", "payload", id+":.git/hooks/pre-commit").OK()
		u.Run("exec", id, "test", "-e", ".git/hooks/pre-commit").OK()
		u.Sh("test ! -e .git/hooks/pre-commit").OK()
		here.Run("cp", id+":.env", "masked").OK()
		here.Run("cp", id+":d", "tree").Fails().Says("d/up is refused", "d/chain is refused")
		here.Sh("ls tree; cat tree/f masked outside/f; test ! -e got").OK().Prints("f\nself\nok\nhush")

		const swap = `import ctypes, os
os.mkdir("x"); open("x/f", "w").write("ok"); os.symlink("../outside", "y")
print("ready", flush=True)
while True: ctypes.CDLL(None).renameat2(-100, b"x", -100, b"y", 2)`
		u.Start("exec", id, "python3", "-c", swap).Await("ready")
		var copied, refused int
		for i := 0; i < 20 || copied == 0 || refused == 0; i++ {
			here.Run("cp", "payload", id+":x/planted")
			r := here.Run("cp", id+":x/f", "got")
			if r.Status == 0 && u.Read("~/got") == "ok" {
				copied++
				continue
			}
			refused++
			if !strings.Contains(r.Stderr, "x/f") || i > 1000 {
				t.Fatalf("after %d copies: %v", copied, r)
			}
		}
		u.Sh("ls " + outside).Prints("f\n")
	})
}

func TestKilledCopyLeavesNoFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("head -c 1G /dev/zero >~/huge; echo old >kept").OK()
		id := detach(t, u)
		for _, name := range []string{"kept", "new"} {
			cp := u.Start("cp", u.Path("~/huge"), id+":"+name)
			lab.Eventually(t, "the copy to be under way", func() bool {
				var read, written int
				_, err := fmt.Sscanf(u.Read(fmt.Sprintf("/proc/%d/io", cp.Pid())), "rchar: %d\nwchar: %d", &read,
					&written)
				return err == nil && written > 1<<20
			})
			cp.Signal(syscall.SIGKILL)
			cp.Wait().Exits(killed)
			u.Sh("ls -A; cat kept").Prints("kept\nold\n")
		}
	})
}

func TestCopyGoesOnPastWhatItMayNotRead(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp")
		execIn(u, id, "mkdir -p logs/shut; cd logs; echo 1 | tee a closed z; chmod 0 closed shut").OK()
		u.Run("cp", "--any-path", id+":logs", "out").Fails().
			Says("logs/closed was not copied", "logs/shut was not copied")
		u.Sh("cat out/a out/z; ls out; chmod 700 out/shut").Prints("1\n1\na\nshut\nz\n")

		u.Run("cp", "--any-path", id+":/proc/self/status", "status").Fails().Says("exec ID cat")
		u.Run("cp", id+":logs/a", "-").Fails().Says("is a stream")
		u.Sh("ls").Prints("out\n")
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

func TestCopyReplacesNoDeviceOfTheHosts(t *testing.T) {
	u := lab.AsRoot(t)
	id := detach(t, u, "--temp")
	execIn(u, id, "echo report >report; mkfifo planted").OK()
	u.Sh("mknod null c 1 3").OK()
	u.Run("cp", id+":report", "null").Fails().Says("null is a device")
	u.Sh("test -c null").OK()
	u.Run("cp", id+":report", "file").OK()
	u.Run("cp", "file", id+":planted").OK()
	execIn(u, id, "test -f planted").OK()
}

func TestCopyAtTheProcessLimitSaysSo(t *testing.T) {
	u := lab.AsRoot(t)
	id := detach(t, u, "--temp", "--pids", "30")
	u.Write("file", "text")
	u.Run("cp", "--any-path", "file", id+":/tmp").OK()
	execIn(u, id, "for i in $(seq 40); do sleep 600 >/dev/null 2>&1 & done").Fails()
	u.Run("cp", "--any-path", "file", id+":/tmp").Fails().Says("--pids").Omits("goroutine", "SIGABRT")
}
