package lab_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMain(m *testing.M) { os.Exit(lab.Main(m)) }

// Tests conclude much from a server's silence, so each server must be able to speak.
func TestServersRecord(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("key", lab.ServeGit(t))
	for _, c := range []struct {
		script, want string
		kind         lab.Kind
	}{
		{"getent hosts b.test", lab.OtherAddr, lab.DNS},
		{"curl -sS http://a.test:9999", lab.Hello("a.test:9999"), lab.HTTP},
		{"curl -sS https://v6.test", lab.Hello("v6.test"), lab.TLS},
		{"curl -sS private.a.test/bytes/3000000 | wc -c", "3000000", lab.HTTP},
		{"echo ping | busybox nc a.test 25", lab.Greeting + "ping", lab.TCP},
		{"bash -c 'exec 3<>/dev/udp/a.test/7; echo ping >&3; head -c4 <&3'", "ping", lab.UDP},
		{"git clone -q https://a.test/x.git && make -sC x", lab.Built, lab.HTTP},
		{
			"chmod 600 key; git -c core.sshCommand='ssh -i key -o StrictHostKeyChecking=no -o " +
				"UserKnownHostsFile=/dev/null' ls-remote git@a.test:x.git", "refs/heads/main", lab.TCP,
		},
		{u.Rootfs("root") + "/bin/wget -qO- a.test", lab.Hello("a.test"), lab.HTTP},
	} {
		u.Sh(c.script).OK().Shows(c.want)
		if len(lab.Seen().Of(c.kind)) == 0 {
			t.Errorf("%s: no %s event", c.script, c.kind)
		}
	}
}

func TestTerminal(t *testing.T) {
	term := lab.AsUser(t).Terminal("sh", "-c", "stty size; read line; stty size; exec sleep 600")
	term.Await("40 120")
	term.Resize(10, 20)
	term.Type("\n")
	term.Await("10 20")
	term.HangUp()
	term.Wait().Exits(128 + int(syscall.SIGHUP))
}

func TestSnapshotSeesLeaks(t *testing.T) {
	u := lab.AsRoot(t)
	dir := u.Mkdir("state")
	cgroup := "/sys/fs/cgroup/pids/leak"
	if !u.Exists("/sys/fs/cgroup/pids") {
		cgroup = "/sys/fs/cgroup/leak"
	}
	leaks := lab.Snapshot(t, dir)
	lab.Start(t, u.Command("sleep", "600"))
	u.Sh("mkdir state/id " + cgroup + "; mount -t tmpfs none state/id; ip link add leak0 type veth; " +
		"ip rule add pref 9 lookup 9").OK()
	defer u.Sh("umount state/id; rmdir " + cgroup + "; ip link del leak0; ip rule del pref 9")

	report := strings.Join(leaks(), "\n")
	for _, want := range []string{
		"sleep 600", "file " + dir + "/id", "mount " + dir + "/id", cgroup, "link leak0", "table 9",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q among the leaks:\n%s", want, report)
		}
	}
}
