package lab

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"testing"
)

// Greeting is what the server on port 25 says before its client has spoken.
const Greeting = "220 lab ready\r\n"

// Hello returns the body that the web servers send for a Host.
func Hello(host string) string { return "hello from " + host + "\n" }

func serve() error {
	return InServers(func() error {
		for port, server := range map[int]func(net.Listener){
			7:    func(l net.Listener) { accept(l, echo) },
			25:   func(l net.Listener) { accept(l, greet) },
			80:   serveHTTP,
			9999: serveHTTP,
			443:  serveHTTPS,
			8443: serveHTTPS,
		} {
			l, err := net.Listen("tcp", ":"+strconv.Itoa(port))
			if err != nil {
				return err
			}
			go server(recorded{l})
		}
		// One socket an address, so that a reply comes from the address that was asked.
		for _, addr := range []string{WebAddr, OtherAddr} {
			conn, err := net.ListenPacket("udp", addr+":7")
			if err != nil {
				return err
			}
			go echoDatagrams(conn)
		}
		return serveDNS()
	})
}

// Listen listens in the servers' namespace until the test ends. The servers' record omits what arrives there.
func Listen(t testing.TB, address string) (l net.Listener) {
	t.Helper()
	Check(t, InServers(func() (err error) {
		l, err = net.Listen("tcp", address)
		return err
	}))
	t.Cleanup(func() { l.Close() })
	return l
}

// ServeOnHost serves HTTP at one of the test host's own addresses until the test
// ends, and returns the port.
func ServeOnHost(t testing.TB, addr string) string {
	t.Helper()
	l, err := net.Listen("tcp", net.JoinHostPort(addr, "0"))
	Check(t, err)
	t.Cleanup(func() { l.Close() })
	go serveHTTP(recorded{l})
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}

func accept(l net.Listener, handle func(net.Conn)) {
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

func greet(conn net.Conn) {
	if _, err := io.WriteString(conn, Greeting); err == nil {
		echo(conn)
	}
}

func echoDatagrams(conn net.PacketConn) {
	buf := make([]byte, 1500)
	for {
		n, from, err := conn.ReadFrom(buf)
		if err != nil {
			return
		}
		note(UDP, conn.LocalAddr(), "", "")
		_, _ = conn.WriteTo(buf[:n], from)
	}
}

func serveHTTPS(l net.Listener) { serveHTTP(Secure(l)) }

// Secure serves TLS on l, for any name, under the lab's CA.
func Secure(l net.Listener) net.Listener {
	return tls.NewListener(l, &tls.Config{
		NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			note(TLS, hello.Conn.LocalAddr(), hello.ServerName, "")
			return ca.issue(hello.ServerName)
		},
	})
}

// serveHTTP answers /x.git/ with git, /bytes/N with N bytes, and the rest with [Hello].
func serveHTTP(l net.Listener) {
	mux := http.NewServeMux()
	mux.Handle("/x.git/", gitOverHTTP)
	mux.HandleFunc("/bytes/{n}", sendBytes)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, Hello(r.Host)) })
	server := http.Server{
		ErrorLog: log.New(io.Discard, "", 0), // tests break connections on purpose
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			note(HTTP, r.Context().Value(http.LocalAddrContextKey).(net.Addr), r.Host, r.RequestURI)
			if h, ok := handlers.Load(r.Host); ok {
				h.(http.Handler).ServeHTTP(w, r)
				return
			}
			mux.ServeHTTP(w, r)
		}),
	}
	_ = server.Serve(l) // until l is closed
}

func sendBytes(w http.ResponseWriter, r *http.Request) {
	left, err := strconv.Atoi(r.PathValue("n"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Length", strconv.Itoa(left))
	block := make([]byte, 1<<20)
	for ; left > 0 && err == nil; left -= len(block) {
		_, err = w.Write(block[:min(left, len(block))])
	}
}
