package relay

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// pair returns the test's end of a connection, and the relay's.
func pair(t testing.TB) (*net.TCPConn, *Conn) {
	l := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer l.Close()
	ours := must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr)))
	t.Cleanup(func() { _ = ours.Close() })
	_ = ours.SetDeadline(time.Now().Add(time.Minute))
	return ours, NewConn(must(l.AcceptTCP()))
}

// relayed returns two connections with a relay between them. The test cannot
// end until the relay has.
func relayed(t testing.TB) (client, server *net.TCPConn) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	client, a := pair(t)
	server, b := pair(t)
	go func() {
		defer close(done)
		Join(a, b, func() error { return a.CopyTo(b, All) })
	}()
	return client, server
}

// bothWays runs a test with pipes, and with all of them taken.
func bothWays(t *testing.T, test func(*testing.T)) {
	t.Run("splice", test)
	taken := 0
	for p := pipes.get(); p != nil; p = pipes.get() {
		defer pipes.put(p)
		taken++
		if taken > maxPipes {
			t.Fatal("the pool has no bound")
		}
	}
	t.Run("buffer", test)
}

func random(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func abort(c *net.TCPConn) {
	_ = c.SetLinger(0)
	_ = c.Close()
}

func TestHalfClose(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		client, server := relayed(t)
		want := random(8 << 20)
		go func() {
			request, _ := io.ReadAll(server) // answers only after the end of file
			_, _ = server.Write(request)
			_ = server.Close()
		}()
		must(client.Write(want))
		_ = client.CloseWrite()
		if got, err := io.ReadAll(client); err != nil || !bytes.Equal(got, want) {
			t.Errorf("got %d of %d bytes back, %v", len(got), len(want), err)
		}
	})
}

func TestResetCarriesThrough(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		for _, fromClient := range []bool{false, true} {
			to, from := relayed(t)
			if fromClient {
				to, from = from, to
			}
			must(from.Write([]byte("partial")))
			abort(from)
			if got, err := io.ReadAll(to); string(got) != "partial" || !errors.Is(err, unix.ECONNRESET) {
				t.Errorf("from client %v: got %q, %v", fromClient, got, err)
			}
		}
	})
}

func TestResetSeenByWriterReachesReader(t *testing.T) {
	peer, c := pair(t)
	defer c.Close()
	abort(peer)
	for c.Send([]byte("x")) == nil {
		time.Sleep(time.Millisecond)
	}
	if err := c.Receive(func([]byte) error { return nil }); !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the reader got %v", err)
	}
}

func TestEarlyResponseSurvivesFailedUpload(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		for range 20 {
			client, server := relayed(t)
			go func() {
				_, _ = io.CopyN(io.Discard, server, 1000)
				_, _ = server.Write([]byte("413"))
				abort(server)
			}()
			if _, err := io.Copy(client, rand.Reader); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Fatal(err)
			}
			if got, _ := io.ReadAll(client); string(got) != "413" {
				t.Fatalf("got %q", got)
			}
		}
	})
}

func TestCopyToStopsAtCount(t *testing.T) {
	bothWays(t, func(t *testing.T) {
		client, a := pair(t)
		server, b := pair(t)
		defer a.Close()
		must(client.Write([]byte("bodynext")))
		var rest string
		err := errors.Join(a.CopyTo(b, 4), b.Close(), a.Receive(func(p []byte) error { rest = string(p); return nil }))
		if got := must(io.ReadAll(server)); string(got) != "body" || rest != "next" || err != nil {
			t.Errorf("copied %q, left %q, %v", got, rest, err)
		}
	})
}

func TestIdleRelayHoldsTwoDescriptors(t *testing.T) {
	const n = 200
	before := len(must(os.ReadDir("/proc/self/fd")))
	for range n {
		client, server := relayed(t)
		must(client.Write([]byte("x")))
		must(server.Read(make([]byte, 1)))
	}
	// Two more each are the test's own.
	if grown := len(must(os.ReadDir("/proc/self/fd"))) - before; grown > 4*n+2*maxPipes {
		t.Errorf("%d relays hold %d descriptors", n, grown-2*n)
	}
}
