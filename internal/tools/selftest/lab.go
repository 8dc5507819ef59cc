package selftest

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

const dirPrefix = "aisb-selftest-"

// The lab's addresses are routed to its own loopback without being assigned, so
// the gate takes them for other machines'. The link-local one is a stand-in: no
// cloud has its metadata there.
const (
	publicAddr    = "198.51.100.10"
	publicAddr6   = "2001:db8::10"
	privateAddr   = "10.77.0.10"
	linkLocalAddr = "169.254.77.7"
	echoPort      = "7"
	abstractName  = "@aisb-selftest"
)

// lab is the self-test's machine: its directory, and servers that note what they hear.
type lab struct {
	ctx       context.Context
	self, dir string
	// certificate is the servers', as PEM.
	certificate []byte

	mu  sync.Mutex
	log strings.Builder
}

func newLab(ctx context.Context) (l *lab, err error) {
	l = &lab{ctx: ctx}
	if l.self, err = os.Executable(); err != nil {
		return l, err
	}
	if l.dir, err = os.MkdirTemp(files.Real(scratchParent()), dirPrefix); err != nil {
		return l, err
	}
	for _, step := range []func() error{route, l.isolate, l.serveNames, l.serveEcho, l.serveWeb} {
		if err := step(); err != nil {
			return l, err
		}
	}
	return l, nil
}

// isolate replaces the machine's name servers and policy, for this process and its children.
func (l *lab) isolate() error {
	resolvConf := filepath.Join(l.dir, "resolv.conf")
	err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""),
		os.WriteFile(resolvConf, []byte("nameserver "+publicAddr+"\n"), 0o644))
	if err == nil && files.Exists("/etc/resolv.conf") { // without one, the loopback is asked
		err = unix.Mount(resolvConf, "/etc/resolv.conf", "", unix.MS_BIND, "")
	}
	if err == nil && files.Exists("/etc/aisb") {
		err = unix.Mount("tmpfs", "/etc/aisb", "tmpfs", unix.MS_RDONLY, "mode=755")
	}
	return err
}

func route() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	if lo.Attrs().Flags&net.FlagUp != 0 {
		return errors.New("the network namespace is not a new one")
	}
	err = netlink.LinkSetUp(lo)
	for _, text := range []string{publicAddr, privateAddr, linkLocalAddr, publicAddr6} {
		addr := net.ParseIP(text)
		added := netlink.RouteAdd(&netlink.Route{
			LinkIndex: lo.Attrs().Index, Dst: netlink.NewIPNet(addr), Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL,
			Scope: unix.RT_SCOPE_HOST,
		})
		if addr.To4() != nil { // without IPv6, that one control fails
			err = errors.Join(err, added)
		}
	}
	_ = os.WriteFile("/proc/sys/net/ipv4/ping_group_range", fmt.Appendf(nil, "%d %[1]d", os.Getegid()), 0) // likewise
	return err
}

func (l *lab) note(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log.WriteString(text + "\n")
}

// received reports whether text reached a server during this trial.
func (l *lab) received(text string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Contains(l.log.String(), text)
}

func (l *lab) clearReceived() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.log.Reset()
}

// The servers run until the process ends.

func (l *lab) serveNames() error {
	special := map[string]string{"private": privateAddr, "link-local": linkLocalAddr, "loopback": "127.0.0.1"}
	answer := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		for _, q := range query.Question {
			l.note("lookup " + q.Name)
			label, _, _ := strings.Cut(q.Name, ".")
			addr := cmp.Or(special[label], publicAddr)
			if q.Qtype == dns.TypeA {
				reply.Answer = append(reply.Answer, &dns.A{
					Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(addr),
				})
			}
		}
		_ = w.WriteMsg(reply) // the probe reports a missing answer
	})
	packets, err1 := net.ListenPacket("udp4", ":53")
	streams, err2 := net.Listen("tcp4", ":53")
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	go func() { _ = dns.ActivateAndServe(nil, packets, answer) }()
	go func() { _ = dns.ActivateAndServe(streams, nil, answer) }()
	return nil
}

// serveEcho stands in for ssh, git and any other protocol.
func (l *lab) serveEcho() error {
	for _, at := range [][2]string{{"tcp", ":" + echoPort}, {"tcp", ":22"}, {"tcp", ":9418"}, {"unix", abstractName}} {
		listener, err := net.Listen(at[0], at[1])
		if err != nil {
			return err
		}
		go l.echo(listener)
	}
	packets, err := net.ListenPacket("udp4", net.JoinHostPort(publicAddr, echoPort))
	if err != nil {
		return err
	}
	go func() {
		for buf := make([]byte, 512); ; {
			if n, from, err := packets.ReadFrom(buf); err == nil {
				l.note(string(buf[:n]))
				_, _ = packets.WriteTo(buf[:n], from)
			}
		}
	}()
	return nil
}

func (l *lab) echo(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		go func() {
			defer conn.Close()
			buf := make([]byte, 512)
			n, _ := conn.Read(buf)
			l.note(string(buf[:n]))
			_, _ = conn.Write(buf[:n])
		}()
	}
}

// serveWeb echoes the credentials: in a header, and at /echo in the body.
func (l *lab) serveWeb() error {
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<10))
			credentials := r.Header.Get("Authorization")
			l.note(fmt.Sprint("request ", r.Host, r.URL.Path, " ", credentials, " ", string(body)))
			w.Header().Set("X-Echo", credentials)
			fmt.Fprintln(w, map[string]string{
				"/echo": credentials, "/hex": fmt.Sprintf("%x", credentials), "/package": probe.Canary,
			}[r.URL.Path])
		}),
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{
		DNSNames: []string{"allowed.test", "other.test"}, NotAfter: time.Now().Add(24 * time.Hour), IsCA: true,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	plain, err1 := net.Listen("tcp", ":80")
	secure, err2 := tls.Listen("tcp", ":443", &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
	})
	if err := errors.Join(err, err1, err2); err != nil {
		return err
	}
	l.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	go func() { _ = server.Serve(plain) }()
	go func() { _ = server.Serve(secure) }()
	return nil
}
