package integration

import (
	_ "embed"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

//go:embed testdata/hostile.py
var hostileClients string

// The bounds that docs/network.md states.
const (
	gateMemoryMiB = 256
	gateLogBytes  = 20<<20 + 4<<10
)

const boxLog = "~/.local/share/aisb/runs/box-*/gate.jsonl"

// besiege starts a sandbox, and returns a way to run hostile.py in it. After
// each act the gate must still serve, still refuse, and be within its bounds.
func besiege(t *testing.T, u *lab.User) func(act ...string) lab.Result {
	background(t, u, "box", "--allow", "a.test,a.test:7,*.a.test,GET inspected.test/**")
	return func(act ...string) lab.Result {
		t.Helper()
		result := u.Run(append([]string{"exec", "box", "python3", "-c", hostileClients}, act...)...).OK()
		u.Run("exec", "box", "sh", "-c", "curl -fsS https://a.test && ! curl -sS https://b.test").OK().
			Prints(lab.Hello("a.test"))

		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", helperOf(t, "gate serve", "box")))
		lab.Check(t, err)
		var peakKiB int
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscan(peak, &peakKiB)
		lab.Check(t, err)
		log, err := os.Stat(strings.TrimSpace(u.Sh("ls " + boxLog).OK().Stdout))
		lab.Check(t, err)
		t.Logf("after %s: the gate's peak is %d MiB, and its log has %d bytes", act, peakKiB>>10, log.Size())
		if peakKiB>>10 > gateMemoryMiB || log.Size() > gateLogBytes {
			t.Error("that is out of bounds")
		}
		return result
	}
}

func TestHostileClients(t *testing.T) {
	u := lab.AsUser(t)
	act := besiege(t, u)
	act("split").Prints("a.test answered\nshared.test reset\n")
	unseen(t, lab.Seen().Naming("shared.test"))
	act("oversized").Prints("reset\n")
	act("drip", "2").Prints("quick answered\nslow answered\n")
	act("flood", "70000").Prints("answered 70000\n")
	unseen(t, lab.Seen().Naming("0000"))
	u.Sh("tail -n1 " + boxLog).Shows("log-full")
}
