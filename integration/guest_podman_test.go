//go:build slow

package integration

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestGuestsPodman is for TestGuest to run: it needs systemd, and Debian's podman.
func TestGuestsPodman(t *testing.T) {
	if !lab.HasSystemd() {
		t.Fatal("this test runs in the guest: use make test-slow")
	}
	// Without udev, /dev/net/tun is root's alone.
	lab.Start(t, exec.Command("sh", "-c",
		"modprobe tun; chmod 666 /dev/net/tun; echo "+lab.UserName+":100000:65536 | tee /etc/subuid >/etc/subgid")).
		Wait().OK()
	// podman keeps mounts and a process of its own, so these accounts have no leak check.
	for name, u := range map[string]*lab.User{"root": lab.Unchecked(t, 0), "user": lab.Unchecked(t, lab.UserID)} {
		t.Run(name, func(t *testing.T) {
			u := u.For(t)
			u.Run("install", "podman").OK()
			podman := func(args string) lab.Result {
				return lab.Start(t, u.Command("sh", "-c", "podman --cgroup-manager systemd "+args)).
					Within(5 * lab.Patience).Wait()
			}
			rootfs := " --rootfs " + u.Rootfs("~/rootfs")
			const aisb, both = "--runtime aisb ", " sh -c 'wget -qO- a.test; wget -qO- b.test'"
			podman("--runtime crun run --rm" + rootfs + both).OK().Prints(lab.Hello("a.test") + lab.Hello("b.test"))
			lab.Seen()
			podman(aisb + "run --rm --annotation aisb.allow=a.test" + rootfs + both).Exits(1).
				Prints(lab.Hello("a.test"))
			unseen(t, lab.Seen().Naming("b.test"))

			started := podman(aisb + "run -d --memory 64m --annotation aisb.pids=50" + rootfs + " sleep 600").OK()
			id := strings.TrimSpace(started.Stdout)
			u.Sh("cat /proc/" + strings.TrimSpace(podman("inspect -f '{{.State.Pid}}' "+id).Stdout) + "/cgroup").
				Shows("libpod-" + id + ".scope")
			const limits = " sh -c 'cd /sys/fs/cgroup; cat memory.max memory.swap.max pids.max; grep CapBnd /proc/self/status'"
			podman("exec " + id + limits).OK().Prints("67108864\n0\n50\nCapBnd:\t0000000000000000\n")
			podman("rm -f -t 0 " + id).OK()

			if !u.Rootless() { // the timeout ends a pod's member, and spares podman's own infra container
				u.Write("/etc/aisb/config.toml", "timeout = 1")
				defer u.Sh("rm -r /etc/aisb")
				podman(aisb + "pod create --name team --infra-name team-infra").OK()
				podman(aisb + "run --rm --pod team" + rootfs + ` sh -c 'trap "exit 3" TERM; sleep 6000 & wait'`).Exits(3)
				podman("exec team-infra /catatonit --version").Fails().Says("pause container")
				podman("pod rm -f -t 0 team").OK()
			}
			lab.Eventually(t, "all of it to go", func() bool {
				return len(lab.Running(t, "gate serve"))+len(lab.Running(t, "aisb-runtime monitor")) == 0 &&
					u.Sh("find /sys/fs/cgroup -name 'libpod-"+id+".scope'").Stdout == ""
			})
		})
	}
}
