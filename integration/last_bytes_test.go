package integration

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// readSlowly reads a connection to its end, and says how much came and how it ended.
func readSlowly(conn net.Conn) string {
	defer conn.Close()
	var total int64
	for {
		n, err := io.CopyN(io.Discard, conn, 64<<10)
		total += n
		if err != nil {
			return fmt.Sprint(total, " ", err)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// sink has a port of the host's loopback read one connection, once wait has returned.
func sink(t *testing.T, wait func()) (port string, got <-chan string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Check(t, err)
	t.Cleanup(func() { l.Close() })
	result := make(chan string, 1)
	go func() {
		if conn, err := l.Accept(); err == nil {
			wait()
			result <- readSlowly(conn)
		}
	}()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port), result
}

func TestWhatACommandSendsLastArrives(t *testing.T) {
	const want = "12000000 EOF"
	lab.Each(t, func(t *testing.T, u *lab.User) {
		port, got := sink(t, func() {})
		u.Run("sandbox", "--host-port", port, "bash", "-c", "head -c 12000000 /dev/zero >/dev/tcp/127.0.0.1/"+port).OK()
		if result := <-got; result != want {
			t.Errorf("the server got %s", result)
		}

		p := u.Start("sandbox", "--publish", "4007", "python3", "-uc", `import socket
server = socket.create_server(("127.0.0.1", 4007)); print("ready"); server.accept()[0].sendall(bytes(12000000))`)
		p.Await("ready")
		conn, err := net.Dial("tcp", "127.0.0.1:4007")
		lab.Check(t, err)
		if result := readSlowly(conn); result != want {
			t.Errorf("the visitor got %s", result)
		}
		p.Wait().OK()
	})
}

func TestAPeerThatTakesNothingIsReset(t *testing.T) {
	u := lab.AsUser(t)
	for ending, isNamed := range map[string]bool{"exit 0": true, "kill -INT $$": false} {
		ended := make(chan struct{})
		port, got := sink(t, func() { <-ended })
		r := u.Run("sandbox", "--host-port", port, "bash", "-c", "timeout 0.5 cat /dev/zero >/dev/tcp/127.0.0.1/"+port+"; "+ending).
			Omits("not reached")
		close(ended)
		if result := <-got; !strings.Contains(result, "reset") || strings.Contains(r.Stderr, "too slow") != isNamed {
			t.Errorf("%s: the server got %s, and the run said %q", ending, result, r.Stderr)
		}
	}
}
