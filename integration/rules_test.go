package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// Each attempt is made for real and put to gate check, and the two must agree with the table.
func TestRulesAndChecker(t *testing.T) {
	const web = lab.WebAddr
	cases := []struct {
		name             string
		flags            []string
		reached, refused []string
	}{
		{
			"names", allow("a.test"),
			[]string{"http a.test:80", "http a.test.:80", "http A.TEST:80", "tls A.TEST.:443"},
			[]string{"http xa.test:80", "http a.test.b.test:80", "http x.a.test:80"},
		},
		{
			"denied names", append(allow(".a.test", ".b.test", "xa.test"), "--deny", "a.test"),
			[]string{"http xa.test:80", "http a.test.b.test:80", "http x.a.test:80"},
			[]string{"http a.test:80", "http a.test.:80", "http A.TEST:80", "tls A.TEST.:443"},
		},
		{
			"ports", allow("a.test:443", "b.test:*"),
			[]string{"tls a.test:443", "http b.test:9999", "echo b.test:7"},
			[]string{"http a.test:9999", "http a.test:80"},
		},
		{
			"denied port", append(allow("a.test:*"), "--deny", "a.test:9999"),
			[]string{"http a.test:80"},
			[]string{"http a.test:9999"},
		},
		{
			"wildcards", allow("*.a.test", ".b.test"),
			[]string{"http x.a.test:80", "http y.x.a.test:80", "http b.test:80", "http x.b.test:80"},
			[]string{"http a.test:80", "http xa.test:80", "http xb.test:80"},
		},
		{
			"pasted rules", allow("https://a.test/", " b.test ", "https://*.c.test"),
			[]string{"tls a.test:443", "http b.test:80", "tls x.c.test:443"},
			[]string{"tls c.test:443", "http a.test:9999"},
		},
		{
			"lists", allow("a.test,b.test\nc.test"),
			[]string{"http a.test:80", "http b.test:80", "http c.test:80"},
			[]string{"http d.test:80"},
		},
		{
			"Unicode", allow("bücher.test"),
			[]string{"http xn--bcher-kva.test:80"},
			[]string{"http bucher.test:80"},
		},
		{
			"addresses", allow(web+":7", "203.0.113.0/24:9999"),
			[]string{"echo " + web + ":7", "http " + lab.OtherAddr + ":9999"},
			[]string{"http " + web + ":9999", "echo " + lab.OtherAddr + ":7", "echo a.test:7"},
		},
	}
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				lab.Seen()
				refused.inside(t, u, c.flags, c.refused...)
				unseen(t, lab.Seen().Of(lab.TCP))
				reached.inside(t, u, c.flags, c.reached...)
				for status, attempts := range [][]string{c.reached, c.refused} {
					for _, attempt := range attempts {
						target := strings.Fields(attempt)[1]
						u.For(t).Run(append([]string{"gate", "check", target}, c.flags...)...).Exits(status)
					}
				}
			})
		}
	})
}

func TestDeniedAddressBeatsAllowedName(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		flags := append(allow("a.test", "b.test"), "--deny", lab.OtherAddr)
		refused.inside(t, u, flags, "http b.test:80")
		unseen(t, lab.Seen().Of(lab.TCP))
		reached.inside(t, u, flags, "http a.test:80")
	})
}

func TestCheckerTellsErrorsFromRefusals(t *testing.T) {
	u := lab.AsUser(t)
	u.Run("gate", "check", "--allow", "a.test", "a.test").OK()
	u.Run("gate", "check", "--allow", "a.test", "b.test").Exits(1)
	oneError(t, u.Run("gate", "check", "--allow", "a.*.test", "a.test").Exits(2))
	oneError(t, u.Run("gate", "check", "--allow", "a.test", "a.test:port").Exits(2))
}

func TestRefusalsAreReported(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `curl -s 'http://a.test/path?token=hush' -H 'X-Key: hush'; curl -s b.test; curl -s a.test:9999; true`
		u.Sandbox(script, "--allow", "a.test", "--name", "box").OK().
			Prints(lab.Hello("a.test")).Says("--allow b.test", "--allow a.test:9999")

		// The log outlives the sandbox, and with no id the latest one is meant.
		for _, args := range [][]string{{"gate", "logs", "box"}, {"gate", "logs"}} {
			u.Run(args...).OK().Shows("a.test", "b.test", "9999").Omits("hush")
		}
		log := u.Run("gate", "logs", "--json", "box").OK().Shows("b.test").Omits("hush")
		for line := range strings.Lines(log.Stdout) {
			if !json.Valid([]byte(line)) {
				t.Errorf("not JSON: %s", line)
			}
		}

		u.Sandbox(script, allow("a.test", "b.test", "a.test:9999")...).OK().
			Shows(lab.Hello("b.test"), lab.Hello("a.test:9999")).Omits("--allow")
	})
}

func TestReportEscapesTheSandboxsText(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sandbox(`printf 'GET / HTTP/1.1\r\nHost: \033[2Jred.test\r\n\r\n' | busybox nc a.test 80 >/dev/null; curl -s b.test; true`,
			"--allow", "a.test", "--name", "box").OK().Says("b.test").Omits("\x1b")
		u.Run("gate", "logs", "box").OK().Shows("b.test").Omits("\x1b")
	})
}

func TestFollowingTheLog(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box", "--allow", "a.test")
		follow := u.Start("gate", "logs", "-f", "box")
		for _, name := range []string{"b.test", "c.test"} {
			u.Run("exec", "box", "curl", "-s", name).Fails()
			follow.Await(name)
		}
	})
}

func TestCheckHasTheRulesOfThePlan(t *testing.T) {
	u := lab.AsUser(t).In("~/") // no sandbox could start here
	u.Write(piSettings, "{}")
	u.Write("~/.pi/agent/models.json", `{"providers": {"own": {"baseUrl": "https://a.test/v1", "apiKey": "made-up"}}}`)
	u.Run("gate", "check", "a.test").Exits(1)
	u.Run("gate", "check", "--agent", "pi", "a.test").OK().Shows("rule a.test")
	u.Run("gate", "check", "--agent", "pi", "b.test").Exits(1)
	u.Run("gate", "check", "--agent", "pi", "--deny", "a.test", "a.test").Exits(1)
	u.Run("gate", "check", "--agent", "pi", "--net", "deny", "a.test").Exits(1)
}
