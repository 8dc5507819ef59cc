package lab

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
)

// Kind says which server saw an event.
type Kind string

// The kinds of event.
const (
	DNS  Kind = "dns"  // a query; Name is the name asked for
	TCP  Kind = "tcp"  // a connection
	UDP  Kind = "udp"  // a datagram to the echo
	TLS  Kind = "tls"  // a ClientHello; Name is its server name
	HTTP Kind = "http" // a request; Name is its Host and URI its target
)

// Event is something that reached a server.
type Event struct {
	Kind Kind
	To   netip.AddrPort
	Name string
	URI  string
}

// Events is a part of the servers' record, oldest first.
type Events []Event

// Of returns the events of one kind.
func (es Events) Of(kind Kind) Events {
	return es.where(func(e Event) bool { return e.Kind == kind })
}

// Naming returns the events whose name holds part, in any case.
func (es Events) Naming(part string) Events {
	return es.where(func(e Event) bool { return strings.Contains(strings.ToLower(e.Name), strings.ToLower(part)) })
}

// ToPort returns the events at one port.
func (es Events) ToPort(port uint16) Events {
	return es.where(func(e Event) bool { return e.To.Port() == port })
}

func (es Events) where(keep func(Event) bool) Events {
	return slices.DeleteFunc(slices.Clone(es), func(e Event) bool { return !keep(e) })
}

var record struct {
	sync.Mutex
	events Events
}

// Seen returns what the servers saw since the last call, or since [AsRoot] or
// [AsUser]. A server records an event before it answers.
func Seen() Events {
	record.Lock()
	defer record.Unlock()
	events := record.events
	record.events = nil
	return events
}

func note(kind Kind, to net.Addr, name, uri string) {
	record.Lock()
	defer record.Unlock()
	record.events = append(record.events, Event{kind, netip.MustParseAddrPort(to.String()), name, uri})
}

// recorded is a listener that notes each connection.
type recorded struct{ net.Listener }

func (l recorded) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		note(TCP, conn.LocalAddr(), "", "")
	}
	return conn, err
}
