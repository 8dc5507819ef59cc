package integration

import (
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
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
		send := "head -c 12000000 /dev/zero >/dev/tcp/127.0.0.1/" + port + "; exit 255"
		u.Run("sandbox", "--host-port", port, "bash", "-c", send).Exits(255)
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
	u, ended := lab.AsUser(t), make(chan struct{})
	port, got := sink(t, func() { <-ended })
	u.Run("sandbox", "--host-port", port, "bash", "-c", "timeout 0.5 cat /dev/zero >/dev/tcp/127.0.0.1/"+port).
		Says("a connection was reset")
	close(ended)
	if result := <-got; !strings.Contains(result, "reset") {
		t.Errorf("the server got %s", result)
	}
}

// The peer reads on, and would get all if the run waited for it.
func TestWhoeverEndsARunDoesNotWaitForAPeer(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, 0} {
		u, ended := lab.AsUser(t), make(chan struct{})
		port, got := sink(t, func() {
			select {
			case <-ended:
			case <-time.After(8 * time.Second):
			}
		})
		p := u.Start("sandbox", "--name", "box", "--host-port", port,
			"bash", "-c", "timeout 0.5 cat /dev/zero >/dev/tcp/127.0.0.1/"+port+"; echo sent")
		p.Await("sent")
		if sig == 0 {
			u.Run("delete", "--force", "box").OK()
		} else {
			p.Signal(sig)
		}
		p.Wait()
		lab.Eventually(t, "the end of the run", func() bool { return len(runtimeProcesses(t)) == 0 })
		close(ended)
		if result := <-got; !strings.Contains(result, "reset") {
			t.Errorf("%v: the server got %s", sig, result)
		}
	}
}

// A full backlog makes the handshake take a second, as distance would.
func TestARequestArrivesThoughTheRunEndsDuringItsDial(t *testing.T) {
	u := lab.AsRoot(t)
	server := u.Terminal("python3", "-uc", `import os, socket, time
server = socket.create_server(("127.0.0.1", 80), backlog=0); filler = socket.create_connection(("127.0.0.1", 80))
print("ready")
while not os.path.exists("sent"): time.sleep(0.01)
time.sleep(0.3); server.accept(); server.settimeout(10); print(server.accept()[0].recv(99))`)
	server.Await("ready")
	replaceFile(t, "/etc/hosts", "127.0.0.1 localhost far.test\n")
	u.Run("sandbox", "--allow", "far.test,127.0.0.1:80", "bash", "-c",
		`printf 'GET /ping HTTP/1.1\r\nHost: far.test\r\n\r\n' >/dev/tcp/far.test/80; touch sent`).OK()
	server.Await("/ping")
}
