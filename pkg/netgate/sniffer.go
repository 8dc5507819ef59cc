package netgate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/sniff"
)

const (
	// undecidedWait is how long an unfinished first line is held. It may be
	// the whole message of a protocol that has no lines.
	undecidedWait = 100 * time.Millisecond
	// lingerAfter403 lets a client read the refusal before the reset.
	lingerAfter403 = time.Second

	// While all connections together hold maxHeld bytes, each may hold only fairShare.
	maxHeld   = 32 << 20
	fairShare = 4 << 10
)

// sniffer judges the host names in what one client sends.
type sniffer struct {
	gate    *Gate
	flow    *flow
	client  *relay.Conn
	target  rule.Target
	dialled netip.Addr // as the client knows the target
	scanner *sniff.Scanner
	held    int         // this connection's part of gate.held
	logged  rule.Target // the last allowed name in the log
}

// refusal is the error that ends a connection on the gate's decision.
type refusal struct{ gatelog.Entry }

func (r refusal) Error() string { return r.String() }

func (g *Gate) newSniffer(client *relay.Conn, t rule.Target, dialled netip.Addr) *sniffer {
	s := &sniffer{gate: g, client: client, target: t, dialled: dialled}
	s.scanner = sniff.New(s.judge)
	return s
}

// forward passes the client's bytes to server until one fails, ends or is refused.
func (s *sniffer) forward(server *relay.Conn) error {
	for {
		if err := s.client.CopyTo(server, s.scanner.Unchecked()); err != nil {
			return err
		}
		passed, err := s.next(time.Time{})
		if err != nil {
			return err
		}
		if err := server.Send(passed); err != nil {
			return err
		}
	}
}

// next returns the next bytes that may be forwarded, or none if the client is
// still silent at the deadline. Once a handshake or a request has begun, it
// waits for as long as that takes.
func (s *sniffer) next(deadline time.Time) (passed []byte, err error) {
	defer func() { _ = s.client.SetReadDeadline(time.Time{}) }()
	releaseAt := time.Time{}
	for len(passed) == 0 && err == nil {
		if s.scanner.Undecided() {
			releaseAt = cmp.Or(releaseAt, time.Now().Add(undecidedWait))
			deadline = releaseAt
		} else if s.scanner.Held() > 0 {
			deadline = time.Time{}
		}
		_ = s.client.SetReadDeadline(deadline) // if this fails, so does Receive
		err = s.client.Receive(func(data []byte) (err error) {
			passed, err = s.scan(data)
			return err
		})
	}
	var refused refusal
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded), errors.Is(err, io.EOF) && s.scanner.Undecided():
		return s.scanner.Release(), nil
	case errors.As(err, &refused):
		s.gate.record(refused.Entry)
		if s.scanner.FirstRequest() {
			s.forbid(refused.Entry)
		}
	}
	return passed, err
}

func (s *sniffer) scan(data []byte) ([]byte, error) {
	passed, err := s.scanner.Scan(data)
	var malformed sniff.Malformed
	if errors.As(err, &malformed) {
		return nil, s.refuse(s.target, rule.Decision{Reason: malformed.Error()})
	}
	if total := s.account(s.scanner.Held()); err == nil && total > maxHeld && s.held > fairShare {
		return nil, s.refuse(s.target, rule.Decision{Reason: "too many long handshakes and headers are unfinished"})
	}
	return passed, err
}

// account notes that this connection holds n bytes, and returns what all do.
func (s *sniffer) account(n int) int64 {
	change := n - s.held
	s.held = n
	return s.gate.held.Add(int64(change))
}

// judge allows a host that the client names if a connection to it would be
// allowed, on this connection's port or on the one that the client states.
func (s *sniffer) judge(stated rule.Target) error {
	if stated.Name == s.target.Name && stated.Name != "" || stated.Addr == s.dialled {
		return nil
	}
	t := stated
	t.Port = s.target.Port
	d := s.gate.judge(t)
	if !d.Allowed && stated.Port != 0 {
		t, d = stated, s.gate.judge(stated)
	}
	if d.Allowed && (s.gate.hasRequestRules(t) || s.gate.hasRequestRules(stated)) {
		d = rule.Decision{Reason: "its method and path rules would not be applied"}
	}
	if d.Allowed && (s.gate.inspector.HasSecret(t) || s.gate.inspector.HasSecret(stated)) {
		d = rule.Decision{Reason: "it has a secret, and its requests would not be checked for other credentials"}
	}
	if !d.Allowed {
		d.Reason += ", on a connection to " + s.target.String()
		return s.refuse(t, d)
	}
	if t != s.logged {
		s.logged = t
		s.flow.claim(t)
		s.gate.record(newEntry(s.kind(), t, d))
	}
	return nil
}

func (s *sniffer) refuse(t rule.Target, d rule.Decision) error {
	return refusal{newEntry(s.kind(), t, d)}
}

func (s *sniffer) kind() gatelog.Kind {
	switch s.scanner.Protocol() {
	case sniff.TLS:
		return gatelog.SNI
	case sniff.HTTP1, sniff.HTTP2:
		return gatelog.Host
	}
	return gatelog.Connect
}

// forbid answers a refused request, then waits for the client to hang up.
func (s *sniffer) forbid(e gatelog.Entry) {
	const head = "HTTP/1.1 403 Forbidden\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n"
	body := "The sandbox's network gate refused this request.\n" + e.String() + "\n"
	err := s.client.Send(fmt.Appendf(nil, head+"%s", len(body), body))
	if err == nil {
		err = s.client.CloseWrite()
	}
	if err == nil {
		err = s.client.SetReadDeadline(time.Now().Add(lingerAfter403))
	}
	for err == nil {
		err = s.client.Receive(func([]byte) error { return nil })
	}
}
