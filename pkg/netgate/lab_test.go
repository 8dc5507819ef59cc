package netgate

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// All of a lab is on loopback. Where the fence would divert a connection, the
// lab hands it to the gate with the destination that the client meant.
//
//	client --> lab.front --> Gate.handle --> server on 127.0.0.1
type lab struct {
	*testing.T
	gate  *Gate
	front *net.TCPListener
	log   string
}

// Only Check is ever given the names that are not on loopback.
const labHosts = `
127.0.0.1 a.test b.test evil.test
127.0.0.3 two.test
127.0.0.1 two.test
10.0.0.5 db.test
192.0.2.9 self.test
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func rules(list string) (out []rule.Rule) {
	for s := range strings.FieldsSeq(list) {
		out = append(out, must(rule.Parse(s)))
	}
	return out
}

func listen(t *testing.T) *net.TCPListener {
	l := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	t.Cleanup(func() { _ = l.Close() })
	return l
}

func portOf(l net.Listener) uint16 { return l.Addr().(*net.TCPAddr).AddrPort().Port() }

func newLab(t *testing.T, c Config) *lab {
	dir := t.TempDir()
	c.Hosts = must(os.Create(filepath.Join(dir, "hosts")))
	c.Log = must(os.OpenFile(filepath.Join(dir, "log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600))
	must(c.Hosts.WriteString(labHosts))
	l := &lab{T: t, gate: New(c), front: listen(t), log: c.Log.Name()}
	t.Cleanup(func() {
		l.await("every connection to end", func() bool {
			return l.gate.connections.Load() == 0 && l.gate.held.Load() == 0
		})
		_, _ = c.Hosts.Close(), c.Log.Close()
	})
	return l
}

// webLab allows a.test and b.test, which share an address with evil.test.
func webLab(t *testing.T) *lab {
	return newLab(t, Config{Allow: rules("a.test:* b.test:* 127.0.0.1:*")})
}

func (l *lab) await(what string, done func() bool) {
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			l.Fatalf("still waiting for %s", what)
		}
	}
}

// dial connects as a client in the sandbox would, by way of a lookup.
func (l *lab) dial(host string, port uint16) (net.Conn, error) {
	addr, err := netip.ParseAddr(host)
	if err != nil {
		var ok bool
		if addr, ok = l.gate.admitLookup(host + "."); !ok {
			return nil, fmt.Errorf("no such host %s", host)
		}
	}
	conn := l.dialListener(l.front)
	go l.gate.handle(must(l.front.AcceptTCP()), netip.AddrPortFrom(addr, port))
	return conn, nil
}

func (l *lab) dialListener(listener net.Listener) net.Conn {
	conn := must(net.Dial("tcp", listener.Addr().String()))
	l.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	return conn
}

func (l *lab) entries() (all []gatelog.Entry) {
	log := must(os.Open(l.log))
	defer log.Close()
	for e, err := range gatelog.Read(log) {
		all = append(all, must(e, err))
	}
	return all
}

// wantRefusal checks that the log already holds a refusal with the given text.
func (l *lab) wantRefusal(text string) {
	l.Helper()
	all := l.entries()
	if !slices.ContainsFunc(all, func(e gatelog.Entry) bool {
		return !e.Allowed() && strings.Contains(e.String(), text)
	}) {
		l.Errorf("no refusal with %q in %v", text, all)
	}
}

// echo is a server that sends a greeting, then all that it receives.
type echo struct {
	port     uint16
	accepted atomic.Int32
}

func newEcho(t *testing.T, greeting string) *echo {
	l := listen(t)
	e := &echo{port: portOf(l)}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			e.accepted.Add(1)
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, io.MultiReader(strings.NewReader(greeting), conn))
			}()
		}
	}()
	return e
}

// say sends text and reads as much back, or less if the connection ends.
func say(conn net.Conn, text string) string {
	_, _ = io.WriteString(conn, text)
	return hear(conn, len(text))
}

func hear(conn net.Conn, n int) string {
	got, _ := io.ReadAll(io.LimitReader(conn, int64(n)))
	return string(got)
}

func get(host string) string { return "GET /?q=secret HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }
