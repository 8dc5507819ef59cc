package netgate

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"pgregory.net/rapid"
)

// watchedLab has a watcher, and lets allowed names lead to loopback.
func watchedLab(t *testing.T, allow, deny string) (l *lab, leave func()) {
	l = newLab(t, Config{Allow: rules("127.0.0.1:* " + allow), Deny: rules(deny)})
	_, leave = l.gate.Watch()
	t.Cleanup(leave)
	return l, leave
}

// question waits until n connections wait, and returns the latest question.
func (l *lab) question(n int) (latest Question) {
	l.await("a question", func() bool {
		waiting := 0
		for _, latest = range l.gate.Status().Questions {
			waiting += latest.Connections
		}
		return waiting == n
	})
	return latest
}

func TestAnswers(t *testing.T) {
	change := func(l *lab, r Rules) { changed(l.gate.Change(Change{Rules: r})) }
	for name, c := range map[string]struct {
		answer     func(l *lab, q Question, leave func())
		passes     bool
		asksAgain  bool
		refusedFor string
	}{
		"once": {func(l *lab, q Question, _ func()) { l.gate.AllowOnce(q) }, true, true, ""},
		"allow": {
			func(l *lab, q Question, _ func()) { change(l, Rules{Allow: []rule.Rule{q.Rule}}) }, true, false, "",
		},
		"a wider rule": {func(l *lab, _ Question, _ func()) { change(l, Rules{Allow: rules("*.test:*")}) }, true, false, ""},
		"deny": {
			func(l *lab, q Question, _ func()) { change(l, Rules{Deny: []rule.Rule{q.Rule}}) },
			false, false, "denied by a rule",
		},
		"the watcher leaves": {func(_ *lab, _ Question, leave func()) { leave() }, false, false, "no rule allows it"},
	} {
		t.Run(name, func(t *testing.T) {
			l, leave := watchedLab(t, "", "")
			server := newEcho(t, "")
			conns := []net.Conn{must(l.dial("a.test", server.port)), must(l.dial("a.test", server.port))}
			q := l.question(2)
			change(l, Rules{Allow: rules("b.test:*")})
			if len(l.gate.Status().Questions) != 1 || server.accepted.Load() > 0 {
				t.Fatalf("before the answer: %+v, and %d dialled", l.gate.Status(), server.accepted.Load())
			}
			c.answer(l, q, leave)
			for _, conn := range conns {
				passed := say(conn, "ping\n") != ""
				change(l, Rules{Deny: rules("evil.test")}) // which must not cut it
				if passed != c.passes || passed != (say(conn, "ping\n") != "") {
					t.Errorf("passed = %v at first; log: %v", passed, l.entries())
				}
			}
			if !c.passes {
				l.wantRefusal(c.refusedFor)
			}
			if l.gate.AllowOnce(q) {
				t.Error("a question took two answers")
			}
			switch next, err := l.dial("a.test", server.port); {
			case c.asksAgain:
				l.question(1)
				leave()
			case c.passes != (err == nil && say(next, "ping\n") != ""):
				t.Errorf("the next connection fares otherwise; log: %v", l.entries())
			}
		})
	}
}

func TestAQuestionExpires(t *testing.T) {
	l, _ := watchedLab(t, "", "")
	l.gate.questions.wait = time.Millisecond
	if got := say(must(l.dial("a.test", newEcho(t, "").port)), "ping\n"); got != "" {
		t.Errorf("got %q", got)
	}
	l.wantRefusal("the user did not answer; to allow it: --allow a.test:")
}

func TestOneWatcherOfTwoMayLeave(t *testing.T) {
	l, leave := watchedLab(t, "", "")
	changes, other := l.gate.Watch()
	defer other()
	conn := must(l.dial("a.test", newEcho(t, "").port))
	<-changes
	leave()
	if !l.gate.AllowOnce(l.question(1)) || say(conn, "ping\n") == "" {
		t.Errorf("log: %v", l.entries())
	}
}

func TestWhatIsAskedAbout(t *testing.T) {
	for _, c := range []struct{ allow, deny, target, rule string }{
		{"", "", "a.test", "a.test"},
		{"", "", "a.test:22", "a.test:22"},
		{"", "", "192.0.2.7", "192.0.2.7:443"},
		{"", "", "10.0.0.5:5432", "10.0.0.5:5432"},
		{"", "a.test:22", "a.test", "a.test"},
		{"a.test:443/docs/**", "", "a.test:80", "a.test:80"}, // a.test would lift the limit on paths
		{"a.test:22", "", "a.test", "a.test:443"},            // and as a deny rule, cut ssh
		{"a.test", "", "a.test", ""},
		{"", "a.test", "a.test", ""},
		{"", "*.test:22", "a.test:22", ""},
		{"", "192.0.2.0/24", "192.0.2.7", ""},
		{"", "", "192.0.2.9", ""}, // the host's
		{"", "", "169.254.7.7", ""},
		{"", "", "localhost:3000", ""},
		{"", "", "198.19.0.7", ""},
	} {
		l := newLab(t, Config{
			Allow: rules(c.allow), Deny: rules(c.deny), HostAddrs: []netip.Addr{netip.MustParseAddr("192.0.2.9")},
		})
		got, r := "", l.gate.admit(must(rule.ParseTarget(c.target)))
		if r.undecided {
			got = r.policy.Propose(r.target).String()
		}
		if got != c.rule {
			t.Errorf("%+v: it proposes %q", c, got)
		}
	}
}

func TestLookupsWhileWatched(t *testing.T) {
	l, leave := watchedLab(t, "", "evil.test")
	for name, want := range map[string]bool{
		"a.test.": true, "evil.test.": false, `\027x.test.`: false, "7.2.0.192.in-addr.arpa.": false,
	} {
		if _, got := l.gate.admitLookup(name); got != want {
			t.Errorf("%s is answered: %v", name, got)
		}
	}
	leave()
	if _, answered := l.gate.admitLookup("a.test."); answered {
		t.Error("it is answered with nobody watching")
	}
}

func TestOnceKeepsTheOtherGuards(t *testing.T) {
	server := newEcho(t, "")
	l, _ := watchedLab(t, "", "")
	conn := must(l.dial("a.test", server.port))
	l.gate.AllowOnce(l.question(1))
	if say(conn, get("a.test")) != get("a.test") || say(conn, get("b.test")) != "" {
		t.Errorf("log: %v", l.entries())
	}
	l.wantRefusal("b.test")

	changed(l.gate.Change(Change{Revoke: rules("127.0.0.1:*")}))
	conn = must(l.dial("a.test", server.port))
	l.gate.AllowOnce(l.question(1))
	if say(conn, "ping\n") != "" {
		t.Error("a name led to loopback")
	}
	l.wantRefusal("loopback address")
}

func TestAClientThatGaveUpSendsNothing(t *testing.T) {
	l, _ := watchedLab(t, "", "")
	server := newEcho(t, "")
	gone, patient := must(l.dial("a.test", server.port)), must(l.dial("a.test", server.port))
	must(gone.Write([]byte(get("a.test"))))
	_ = gone.Close()
	l.gate.AllowOnce(l.question(2))
	l.await("the refusal", func() bool { return l.gate.Status().Refused == 1 })
	if say(patient, "ping\n") == "" || server.accepted.Load() != 1 {
		t.Errorf("%d were dialled; log: %v", server.accepted.Load(), l.entries())
	}
	l.wantRefusal("hung up")
}

func TestAFloodOfNamesIsBounded(t *testing.T) {
	l, _ := watchedLab(t, "a.test:*", "")
	server := newEcho(t, "")
	say(must(l.dial("a.test", server.port)), "ping\n")
	for i := range maxQuestions {
		must(l.dial(fmt.Sprintf("asked%d.test", i), server.port))
	}
	l.question(maxQuestions)
	const more = 100
	for i := range more {
		say(must(l.dial(fmt.Sprintf("n%d.test", i), server.port)), "ping\n")
	}
	l.wantRefusal("too many questions")
	l.await("the refusals", func() bool { return l.gate.Status().Refused == more })
	s := l.gate.Status()
	if len(s.Questions) != maxQuestions || len(s.Refusals) >= more || !strings.Contains(s.Refusals[0].Subject, "n99.test") {
		t.Errorf("%+v", s)
	}
	// That connection is still open.
	if got := fmt.Sprintf("%+v", s.Hosts); got != "[{Host:a.test Connections:1 Refused:0 Sent:5 Received:5}]" {
		t.Errorf("the hosts are %s", got)
	}
}

func TestOnceIsAsIfTheRuleWereThere(t *testing.T) {
	host := rapid.SampledFrom([]string{"a.test", "b.test", "x.a.test", "192.0.2.7", "10.0.0.5"})
	anyRule := rapid.Custom(func(t *rapid.T) string {
		return rapid.OneOf(host, rapid.SampledFrom([]string{"*.test", ".a.test", "10.0.0.0/8"})).Draw(t, "host") +
			rapid.SampledFrom([]string{"", ":22", ":443", ":*"}).Draw(t, "port")
	})
	target := rapid.Custom(func(t *rapid.T) rule.Target {
		port := rapid.SampledFrom([]string{":22", ":80", ":443"}).Draw(t, "port")
		return must(rule.ParseTarget(host.Draw(t, "host") + port))
	})
	rapid.Check(t, func(t *rapid.T) {
		allow := rules(strings.Join(rapid.SliceOfN(anyRule, 0, 3).Draw(t, "allow"), " "))
		deny := rules(strings.Join(rapid.SliceOfN(anyRule, 0, 2).Draw(t, "deny"), " "))
		policy, asked, other := rule.NewPolicy(allow, deny), target.Draw(t, "asked"), target.Draw(t, "other")
		before, proposed := policy.Connect(other, nil), policy.Propose(asked)
		with, rebuilt := policy.With(proposed), rule.NewPolicy(append(allow, proposed), deny)
		if with.Connect(other, nil) != rebuilt.Connect(other, nil) || policy.Connect(other, nil) != before {
			t.Fatalf("with %s: %+v", proposed, with.Connect(other, nil))
		}
		if policy.Connect(asked, nil).Undecided() && !with.Connect(asked, nil).Allowed {
			t.Fatalf("%s does not admit %s", proposed, asked)
		}
	})
}
