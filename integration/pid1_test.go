package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// showConfinement prints all that holds a process, and whether it may call setns, which a bad descriptor tells.
const showConfinement = `grep -E '^(Cap|NoNew|Seccomp|Sig(Blk|Ign)|Umask|Uid|Gid|Groups|Spec)' /proc/self/status
cat /proc/self/cgroup /proc/self/limits /proc/self/uid_map; readlink /proc/self/ns/* /proc/self/cwd; ls /proc/self/fd
python3 -c 'import ctypes as c; print("setns", c.CDLL(None, use_errno=True).setns(-1, 0x10000000), c.get_errno())'`

// PID 1 forks most execs, and libcontainer starts the rest.
func TestBothKindsOfExecAreHeldAlike(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh(showConfinement).OK().Shows(fmt.Sprint("setns -1 ", int(syscall.EBADF)))
		u.Write("show", showConfinement)
		box := u.Start(lab.SandboxArgs("sh show >first; "+idle, "--name", "box")...)
		box.Await("ready")
		defer box.Wait()
		defer box.Signal(syscall.SIGTERM)
		const more = "; echo $PPID $(cat /proc/self/oom_score_adj) $(($(cut -d' ' -f6 /proc/$$/stat) == $$))"
		first := u.Read("first")
		u.Run("exec", "box", "sh", "-c", "sh show"+more).OK().Prints(first+"1 1000 1\n").
			Shows(noPrivilege, fmt.Sprint("setns -1 ", int(syscall.EPERM)))
		u.Run("exec", "--ignore-paused", "box", "sh", "-c", "sh show"+more).OK().Prints(first + "0 1000 1\n")

		// What only libcontainer can give is given.
		limited := u.Write("~/process.json", `{"cwd": "/", "env": ["PATH=/usr/bin:/bin"], "user": {"uid": 1000, "gid": 1000},
			"args": ["sh", "-c", "ulimit -n"], "rlimits": [{"type": "RLIMIT_NOFILE", "soft": 99, "hard": 99}]}`)
		u.Run("exec", "--process", limited, "box").OK().Prints("99\n")
	})
}

func TestPID1IsOutOfReach(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp")
		execIn(u, id, "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/1/status").OK().Prints(noPrivilege)
		for _, attempt := range []string{"cat /proc/PID/environ", "readlink /proc/PID/fd/1", "prlimit --pid PID --nofile=50"} {
			execIn(u, id, strings.ReplaceAll(attempt, "PID", "$$")).OK()
			execIn(u, id, strings.ReplaceAll(attempt, "PID", "1")).Fails()
		}
		execIn(u, id, "for sig in KILL STOP SEGV ABRT PIPE CHLD; do kill -$sig 1; done").OK()
		execIn(u, id, "echo alive").OK().Prints("alive\n")

		// The socket is shown to no sandbox, and would not serve a process of this one if it were.
		execIn(u, id, "find /run /dev /tmp /var -type s").Prints("")
		ask := fmt.Sprintf(`python3 -c 'import socket as s; c = s.socket(s.AF_UNIX); c.connect("%s/%s/exec.sock")
print("forked:", len(s.recv_fds(c, 64, 1)[1]))'`, u.StateRoot, id)
		root := lab.AsRoot(t)
		root.Sh(ask).OK().Prints("forked: 1\n")
		root.Sh(fmt.Sprintf("nsenter --pid --target %d %s", stateOf(u, id).Pid, ask)).OK().Prints("forked: 0\n")
	})
}

func TestForkedExec(t *testing.T) {
	u := lab.AsUser(t)
	// The signals that the sandbox's caller ignored are not an exec's concern.
	id := strings.TrimSpace(u.Sh("trap '' HUP INT; aisb-runtime sandbox --detach --temp").OK().Stdout)
	defer u.Run("delete", "--force", id)
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGTERM} {
		p := u.Start("exec", id, "sh", "-c", "echo ready; exec sleep 600")
		p.Await("ready")
		p.Signal(sig)
		p.Wait().Exits(128 + int(sig))
	}
	u.Sh("trap '' HUP; aisb-runtime exec " + id + " sh -c 'kill -HUP $$; echo spared'").OK().Prints("spared\n")

	u.Sh("for i in $(seq 12); do (aisb-runtime exec " + id + ` sh -c "exit $i"; test $? = $i || echo $i) & done; wait`).
		OK().Prints("")
	u.Sh("echo in | aisb-runtime exec " + id + " sh -c 'cat; echo err >&2'").OK().Prints("in\n").Says("err")
	large := strings.Repeat("x", 100_000)
	u.Run("exec", id, "sh", "-c", `echo "$@" | wc -c`, "sh", large, large, large, "").OK().Prints("300004\n")

	oneError(t, u.Run("exec", "--cwd", "/missing", id, "true").Exits(execError).Says("cannot work in /missing: no such file"))
	u.Run("exec", id, "no\x1b[2Jsuch").Exits(127).Says(`no\x1b[2Jsuch: command not found`)
	execIn(u, id, `ln -s "$(printf '/no\033[2J')" /tmp/link`).OK()
	u.Run("exec", id, "/tmp/link").Exits(127).Says(`it is a link to /no\x1b[2J`)
	u.Run("exec", id, "/etc/passwd").Exits(126).Says("not executable: permission denied")
	u.Run("exec", "--env", "PATH=/none:/etc", id, "passwd").Exits(126).Says("not executable: permission denied")
	execIn(u, id, "touch /tmp/true").OK()
	u.Run("exec", "--env", "PATH=/tmp:/usr/bin", id, "true").OK()
	execIn(u, id, `echo 'echo "$0 $1"' >/tmp/bare; chmod +x /tmp/bare`).OK()
	u.Run("exec", "--env", "PATH=/none:/tmp", id, "bare", "one").OK().Prints("/tmp/bare one\n")

	terminal := u.Terminal(lab.Runtime, "exec", "--tty", id, "sh", "-c",
		"tty; test -O $(tty) && echo size $(stty size); exec sleep 600")
	terminal.Await("/dev/pts/0")
	terminal.Await("size 40 120")
	terminal.Type("\x03")
	terminal.Wait().Exits(128 + int(syscall.SIGINT))

	// Whether PID 1 leaves by itself or is killed, its execs count as killed.
	for sig, id := range map[string]string{"TERM": id, "KILL": detach(t, u, "--temp")} {
		p := u.Start("exec", id, "sh", "-c", idle)
		p.Await("ready")
		u.Run("kill", id, sig).OK()
		p.Wait().Exits(killed)
	}
}
