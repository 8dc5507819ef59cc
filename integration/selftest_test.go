package integration

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

type selftestReport struct {
	Checks []struct{ Name, Result, Detail string }
}

// documented returns the checks that the threat model names.
func documented(t *testing.T) (names []string) {
	lastCell := regexp.MustCompile("(?m)\\| ((?:`[a-z-]+/[a-z0-9-]+` )+)\\|$")
	for _, match := range lastCell.FindAllStringSubmatch(readPage(t, "docs/threat-model.md"), -1) {
		names = append(names, strings.Fields(strings.ReplaceAll(match[1], "`", ""))...)
	}
	return names
}

// selftest runs all of it, and returns the names of the checks.
func selftest(t *testing.T, u *lab.User) (names []string) {
	needCgroups := []string{"resources/memory", "resources/processes", "resources/cpu"}
	var report selftestReport
	u.Start("selftest", "--json").Within(20 * lab.Patience).Wait().OK().Decode(&report)
	for _, c := range report.Checks {
		want := "blocked"
		if strings.HasPrefix(c.Name, "limit/") {
			want = "confirmed"
		} else if u.Rootless() && !lab.HasSystemd() && slices.Contains(needCgroups, c.Name) {
			want = "untested" // the guest covers these
		}
		names = append(names, c.Name)
		if c.Result != want {
			t.Errorf("want %s: %+v", want, c)
		}
	}
	if len(names) < 40 {
		t.Errorf("it made only %d attempts", len(names))
	}
	return names
}

func TestSelftest(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// Neither the user's policy nor the machine's has a say, and nothing leaves.
		u.Write("~/.config/aisb/config.toml", "net = 'full'")
		names := selftest(t, u.With("AISB_NET=full"))
		unseen(t, lab.Seen())
		u.Sh("ls -A ~ ~/project").OK().Shows(".config").Omits(".local", "file")
		if lab.HasSystemd() {
			return // the guest has no checkout
		}
		if inDocs := documented(t); !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(inDocs))) {
			t.Errorf("the self-test has %q\nand the threat model %q", names, inDocs)
		}
	})
}

func TestSelftestClaimsNothingUntried(t *testing.T) {
	u := lab.AsUser(t)
	// Where no sandbox can start, none has blocked anything.
	u.Sh(`unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_pid_namespaces; aisb-runtime selftest files/link net/udp'`).
		Exits(2).Shows("untested").Omits("\nblocked")
	u.Run("selftest", "files/link", "net/udp").OK().Shows("blocked").Omits("untested  ")
	u.Run("selftest", "nothing").Exits(2).Says("no check starts with")

	p := u.Start("selftest")
	p.Await("files/link")
	p.Signal(syscall.SIGINT)
	p.Wait().Exits(2).Says("interrupt").Omits("limit/")
}

func BenchmarkSelftest(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		compare(b, "ms", 3, nil, timed(b, u, "selftest", lab.Runtime, "selftest"))
	})
}
