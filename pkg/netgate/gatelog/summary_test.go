package gatelog

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSummarize(t *testing.T) {
	log := []Entry{
		{Verdict: Allow, Kind: DNS, Host: "a.test", Rule: "a.test:22"},
		{Verdict: Allow, Kind: Connect, Host: "a.test", Rule: "*.test:443"},
		{Verdict: Allow, Kind: Closed, Host: "a.test", Sent: 3, Received: 40},
		{Verdict: Allow, Kind: Closed, Host: "a.test", Sent: 4, Received: 2},
		{Verdict: Deny, Kind: Host, Host: "a.test", Fix: "--allow 'PUT a.test/x'"},
		{Verdict: Deny, Kind: Host, Host: "a.test", Fix: "--allow 'PUT a.test/x,evil.test'"},
		{Verdict: Deny, Kind: DNS, Host: "b\x1b.test", Rule: "denied.test"},
		{Verdict: Deny, Kind: DNS, Host: "1.2.0.192.in-addr.arpa", Fix: "--allow 1.2.0.192.in-addr.arpa"},
		{Verdict: Allow, Kind: DNS, Host: "mx.test", Rule: "mx.test"},
		{Verdict: Allow, Kind: Control, Rule: "unused.test"},
		{Verdict: Allow, Kind: HostPort, Host: "localhost", Port: 80},
		{Verdict: Deny, Kind: Connect, Host: "localhost", Fix: "--host-port 81"},
		{Verdict: Deny, Kind: Full},
	}
	const want = `{[{a.test 1 2 7 42} {b\x1b.test 0 1 0 0} {localhost 1 1 0 0} {mx.test 0 0 0 0}] ` +
		`{[{*.test:443 false} {PUT a.test/x true} {mx.test false}] [{80 false} {81 true}]} true}`
	for i := range log {
		log[i].Version = Version
	}
	rapid.Check(t, func(t *rapid.T) {
		s, err := Summarize(strings.NewReader(logOf(rapid.Permutation(log).Draw(t, "order")...)))
		if got := fmt.Sprint(s); err != nil || got != want {
			t.Fatalf("got %s, %v\nwant %s", got, err, want)
		}
	})
}
