package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// These tests compare the sandbox's network with the host's own.

// connect prints the errno of a connection to each HOST PORT pair that follows it.
const connect = `python3 -c 'import socket, sys
for host, port in zip(sys.argv[1::2], sys.argv[2::2]):
    family, _, _, _, to = socket.getaddrinfo(host, port)[0]
    print(socket.socket(family).connect_ex(to), end=" ")' `

func TestClosedPortLooksClosed(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		open := lab.ServeOnHost(t, "127.0.0.1")
		script := connect + strings.Join([]string{
			"a.test 5432", "a.test 9999", lab.V6Addr, "5432", lab.V6Addr, "9999", "127.0.0.1 5432", "::1 5432",
			"127.0.0.1", open,
		}, " ")
		want := u.Sh(script).OK().Prints("111 0 111 0 111 111 0 ").Stdout
		flags := append(allow("a.test:*", "["+lab.V6Addr+"]:*"), "--host-port", "5432", "--host-port", open)
		u.Sandbox(script, flags...).OK().Prints(want).Says("a.test port 5432 is allowed, but was not reached")
		u.Sandbox(script, append(flags, "--no-gate")...).OK().Prints(want)

		// So does one that no rule allows, and its server hears nothing.
		lab.Seen()
		u.Sandbox(connect+"a.test 9999", "--allow", "a.test").OK().Prints("111 ").Says("--allow a.test:9999")
		unseen(t, lab.Seen())

		// The connection that showed the port to be open is the one that is used, also when it is inspected.
		for _, rule := range []string{"a.test:9999", "GET a.test:9999"} {
			u.Sandbox("curl -fsS a.test:9999", "--allow", rule).OK().Prints(lab.Hello("a.test:9999"))
			if connections := lab.Seen().Of(lab.TCP); len(connections) != 1 {
				t.Errorf("under %s the server saw %+v", rule, connections)
			}
		}
		u.Sandbox("curl -sS -H 'Host: shared.test' a.test:9999", "--allow", "a.test:9999").Shows("gate refused")
		unseen(t, lab.Seen().Of(lab.HTTP))
	})
}

func TestOwnServerBesideAHostPort(t *testing.T) {
	const script = `python3 -c 'import socket
server = socket.create_server(("127.0.0.2", 5432))
print(socket.socket().connect_ex(("127.0.0.2", 5432)))'`
	lab.AsUser(t).Sandbox(script, "--host-port", "5432").OK().Prints("0\n")
}

func TestRefusedUDPIsLogged(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		refused.inside(t, u, allow("a.test:*"), "udp a.test:7", "udp ["+lab.V6Addr+"]:443").
			Says("UDP to a.test:7: only TCP leaves", "UDP to ["+lab.V6Addr+"]:443")
		unseen(t, lab.Seen())
		u.Run("gate", "logs", "--json").OK().Shows(`"verdict":"deny","kind":"udp","host":"a.test","port":7`)
		reached.outside(t, u, "udp a.test:7")

		// Lookups and the sandbox's own loopback are not refused.
		u.Sandbox("getent hosts a.test && bash -c 'echo >/dev/udp/127.0.0.1/7'", "--allow", "a.test").OK().Omits("UDP")
	})
}

func TestSyntheticRange(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `curl -fsS -w '%{remote_ip}' a.test`
		u.Sandbox(script, "--allow", "a.test").OK().Prints(lab.Hello("a.test") + "198.19.0.1")
		flags := []string{"--allow", "a.test", "--synthetic-range", "100.80.0.0/16"}
		u.Sandbox(script, flags...).OK().Prints(lab.Hello("a.test") + "100.80.0.1")
		lab.Seen()
		refused.inside(t, u, flags, "http b.test:80", "http 100.80.0.9:80 a.test")
		unseen(t, lab.Seen())
		oneError(t, u.Run("run", u.Bundle("true", lab.Annotate("aisb.synthetic-range", "10.0.0.0/8"))).
			Fails().Says("an annotation may not set synthetic-range"))
	})
}

func TestNamesBelowLocalhost(t *testing.T) {
	u := lab.AsUser(t)
	port := lab.ServeOnHost(t, "127.0.0.1")
	u.Sandbox("getent ahostsv4 App.localhost; getent ahostsv6 a.b.localhost; ! getent hosts notlocalhost").
		OK().Shows("127.0.0.1 ", "::1 ").Says("lookup of notlocalhost").Omits("lookup of app")
	unseen(t, lab.Seen())
	refused.inside(t, u, nil, "http app.localhost:"+port)
	reached.inside(t, u, []string{"--host-port", port}, "http app.localhost:"+port)
}

func TestSuggestionOfManyNames(t *testing.T) {
	const names = 20_000
	u := lab.AsUser(t)
	u.Sandbox(fmt.Sprintf(`python3 -c 'import socket
s = socket.socket(type=socket.SOCK_DGRAM)
for i in range(%d):
    s.sendto(b"id\1\0\0\1\0\0\0\0\0\0\5%%05d\4test\0\0\1\0\1" %% i, ("198.18.0.1", 53)); s.recv(512)'`, names)).OK()
	if got := strings.Count(u.Run("gate", "logs", "--suggest").OK().Stdout, `.test", # refused`); got != names {
		t.Errorf("%d names are suggested", got)
	}
}

// replaceFile gives a file of the host's a new inode, as NetworkManager does, until the test ends.
func replaceFile(t *testing.T, path, text string) {
	old, err := os.ReadFile(path)
	lab.Check(t, err)
	put := func(data []byte) {
		lab.Check(t, os.WriteFile(path+".new", data, 0o644))
		lab.Check(t, os.Rename(path+".new", path))
	}
	put([]byte(text))
	t.Cleanup(func() { put(old) })
}

func TestGateFollowsReplacedFiles(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// Where none answers.
		replaceFile(t, "/etc/resolv.conf", "nameserver "+lab.WebAddr+"\noptions timeout:1 attempts:1\n")
		id := detach(t, u, "--allow", "a.test,missing.a.test")
		fetches := func(name string) func() bool {
			return func() bool { return u.Run("exec", id, "curl", "-fsS", name).Stdout == lab.Hello(name) }
		}
		u.Run("exec", id, "curl", "-fsS", "a.test").Fails()
		replaceFile(t, "/etc/resolv.conf", "nameserver "+lab.DNSAddr+"\n")
		lab.Eventually(t, "the new name server to be asked", fetches("a.test"))

		// A gate that has taken a dead one's place follows too.
		killGate(t, id)
		lab.Eventually(t, "a new gate", fetches("a.test"))
		u.Run("exec", id, "curl", "-fsS", "missing.a.test").Fails()
		replaceFile(t, "/etc/hosts", "127.0.0.1 localhost\n"+lab.WebAddr+" missing.a.test\n")
		lab.Eventually(t, "the new hosts file to be read", fetches("missing.a.test"))

		// A monitor that does not answer takes nothing away.
		monitor := helperOf(t, "monitor", id)
		lab.Check(t, syscall.Kill(monitor, syscall.SIGSTOP))
		u.Run("exec", id, "sh", "-c", "sleep 1.1; curl -fsS missing.a.test").OK()
		lab.Check(t, syscall.Kill(monitor, syscall.SIGCONT))
	})
}

func TestGateFollowsTheHostsAddresses(t *testing.T) {
	const rule, own = "203.0.113.0/24", lab.OtherAddr + " is an address of the host"
	u := lab.AsRoot(t)
	u.Sh("ip addr add " + lab.OtherAddr + "/32 dev lo").OK()
	t.Cleanup(func() { u.Sh("ip addr del " + lab.OtherAddr + "/32 dev lo") })
	// An engine's gate lives in the container's namespace, and cannot look for itself.
	create(t, u, "engine", u.Bundle(idle, lab.Annotate("aisb.allow", rule)))
	u.Run("start", "engine").OK()
	ids := []string{"engine", detach(t, u, "--allow", rule)}
	await := func(isOwn bool) {
		t.Helper()
		for _, id := range ids {
			lab.Eventually(t, fmt.Sprint(id, " to judge the address as the host's: ", isOwn), func() bool {
				before := len(u.Run("gate", "logs", id).OK().Stdout)
				u.Run("exec", id, "busybox", "timeout", "2", "busybox", "wget", "-qO-", lab.OtherAddr)
				latest := u.Run("gate", "logs", id).OK().Stdout[before:]
				return isOwn && strings.Contains(latest, own) || !isOwn && strings.Contains(latest, "allow connect")
			})
		}
	}
	await(true)
	u.Sh("ip addr del " + lab.OtherAddr + "/32 dev lo").OK()
	await(false)
	u.Sh("ip addr add " + lab.OtherAddr + "/32 dev lo").OK()
	await(true)
}

func TestHintForSSHHasThePort(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("ssh git@git.test").Fails().Says("for ssh, write --allow git.test:22")
	u.Sandbox("ssh git@git.test", "--allow", "git.test").Fails().Says("to allow it: --allow git.test:22")
}
