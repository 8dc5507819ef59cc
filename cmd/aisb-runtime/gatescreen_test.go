package main

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func TestAKeyAnswersOnlyWhatWasRead(t *testing.T) {
	start, run := time.Unix(0, 0), &store.Run{Name: "job", Dir: "job-1"}
	var s watchScreen
	show := func(now time.Time, height int, hosts ...string) {
		u := launch.GateUpdate{Run: run}
		for _, host := range hosts {
			u.Questions = append(u.Questions, netgate.Question{Host: host, Port: 443})
		}
		s.update(u)
		s.draw(80, height, now)
	}
	answers := func(at time.Time, want string) {
		t.Helper()
		if q, ok := s.answerable(at); ok != (want != "") || ok && q.Host != want {
			t.Errorf("a key at %v answers %q: %v", at.Sub(start), q.Host, ok)
		}
	}
	answers(start, "")
	show(start, 24, "a.test")
	answers(start.Add(readingTime/2), "")
	later := start.Add(readingTime)
	show(later, 24, "a.test", "b.test")
	answers(later, "a.test")
	show(later, 24, "b.test") // the first has expired under the user's finger
	answers(later.Add(readingTime/2), "")
	answers(later.Add(readingTime), "b.test")
	show(later, 3, "b.test")
	answers(later.Add(time.Hour), "")
}

func TestTheScreenFitsAndIsText(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`(a{1,60}\.){1,3}test`), rapid.Just("\x1b[2J\r\n\t\x9b\u202e"))
	rapid.Check(t, func(t *rapid.T) {
		var s watchScreen
		for i := range rapid.IntRange(0, 30).Draw(t, "sandboxes") {
			u := launch.GateUpdate{Run: &store.Run{Name: "job", Dir: fmt.Sprint(i), Project: text.Draw(t, "project")}}
			for _, name := range rapid.SliceOfN(text, 0, 20).Draw(t, "names") {
				u.Hosts = append(u.Hosts, gatelog.Traffic{Host: name})
				u.Refusals, u.Refused = append(u.Refusals, gatelog.Refusal{Subject: name, Reason: name}), 1
				u.Questions = append(u.Questions, netgate.Question{Host: name})
			}
			s.update(u)
		}
		s.outcome = text.Draw(t, "outcome")
		width, height := rapid.IntRange(1, 120).Draw(t, "width"), rapid.IntRange(1, 50).Draw(t, "height")
		lines := s.draw(width, height, time.Time{})
		if len(lines) > height {
			t.Fatalf("%d lines", len(lines))
		}
		for _, line := range lines {
			if utf8.RuneCountInString(line) > width || strings.ContainsFunc(line, func(c rune) bool { return !unicode.IsGraphic(c) }) {
				t.Fatalf("the line %q", line)
			}
		}
		if s.shown.run != nil && !strings.Contains(strings.Join(lines, ""), string(escaped(s.shown.target()))) {
			t.Fatalf("it asks about %q, and shows %q", s.shown.Host, lines)
		}
	})
}
