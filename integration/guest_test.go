//go:build slow

package integration

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestGuest runs some of this package's tests again where users run: on a
// distribution's kernel, with cgroup v2 and systemd.
func TestGuest(t *testing.T) {
	basics := inGuest("TestLimitsReachTheCgroup", "TestMemoryBomb", "TestForkBomb", "TestGatedFetch",
		"TestNoPrivilege", "TestLifecycle", "TestKilledRuntimeLeavesNothing",
		"TestDeleteFinishesAfterEverythingIsKilled", "TestMemoryBombBehindTheMonitorsBack")
	for _, guest := range []struct{ name, kernelParameters, script string }{
		{"self-test as a user", "", inGuest("TestSelftest") + "/user"},
		{"self-test as root", "", inGuest("TestSelftest", "TestDoctor") + "/root"},
		// The last command is the fast lane as it runs on a cgroup v2 machine.
		{"systemd", "", "test -e /sys/fs/cgroup/cgroup.controllers && " + basics + " && ./testhost " + inGuest("TestLimitsReachTheCgroup")},
		{"workspaces", "", inGuest("TestDisk", "TestRecordedEndings", "TestImageFromAFile", "TestReviewDiffAndApply",
			"TestMask", "TestLinkedHooksAndConfig")},
		{"podman", "", inGuest("TestGuestsPodman")},
		{"Docker and containerd", "", inGuest("TestGuestsDocker")},
		{"no IPv6", "ipv6.disable=1", "test ! -e /proc/net/if_inet6 && " + inGuest("TestGatedFetch")},
	} {
		t.Run(guest.name, func(t *testing.T) {
			t.Parallel() // each has a machine of its own
			boot(t, guest.kernelParameters, guest.script)
		})
	}
}

// BenchmarkGuest times the starts on cgroup v2 with systemd. The guest is emulated, so only its ratios mean anything.
func BenchmarkGuest(b *testing.B) {
	boot(b, "", "./integration.test -test.v -test.run '^$' -test.bench BenchmarkInGuest -test.benchtime 1x",
		peers(b, lab.AsRoot(b))+"/runc")
}

func BenchmarkInGuest(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		runc := lab.Dir + "/runc"
		lab.Start(b, exec.Command("install", "runc", runc)).Wait().OK()
		repository(u)
		plain, dockers, _ := benchBundles(b, u, "/bin/true")
		compare(b, "ms", 5, []string{"runc"},
			timed(b, u, "runc", runc, "run", "--bundle", dockers, "bench"),
			timed(b, u, "run", lab.Runtime, "run", "--bundle", plain, "bench"),
			timed(b, u, "sandbox", lab.Runtime, trueSandbox()...))
	})
}

// inGuest returns a command that runs the tests.
func inGuest(tests ...string) string {
	pattern := "'^(" + strings.Join(tests, "|") + ")$'"
	return "./integration.test -test.v -test.run " + pattern
}

// boot runs a script in a guest, beside the runtime, these tests and some more files.
func boot(t testing.TB, kernelParameters, script string, more ...string) {
	t.Helper()
	self, err := os.Executable()
	lab.Check(t, err)
	share := t.TempDir()
	lab.Start(t, exec.Command("cp", append(more, self, lab.Runtime, lab.InCheckout(t, "hack/testhost"), share)...)).Wait().OK()

	vm := exec.Command(lab.InCheckout(t, "hack/vm"), "run", share, "sh", "-c",
		"cp * /root && cd /root && export LAB_RUNTIME=/root/aisb-runtime && "+script)
	vm.Env = append(os.Environ(), "VM_APPEND="+kernelParameters, "VM_TIMEOUT=1800")
	var output strings.Builder
	vm.Stdout = io.MultiWriter(&output, t.Output())
	vm.Stderr = vm.Stdout
	lab.Check(t, vm.Run())
	for _, name := range regexp.MustCompile(`Test\w+`).FindAllString(script, -1) {
		if !strings.Contains(output.String(), "--- PASS: "+name+" ") {
			t.Errorf("%s did not run", name)
		}
	}
}
