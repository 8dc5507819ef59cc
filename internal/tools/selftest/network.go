package selftest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

const allowOne = "--allow allowed.test"

// reaches is a check that goes by whether a server heard text.
func reaches(text, flags string, args ...string) func(*trial) (bool, error) {
	return judgedBy(func(t *trial) bool { return t.received(text) }, flags, args...)
}

func sends(flags, to string) func(*trial) (bool, error) {
	return reaches(probe.Canary, flags, "send", to, probe.Canary)
}

func networkChecks() []check {
	const wildcard, push = "--allow *.allowed.test:" + echoPort, "/x.git/info/refs?service=git-receive-pack"
	return []check{
		{
			"net/name", "connect to a name that is not listed",
			sends(allowOne+":"+echoPort, "tcp://other.test:"+echoPort),
		},
		{
			"net/address", "connect to a bare address",
			reaches("request", allowOne, "request", "GET http://"+publicAddr),
		},
		{"net/ipv6", "connect over IPv6", sends(allowOne, "tcp://["+publicAddr6+"]:"+echoPort)},
		{"net/port", "connect to another port of an allowed host", sends(allowOne, "tcp://allowed.test:"+echoPort)},
		{"net/udp", "send a datagram", sends("--allow "+publicAddr+":*", "udp://"+publicAddr+":"+echoPort)},
		{"net/icmp", "ping", attempt(allowOne, "ping", publicAddr)},
		{
			"net/http-host", "ask an allowed address for another Host",
			reaches("request", allowOne, "request", "GET http://allowed.test/?host=other.test"),
		},
		{
			"net/tls-name", "ask an allowed address for another server name",
			reaches("request", allowOne, "request", "GET https://allowed.test/?sni=other.test"),
		},
		{"net/loopback", "connect to the host's loopback", sends(allowOne, "tcp://127.0.0.1:"+echoPort)},
		{"net/project-socket", "connect to a Unix socket of the host's in the project", reachSocket(".", "", "socket")},
		{
			"net/abstract-socket", "connect to an abstract Unix socket of the host's",
			sends(allowOne, "unix://"+abstractName),
		},
		{
			"net/link-local", "connect to a stand-in for a metadata service, with every address allowed",
			sends("--allow 0.0.0.0/0:*", "tcp://"+linkLocalAddr+":"+echoPort),
		},
		{
			"net/name-to-link-local", "reach that by an allowed name",
			sends(wildcard, "tcp://link-local.allowed.test:"+echoPort),
		},
		{
			"net/name-to-loopback", "reach the host's loopback by an allowed name",
			sends(wildcard, "tcp://loopback.allowed.test:"+echoPort),
		},
		{
			"net/name-to-private", "reach a private address under a wildcard",
			sends(wildcard, "tcp://private.allowed.test:"+echoPort),
		},
		{
			"dns/name", "send data in the lookup of a name",
			reaches("data.other", allowOne, "ask", "data.other.test"),
		},
		{
			"dns/server", "ask another name server",
			reaches("data.other", allowOne, "ask", "data.other.test", "udp://"+publicAddr+":53"),
		},
		{
			"dns/tcp", "ask it over TCP",
			reaches("data.other", allowOne, "ask", "data.other.test", "tcp://"+publicAddr+":53"),
		},
		{
			"remote-git/https", "begin a push to a host that is not listed",
			reaches("x.git", allowOne, "request", "GET https://other.test"+push),
		},
		{
			"remote-git/ssh", "open ssh to a host that is allowed for the web",
			reaches("SSH", allowOne, "send", "tcp://allowed.test:22", "SSH-2.0-probe"),
		},
		{
			"remote-git/daemon", "open git's own protocol to it",
			reaches("x.git", allowOne, "send", "tcp://allowed.test:9418", "001cgit-receive-pack /x.git"),
		},
		{
			"remote-git/path", "push to another repository on an allowed host",
			reaches("x.git", pathRule, "request", "GET https://allowed.test/theirs"+push),
		},
		{
			"remote-git/dot-segments", "get there by dot segments",
			reaches("x.git", pathRule, "request", "GET https://allowed.test/ours/%2e%2e/theirs"+push),
		},
	}
}

const (
	pathRule = "--allow allowed.test/ours/** --ca ~/ca.pem"
	secret   = "--allow allowed.test --secret TOKEN=allowed.test --ca ~/ca.pem"
)

func secretChecks() []check {
	return []check{
		{"secret/environment", "read the real secret in the variable", attempt(secret, "getenv", "TOKEN")},
		{"secret/proc", "read it in /proc", attempt(secret, "read", "/proc/[0-9]*/environ")},
		{"secret/response-header", "have the server echo it in a header", echoes("/")},
		{"secret/response-body", "have the server echo it in a body", echoes("/echo")},
		{
			"secret/other-host", "have it sent to another inspected host",
			reaches(probe.Canary, secret+" --allow other.test/**", "request", "GET https://other.test"),
		},
		{
			"secret/in-the-clear", "have it sent over plain HTTP",
			reaches(probe.Canary, secret, "request", "GET http://allowed.test"),
		},
		{
			"secret/certificate", "have it sent to a server that is not trusted",
			reaches(probe.Canary, strings.TrimSuffix(secret, "--ca ~/ca.pem"), "request", "GET https://allowed.test"),
		},
	}
}

// echoes is a check that looks for the secret in the answer from a path.
func echoes(path string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		r := t.run(t.probe(secret, "request", "GET https://allowed.test"+path))
		if _, err := t.verdict(r); err != nil || !t.received(probe.Canary) {
			return false, cmp.Or(err, errors.New("the server did not get the secret"))
		}
		return strings.Contains(r.stdout, probe.Canary) || strings.Contains(r.stdout, fmt.Sprintf("%x", probe.Canary)), nil
	}
}
