//go:build slow

package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestGuestsDocker is for TestGuest to run: Debian's Docker and containerd, as units of systemd on cgroup v2.
func TestGuestsDocker(t *testing.T) {
	if !lab.HasSystemd() {
		t.Fatal("this test runs in the guest: use make test-slow")
	}
	const (
		both   = " sh -c 'wget -qO- a.test; wget -qO- b.test'"
		limits = " sh -c 'cd /sys/fs/cgroup; cat memory.max memory.swap.max pids.max; grep CapBnd /proc/self/status'"
		held   = "67108864\n0\n50\nCapBnd:\t0000000000000000\n"
	)
	root := lab.Unchecked(t, 0) // the daemons keep mounts and links of their own
	sh := func(t *testing.T, script string) lab.Result {
		t.Helper()
		return lab.Start(t, root.Command("sh", "-c", script)).Within(5 * lab.Patience).Wait()
	}
	awaitGone := func(t *testing.T, scope string) {
		lab.Eventually(t, "all of it to go", func() bool {
			return len(lab.Running(t, "gate serve"))+len(lab.Running(t, "aisb-runtime monitor")) == 0 &&
				root.Sh("find /sys/fs/cgroup -name "+scope).Stdout == ""
		})
	}
	const policy = "allow = ['a.test']\npids = 50\n"
	root.Write("/etc/aisb/config.toml", policy)
	defer os.RemoveAll("/etc/aisb")
	rootfs := root.Rootfs("~/rootfs")
	root.Run("install", "docker").OK()
	sh(t, "systemctl start docker && tar -C "+rootfs+" -c . | docker import - box").OK()

	t.Run("docker", func(t *testing.T) {
		u := root.For(t)
		sh(t, "docker info -f '{{.CgroupDriver}} {{.CgroupVersion}}'").Prints("systemd 2\n")
		sh(t, "docker run --rm box"+both).OK().Prints(lab.Hello("a.test") + lab.Hello("b.test"))
		lab.Seen()
		id := strings.TrimSpace(sh(t, "docker run -d --runtime=aisb --memory 64m box sleep 6000").OK().Stdout)
		sh(t, "docker exec "+id+both).Exits(1).Prints(lab.Hello("a.test"))
		sh(t, "docker exec "+id+limits).OK().Prints(held)
		sh(t, "docker exec "+id+" cat /proc/1/attr/current /proc/self/attr/current").
			Prints(strings.Repeat("docker-default (enforce)\n", 2))

		// The gate and the monitor are in containerd's unit, whose restart they must outlive.
		sh(t, "systemctl restart containerd").OK()
		lab.Eventually(t, "Docker to reach containerd again", func() bool {
			return sh(t, "docker exec "+id+" true").Status == 0
		})
		sh(t, "docker exec "+id+both).Exits(1).Prints(lab.Hello("a.test"))
		unseen(t, lab.Seen().Naming("b.test"))
		u.Run("gate", "logs", id).OK().Shows("b.test")
		sh(t, "docker rm -f "+id).OK()
		awaitGone(t, "docker-"+id+".scope")
	})

	t.Run("containerd", func(t *testing.T) {
		u := root.For(t)
		u.Write("/etc/aisb/config.toml", policy+"uplink = 'host'\n") // ctr gives a container no network
		sh(t, "ctr run -d --runc-binary "+lab.Runtime+" --runc-systemd-cgroup --cgroup system.slice:test:box "+
			"--env PATH=/bin --memory-limit 67108864 --rootfs "+rootfs+" box /bin/sleep 6000").OK()
		lab.Seen()
		sh(t, "ctr task exec --exec-id fetch box"+both).Exits(1).Prints(lab.Hello("a.test"))
		unseen(t, lab.Seen().Naming("b.test"))
		sh(t, "cd /sys/fs/cgroup/system.slice/test-box.scope && cat memory.max memory.swap.max pids.max && "+
			"grep CapBnd /proc/$(head -n1 cgroup.procs)/status").OK().Prints(held)
		sh(t, "ctr task rm -f box; ctr container rm box").OK()
		awaitGone(t, "test-box.scope")
	})
}
