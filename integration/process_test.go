package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestExitStatus(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("text", "not a program")
		u.Sandbox("echo out; echo err >&2; exit 42").Exits(42).Prints("out\n").Says("err\n")
		u.Sandbox("kill -TERM $$").Exits(128 + int(syscall.SIGTERM))
		oneError(t, u.Run("sandbox", "--", "./text").Exits(126).Says("text"))
		oneError(t, u.Run("sandbox", "--", "no-such-program").Exits(127).Says("no-such-program"))
		u.Run("sandbox", "ls -l").Exits(127).Says("sh -c")
		u.Sh("cp /bin/true here && aisb-runtime sandbox here").Exits(127).Says("write ./")
		u.Run("sandbox", "printf", "%s|", "--allow", "", "a b").OK().Prints("--allow||a b|")
	})
}

func TestStandardStreams(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Sh(`head -c 3000000 /dev/urandom >data && cat data | aisb-runtime sandbox -- cat | cmp - data`).OK()
		u.Sh(`echo 'echo from a shell' | aisb-runtime sandbox`).OK().Prints("from a shell\n")
		u.Sh(`aisb-runtime sandbox -- yes | head -n1`).OK().Prints("y\n")
		// A file behind a stream is the caller's, and must stay so.
		u.Sh(`aisb-runtime sandbox -- cat <data >../copy && cmp data ../copy && test -O data && test -O ../copy`).OK()
	})
}

func TestInitReapsAndEndsStragglers(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		u.Sandbox(`test $$ != 1 || exit 1
			orphan=$(sh -c 'sleep 0.1 >/dev/null & echo $!')
			while [ -e /proc/$orphan ]; do sleep 0.05; done
			setsid sleep 600 &`).OK()
	})
}

func TestSignalsAreForwarded(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		const script = `trap 'echo got USR1' USR1; trap 'echo got INT' INT; trap 'exit 9' TERM
			echo ready; while :; do sleep 0.05; done`
		for _, args := range [][]string{lab.SandboxArgs(script), {"run", u.Bundle(script)}} {
			p := u.Start(args...)
			p.Await("ready")
			p.Signal(syscall.SIGUSR1)
			p.Await("got USR1")
			p.Signal(syscall.SIGINT)
			p.Await("got INT")
			p.Signal(syscall.SIGTERM)
			p.Wait().Exits(9)
		}
	})
}

func TestIDIsExclusive(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box")
		oneError(t, u.Sandbox("echo ran", "--name", "box").Exits(ownError).Says("box"))
		u.Run("exec", "box", "echo", "alive").OK().Prints("alive\n")
	})
}

func TestManyAtOnce(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		var started []*lab.Process
		for range 8 {
			started = append(started, u.Start(lab.SandboxArgs("curl -fsS a.test", "--allow", "a.test")...))
		}
		for _, p := range started {
			p.Wait().OK().Prints(lab.Hello("a.test"))
		}
	})
}

func TestNeedsNoOtherProgram(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		bundle := u.Bundle("wget -qO- a.test", lab.Annotate("aisb.allow", "a.test"))
		// An empty PATH would not stop a program that is run by its full name.
		for _, name := range strings.Fields("runc crun docker ip nft iptables unshare nsenter newuidmap mount") {
			for _, dir := range []string{"/usr/bin/", "/usr/sbin/"} {
				if info, err := os.Lstat(dir + name); err == nil && info.Mode().IsRegular() {
					lab.Check(t, syscall.Mount("/dev/null", dir+name, "", syscall.MS_BIND, ""))
					t.Cleanup(func() { lab.Check(t, syscall.Unmount(dir+name, 0)) })
				}
			}
		}
		u.Sh("ip link").Exits(127).Says("Permission denied")
		u = u.With("PATH=/nowhere")
		u.Run("sandbox", "--allow", "a.test", "--", "/usr/bin/curl", "-fsS", "a.test").OK().Prints(lab.Hello("a.test"))
		u.Run("run", bundle).OK().Prints(lab.Hello("a.test"))
	})
}

func TestUnreadInputIsLeft(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u)
		u.Sh("seq 400000 >../numbers; seq 3000000 >../large").OK()
		const overSocket = `python3 -c 'import socket, subprocess, sys
ours, theirs = socket.socketpair(); ours.sendall(b"1\n2\n3\n4\n"); ours.close()
subprocess.run(["sh", "-c", sys.argv[1]], stdin=theirs)' `
		for _, in := range []string{"", "aisb-runtime sandbox -- ", "aisb-runtime exec " + id + " "} {
			loop := `while read a; do ` + in + `true; ` + in + `sh -c "read b; echo $a \$b"; done`
			u.Sh("seq 4 | " + loop).OK().Prints("1 2\n3 4\n")
			u.Sh("seq 4 >../list; " + loop + " <../list").OK().Prints("1 2\n3 4\n")
			u.Sh(overSocket + "'" + loop + "'").OK().Prints("1 2\n3 4\n")
			u.Sh("cat ../numbers | { " + in + "head -c 2000001; cat; } | cmp - ../numbers").OK()
			// A file that is too large to be copied, read up to its middle and to near its end.
			u.Sh("for n in 9000001 22888800; do { " + in + "head -c $n; cat; } <../large | cmp - ../large || exit; done").OK()
			u.Sh("cat ../numbers | { " + in + "dd bs=1 count=10000 status=none; cat; } | cmp - ../numbers").OK()
			u.Sh("cat ../numbers | " + in + "cat | cmp - ../numbers && " + in + "cat <../numbers | cmp - ../numbers").OK()
		}
	})
}

func TestStopReachesACommandWithoutATerminal(t *testing.T) {
	u := lab.AsRoot(t)
	p := u.Start(lab.SandboxArgs("echo ready; exec sleep 601")...)
	p.Await("ready")
	stopped := func(want int) func() bool {
		return func() bool {
			n := 0
			for _, pid := range lab.Running(t, "sleep 601") { // the runtime and the command
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // it may have ended
				if strings.Contains(string(status), "T (stopped)") {
					n++
				}
			}
			return n == want
		}
	}
	p.Signal(syscall.SIGTSTP)
	lab.Eventually(t, "both to stop", stopped(2))
	p.Signal(syscall.SIGCONT)
	lab.Eventually(t, "both to go on", stopped(0))
	p.Signal(syscall.SIGTERM)
	p.Wait().Exits(128 + int(syscall.SIGTERM))
}
