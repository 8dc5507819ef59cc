// Package gatelog writes and reads the gate's decisions, one JSON line each.
package gatelog

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// Version is the format of the lines that this package writes and reads.
const Version = 1

// Verdict is the outcome of a decision.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
)

// Kind is what a decision was about.
type Kind string

// The kinds of entry.
const (
	DNS      Kind = "dns"       // a lookup
	Connect  Kind = "connect"   // a connection
	HostPort Kind = "host-port" // a connection to the host's loopback
	UDP      Kind = "udp"       // a datagram, which is always refused
	SNI      Kind = "sni"       // a TLS ClientHello
	Host     Kind = "host"      // an HTTP request
	Request  Kind = "request"   // an HTTP request to an inspected host
	Publish  Kind = "publish"   // a connection from the host to a published port
	Closed   Kind = "closed"    // no decision: the end of a connection, with its bytes
	Control  Kind = "control"   // no decision: Rule was added or removed; Verdict is Allow if that allows more
	Restart  Kind = "restart"   // no decision: a new gate took the place of one that died
	Full     Kind = "log-full"  // the last line of a log that reached its bound
)

// Entry is one decision. Host may come from the sandbox: print an Entry with
// String, not field by field.
type Entry struct {
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	Verdict Verdict   `json:"verdict"`
	Kind    Kind      `json:"kind"`
	// Host is the name, or else the address, that was asked for.
	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Method and Path, without the query, are those of a Request.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Address is the real address that was dialled or refused.
	Address netip.Addr `json:"address,omitzero"`
	// Rule is the rule that decided, if one did.
	Rule string `json:"rule,omitempty"`
	// Reason explains a refusal, what no rule allowed, or a change to a reply.
	Reason string `json:"reason,omitempty"`
	// Error says why an allowed connection failed.
	Error string `json:"error,omitempty"`
	// Fix is the flag that would lift a refusal, ready for a shell.
	Fix string `json:"fix,omitempty"`
	// Sent and Received count the bytes from and to the sandbox, in a Closed entry.
	Sent     int64 `json:"sent,omitempty"`
	Received int64 `json:"received,omitempty"`
}

// New returns an entry of the present moment. It refuses until told otherwise.
func New(kind Kind, host string, port uint16) Entry {
	return Entry{Version: Version, Time: time.Now().UTC(), Verdict: Deny, Kind: kind, Host: host, Port: port}
}

// Allowed reports whether the verdict is Allow.
func (e Entry) Allowed() bool { return e.Verdict == Allow }

// String returns the entry as one line of printable ASCII.
func (e Entry) String() string {
	return escape(e.Time.Format(time.RFC3339) + " " + string(e.Verdict) + " " + string(e.Kind) + " " + e.describe())
}

// target returns what was asked for, unescaped.
func (e Entry) target() string {
	s := e.Host
	if e.Port != 0 {
		s = net.JoinHostPort(e.Host, strconv.Itoa(int(e.Port)))
	}
	if e.Kind == Request {
		s = e.Method + " " + s + e.Path
	}
	return s
}

// describe returns the target, the grounds and the fix, unescaped.
func (e Entry) describe() string {
	s := e.target()
	if e.Allowed() && e.Address.IsValid() && e.Address.String() != e.Host {
		s += " at " + e.Address.String()
	}
	if e.Kind == Closed {
		s += fmt.Sprintf(": sent %d bytes, received %d", e.Sent, e.Received)
	}
	add := func(before, text, after string) {
		if text != "" {
			s += before + text + after
		}
	}
	add(": ", e.Reason, "")
	add(" (rule ", e.Rule, ")")
	add(": failed: ", e.Error, "")
	add("; to allow it: ", e.Fix, "")
	return strings.TrimPrefix(s, ": ")
}

func escape(s string) string {
	var b strings.Builder
	for _, c := range s {
		if ' ' <= c && c <= '~' {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return b.String()
}
