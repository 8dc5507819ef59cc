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
	t.Run("systemd", func(t *testing.T) {
		tests := inGuest("TestLimitsReachTheCgroup", "TestMemoryBomb", "TestForkBomb", "TestGatedFetch",
			"TestNoPrivilege", "TestLifecycle", "TestKilledRuntimeLeavesNothing", "TestDeleteFinishesAfterEverythingIsKilled")
		// The last command is the fast lane as it runs on a cgroup v2 machine.
		boot(t, "", "test -e /sys/fs/cgroup/cgroup.controllers && "+tests+" && ./testhost "+inGuest("TestLimitsReachTheCgroup"))
	})
	t.Run("workspaces", func(t *testing.T) {
		boot(t, "", inGuest("TestDisk", "TestRecordedEndings", "TestImageFromAFile", "TestReviewDiffAndApply", "TestMask", "TestLinkedHooksAndConfig"))
	})
	t.Run("self-test", func(t *testing.T) { boot(t, "", inGuest("TestSelftest", "TestDoctor")) })
	t.Run("podman", func(t *testing.T) { boot(t, "", inGuest("TestGuestsPodman")) })
	t.Run("no IPv6", func(t *testing.T) {
		boot(t, "ipv6.disable=1", "test ! -e /proc/net/if_inet6 && "+inGuest("TestGatedFetch"))
	})
}

// inGuest returns a command that runs the tests.
func inGuest(tests ...string) string {
	pattern := "'^(" + strings.Join(tests, "|") + ")$'"
	return "./integration.test -test.v -test.run " + pattern
}

func boot(t *testing.T, kernelParameters, script string) {
	t.Helper()
	checkout, err := lab.Checkout()
	lab.Check(t, err)
	self, err := os.Executable()
	lab.Check(t, err)
	share := t.TempDir()
	lab.Start(t, exec.Command("cp", self, lab.Runtime, checkout+"/hack/testhost", share)).Wait().OK()

	vm := exec.Command(checkout+"/hack/vm", "run", share, "sh", "-c",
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
