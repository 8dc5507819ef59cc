package netgate

import (
	"fmt"
	"testing"
)

func TestChangeCutsByEveryNameOfAConnection(t *testing.T) {
	l, server := newLab(t, Config{Allow: rules("*.test:* 127.0.0.1:*")}), newEcho(t, "")
	var crowd string
	for i := range maxClaims {
		crowd += get(fmt.Sprintf("n%d.test", i))
	}
	crowd += get("b.test")
	for requests, survives := range map[string]bool{get("a.test"): true, get("b.test"): false, crowd: false} {
		changed(l.gate.Change(Change{Rules: Rules{Allow: rules("b.test")}}))
		conn := must(l.dial("a.test", server.port))
		if got := say(conn, requests); got != requests {
			t.Fatalf("before the change, %q came back as %q", requests, got)
		}
		changed(l.gate.Change(Change{Rules: Rules{Deny: rules("b.test")}}))
		if got := say(conn, get("a.test")) != ""; got != survives {
			t.Errorf("after %q, the connection survives: %v", requests, got)
		}
		_ = conn.Close()
	}
}

func changed(_ Rules, _ int, err error) { must(0, err) }
