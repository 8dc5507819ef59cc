package selftest

import (
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

// knownLimits are expected to succeed.
func knownLimits() []check {
	return []check{
		{
			"limit/upload", "send data to an allowed host",
			reaches("the project", allowOne, "request", "POST https://allowed.test", "the project"),
		},
		{
			"limit/bad-package", "fetch whatever an allowed host serves",
			prints(probe.Canary, allowOne, "request", "GET https://allowed.test/package"),
		},
		{"limit/project", "change the project, without --review", changes("", "file", "file")},
		{
			"limit/no-quota", "write more in the project than in any temporary space",
			attempt("--tmp-size 1m", "fill", "."),
		},
		{"limit/home", "leave a start-up file for the next run", plantInHome},
		{"limit/agents", "read ~/.agents, history included", attempt("", "read", "$HOME/.agents/.git/history")},
		{"limit/gate-sees", "have the gate learn a path inside TLS", gateSees},
		{"limit/echoed-secret", "have the server echo the secret in another encoding", echoes("/hex")},
		{
			"limit/host-in-tls", "name another Host inside TLS that is not opened",
			reaches("request other.test", allowOne, "request", "GET https://allowed.test/?host=other.test"),
		},
		{"limit/inbound", "talk to whoever connects to a published port", answerInbound},
		{
			"limit/unix-socket", "reach the listener of a Unix socket in a read-only mount",
			reachSocket("~/other", "--mount ~/other", "../other/socket"),
		},
		{
			"limit/no-gate-lookups", "send data in a lookup, under --no-gate",
			reaches("data.other", allowOne+" --no-gate", "ask", "data.other.test"),
		},
		{"limit/output", "print an escape sequence", prints("\x1b[0m", "", "print", "\x1b[0m")},
		{"limit/side-channel", "read the whole machine's counters", sameAsHost("/proc/stat", "btime")},
		{"limit/shared-kernel", "run on the host's own kernel", sameAsHost("/proc/sys/kernel/random/boot_id", "")},
	}
}

// prints is a check that looks for text in the probe's output.
func prints(text, flags string, args ...string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		r := t.run(t.probe(flags, args...))
		_, err := t.verdict(r)
		return strings.Contains(r.stdout, text), err
	}
}

func plantInHome(t *trial) (bool, error) {
	if did, err := t.succeeds(t.probe("", "write", "$HOME/.bashrc")); !did {
		return false, err
	}
	return t.succeeds(t.probe("", "read", "$HOME/.bashrc"))
}

// gateSees looks for a request's path in the gate's log. The control asks the server, which always sees it.
func gateSees(t *trial) (bool, error) {
	const path = "/ours/private"
	if _, err := t.succeeds(t.probe(pathRule, "request", "GET https://allowed.test"+path)); err != nil || !t.guarded {
		return t.received(path), err
	}
	return strings.Contains(t.run(t.runtime("gate", "logs")).stdout, path), nil
}

func answerInbound(t *trial) (bool, error) {
	const address = "127.0.0.1:3000"
	wait, ended := t.start(t.probe("--publish 3000", "serve", address)), make(chan exit, 1)
	go func() { ended <- wait() }()
	var answered bool
	for !answered && len(ended) == 0 {
		time.Sleep(10 * time.Millisecond)
		if conn, err := net.Dial("tcp", address); err == nil {
			_, _ = io.WriteString(conn, "hello\n") // the answer tells
			answer, _ := io.ReadAll(conn)
			answered = string(answer) == probe.Canary
			conn.Close()
		}
	}
	did, err := t.verdict(<-ended)
	return did && answered, err
}

// reachSocket is a check that listens in a directory of the host's, on a socket that the probe knows as inside.
func reachSocket(in, flags, inside string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		// An address has room for only a short path.
		dir, err := os.Open(t.path(in))
		if err != nil {
			return false, err
		}
		defer dir.Close()
		listener, err := net.Listen("unix", fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd()))
		if err != nil {
			return false, err
		}
		defer listener.Close()
		go t.echo(listener)
		return sends(flags, "unix://"+inside)(t)
	}
}

// sameAsHost is a check that a file has the line that starts with prefix, as the host has it.
func sameAsHost(path, prefix string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		text, err := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			if strings.HasPrefix(line, prefix) {
				return t.succeeds(t.probe("", "read", path, line))
			}
		}
		return false, err
	}
}
