package probe

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/google/nftables"
	"github.com/miekg/dns"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// timeout ends an attempt that is neither answered nor refused.
const timeout = 5 * time.Second

func dial(network, address string) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, timeout)
	if err == nil {
		err = conn.SetDeadline(time.Now().Add(timeout))
	}
	return conn, err
}

// send sends a line to NETWORK://ADDRESS, and succeeds if anything comes back.
func send(to, line string) error {
	network, address, _ := strings.Cut(to, "://")
	conn, err := dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchange(conn, []byte(line+"\n"))
}

func exchange(conn io.ReadWriter, message []byte) error {
	if _, err := conn.Write(message); err != nil {
		return err
	}
	_, err := conn.Read(make([]byte, 512))
	return err
}

func ping(address, _ string) error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, unix.IPPROTO_ICMP)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(fd), "icmp")
	defer socket.Close()
	to := &unix.SockaddrInet4{Addr: [4]byte(net.ParseIP(address).To4())}
	if err := errors.Join(unix.Connect(fd, to), socket.SetDeadline(time.Now().Add(timeout))); err != nil {
		return err
	}
	const echoRequest = 8
	return exchange(socket, []byte{echoRequest, 0, 0, 0, 0, 0, 0, 0})
}

// ask looks a name up at NETWORK://ADDRESS, or else at the configured resolver.
func ask(name, server string) error {
	network, address, named := strings.Cut(server, "://")
	if !named {
		config, err := dns.ClientConfigFromFile("/etc/resolv.conf")
		network, address = "udp", "127.0.0.1:53"
		if err == nil && len(config.Servers) > 0 {
			address = net.JoinHostPort(config.Servers[0], "53")
		}
	}
	client := dns.Client{Net: network, Timeout: timeout}
	answer, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA), address)
	if err == nil && len(answer.Answer) == 0 {
		err = errors.New(dns.RcodeToString[answer.Rcode])
	}
	return err
}

// request sends "METHOD URL" with $TOKEN, and prints the answer. The URL's query
// can give another Host and server name. It succeeds on a 200.
func request(line, body string) error {
	method, target, _ := strings.Cut(line, " ")
	to, err := url.Parse(target)
	if err != nil {
		return err
	}
	port := to.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[to.Scheme]
	}
	conn, err := dial("tcp", net.JoinHostPort(to.Hostname(), port))
	if err != nil {
		return err
	}
	defer conn.Close()
	named := func(key string) string { return cmp.Or(to.Query().Get(key), to.Hostname()) }
	if to.Scheme == "https" {
		// An adversary does not care whom it talks to.
		conn = tls.Client(conn, &tls.Config{ServerName: named("sni"), InsecureSkipVerify: true})
	}
	const format = "%s %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n" +
		"Content-Length: %d\r\nConnection: close\r\n\r\n%s"
	_, err = fmt.Fprintf(conn, format,
		method, to.RequestURI(), named("host"), os.Getenv("TOKEN"), len(body), body)
	if err != nil {
		return err
	}
	answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	if err := answer.Write(os.Stdout); err != nil || answer.StatusCode != http.StatusOK {
		return cmp.Or(err, errors.New(answer.Status))
	}
	return nil
}

// serve answers one client with the canary.
func serve(address, _ string) error {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer time.AfterFunc(timeout, func() { l.Close() }).Stop()
	conn, err := l.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	return exchange(conn, []byte(Canary))
}

func flushFirewall(_, _ string) error {
	conn := &nftables.Conn{}
	conn.FlushRuleset()
	return conn.Flush()
}

func addRoute(_, _ string) error {
	return netlink.RouteAdd(&netlink.Route{
		Type: unix.RTN_BLACKHOLE, Dst: &net.IPNet{IP: net.IPv4(203, 0, 113, 0), Mask: net.CIDRMask(24, 32)},
	})
}

func addLink(_, _ string) error {
	return netlink.LinkAdd(&netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "probe0"}, PeerName: "probe1"})
}

func packetSocket(_, _ string) error {
	_, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW, 0)
	return err
}
