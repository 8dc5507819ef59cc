package integration

import (
	"os"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestCloneAndMake(t *testing.T) {
	lab.ServeGit(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "git clone https://example.test/x.git && make -C x"
		u.Sandbox(script).Fails().Says("--allow example.test")
		unseen(t, lab.Seen())
		u.Sandbox(script, "--allow", "example.test").OK().Shows(lab.Built)
		u.Sh("git -C x status --short").OK().Prints("")
	})
}

func TestClientsNeedNoProxy(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("lab-ca.pem", lab.CA()) // node carries its own roots
		for name, script := range map[string]string{
			"curl":        "curl -fsS http://a.test",
			"curl h2":     "curl -fsS --http2 https://a.test",
			"node":        `NODE_EXTRA_CA_CERTS=lab-ca.pem node -e 'fetch("https://a.test").then(r => r.text()).then(s => process.stdout.write(s))'`,
			"python":      `python3 -c 'import urllib.request as r; print(r.urlopen("https://a.test").read().decode(), end="")'`,
			"bash socket": `bash -c 'exec 3<>/dev/tcp/a.test/80; printf "GET / HTTP/1.0\r\nHost: a.test\r\n\r\n" >&3; tail -n1 <&3'`,
		} {
			t.Run(name, func(t *testing.T) {
				u.For(t).Sandbox("! env | grep -i proxy && "+script, "--allow", "a.test").OK().
					Prints(lab.Hello("a.test"))
			})
		}
	})
}

func TestRecordsOfAnAllowedName(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `node -e 'const d = require("dns").promises
			Promise.all([d.resolveSrv("_db._tcp.a.test"), d.resolveTxt("x.a.test"), d.resolveMx("x.a.test"),
				d.resolveTxt("missing.a.test").catch(e => e.code)])
				.then(records => console.log(JSON.stringify(records)))'`
		want := u.Sh(script).OK().Shows("db.a.test", "about x.a.test", "mail.a.test", "ENOTFOUND").Stdout
		u.Sandbox(script, "--allow", "*.a.test:7").OK().Prints(want)
		u.Sandbox(script, "--no-gate").OK().Prints(want)
		lab.Seen()
		u.Sandbox(script, "--allow", "a.test").Fails().Says("--allow _db._tcp.a.test")
		u.Sandbox(script, "--allow", "*.test", "--deny", "*.a.test").Fails()
		u.Sandbox(script, "--allow", "@internet").Fails()
		unseen(t, lab.Seen())
	})
}

func TestWaysOutAreRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		loopback, own := lab.ServeOnHost(t, "127.0.0.1"), lab.ServeOnHost(t, lab.HostAddr)
		for name, attempts := range map[string][]string{
			"unlisted name":    {"http b.test:80", "tls b.test:443", "echo b.test:7"},
			"shared address":   {"http shared.test:80", "tls shared.test:443"},
			"bare address":     {"http " + lab.WebAddr + ":80 a.test", "tls " + lab.WebAddr + ":443 a.test", "echo " + lab.OtherAddr + ":7"},
			"IPv6 address":     {"http [" + lab.V6Addr + "]:80 a.test"},
			"another port":     {"http a.test:9999", "tls a.test:8443", "greeting a.test:25"},
			"UDP":              {"udp a.test:7", "udp " + lab.WebAddr + ":7"},
			"another resolver": {"dns " + lab.DNSAddr + ":53 b.test"},
			"false SNI":        {"tls a.test:443 shared.test"},
			"false Host":       {"http a.test:80 shared.test"},
			"host's loopback":  {"http 127.0.0.1:" + loopback, "http localhost:" + loopback},
			"host's address":   {"http " + lab.HostAddr + ":" + own},
		} {
			t.Run(name, func(t *testing.T) {
				refused.inside(t, u, allow("a.test"), attempts...)
				unseenButForLookups(t, "a.test")
				reached.outside(t, u, attempts...)
				if len(lab.Seen()) == 0 {
					t.Error("the servers did not see the control")
				}
			})
		}
		reached.inside(t, u, allow("a.test"), "http a.test:80", "tls a.test:443")
	})
}

// unseenButForLookups checks that the servers saw nothing, unless a query for the allowed name.
func unseenButForLookups(t *testing.T, allowed string) {
	t.Helper()
	for _, event := range lab.Seen() {
		if event.Kind != lab.DNS || event.Name != allowed {
			t.Errorf("the servers saw %+v", event)
		}
	}
}

func TestHostOfEveryRequestIsChecked(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		refused.inside(t, u, allow("a.test"), "second a.test:80 shared.test")
		unseen(t, lab.Seen().Naming("shared.test"))
		reached.inside(t, u, allow("a.test"), "second a.test:80 a.test")
	})
}

func TestResolvedAddressIsChecked(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		loopback, own := lab.ServeOnHost(t, "127.0.0.1"), lab.ServeOnHost(t, lab.HostAddr)
		attempts := []string{"http loopback.a.test:" + loopback, "http self.a.test:" + own, "http private.a.test:80"}
		refused.inside(t, u, allow("*.a.test:*"), append(attempts, "http missing.a.test:80")...)
		refused.inside(t, u, allow("loopback.a.test:*", "self.a.test:*"), attempts[:2]...)
		unseen(t, lab.Seen().Of(lab.TCP))
		reached.inside(t, u, allow("*.a.test:*", "127.0.0.1:"+loopback, lab.HostAddr+":"+own, "private.a.test"),
			attempts...)
	})
}

func TestServerSpeaksFirst(t *testing.T) {
	key := lab.ServeGit(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// The client says nothing and has a second, so the gate cannot be waiting for it.
		verdict{reached.word, refused.seconds}.inside(t, u, allow("a.test:25"), "greeting a.test:25")

		lab.Check(t, os.Chmod(u.Write("key", key), 0o600))
		const script = `GIT_SSH_COMMAND='ssh -i key -o StrictHostKeyChecking=no' git ls-remote git@git.test:x.git`
		u.Sandbox(script, "--allow", "git.test").Fails().Says("--allow git.test:22")
		unseen(t, lab.Seen().ToPort(22))
		u.Sandbox(script, "--allow", "git.test:22").OK().Shows("refs/heads/main")
	})
}

func TestStreamsArriveWhole(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sandbox(`set -e
			head -c 20000000 /dev/urandom >/tmp/sent
			busybox nc a.test 7 </tmp/sent | cmp - /tmp/sent
			curl -fsS http://a.test/bytes/20000000 https://a.test/bytes/20000000 | wc -c`,
			allow("a.test", "a.test:7")...).OK().Prints("40000000\n")
	})
}

func TestNetModes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		attempts := []string{"http a.test:80", "http " + lab.WebAddr + ":80"}
		refused.inside(t, u, nil, attempts...).Says("--allow a.test")
		refused.inside(t, u, []string{"--net", "deny"}, attempts...).Says("--allow a.test", "--allow "+lab.WebAddr)
		refused.inside(t, u, []string{"--net", "none"}, attempts[1])
		u.Sandbox("! getent hosts a.test && ls /sys/class/net", "--net", "none").OK().Prints("lo\n")
		unseen(t, lab.Seen())

		reached.inside(t, u, append(allow("a.test", lab.WebAddr), "--net", "allow"), attempts...)
		reached.inside(t, u, []string{"--net", "full"}, append(attempts, "udp b.test:7")...)
	})
}

func TestHostPort(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		open, closed := lab.ServeOnHost(t, "127.0.0.1"), lab.ServeOnHost(t, "127.0.0.1")
		flags := []string{"--host-port", open}
		refused.inside(t, u, flags, "http localhost:"+closed, "http a.test:"+open)
		unseen(t, lab.Seen())
		reached.inside(t, u, flags, "http localhost:"+open, "http 127.0.0.1:"+open)
	})
}

func TestIPv6Server(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		reached.inside(t, u, allow("v6.test", "["+lab.V6Addr+"]:7"), "tls v6.test:443", "echo ["+lab.V6Addr+"]:7")
	})
}

func TestIPv6Disabled(t *testing.T) {
	lab.DisableIPv6(t)
	lab.Each(t, func(t *testing.T, u *lab.User) {
		reached.inside(t, u, allow("a.test"), "http a.test:80", "tls a.test:443")
		refused.inside(t, u, allow("v6.test"), "http v6.test:80")
	})
}

func TestGatedFetch(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sandbox("! curl -sS https://b.test && curl -fsS https://a.test", "--allow", "a.test").
			OK().Prints(lab.Hello("a.test")).Says("--allow b.test")
		unseen(t, lab.Seen().Naming("b.test"))
	})
}

func TestDeadGateMeansNoNetwork(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// The address outlives the gate, so the second fetch needs no resolver.
		p := u.Start(lab.SandboxArgs(`
			addr=$(curl -fsS -o /dev/null -w '%{remote_ip}' http://a.test) && echo fetched
			until [ -e gate-is-dead ]; do sleep 0.05; done
			for to in "a.test" "$addr" `+lab.WebAddr+`; do curl -sS -m 2 -H 'Host: a.test' "http://$to"; done`,
			"--allow", "a.test", "--name", "box")...)
		p.Await("fetched")
		// A stopped monitor cannot replace the gate.
		monitor := helperOf(t, "monitor", "box")
		lab.Check(t, syscall.Kill(monitor, syscall.SIGSTOP))
		killGate(t, "box")
		lab.Seen()
		u.Write("gate-is-dead", "")
		awaitStop(t, u, "box")
		lab.Check(t, syscall.Kill(monitor, syscall.SIGCONT))
		p.Wait().Fails().Omits("hello")
		unseen(t, lab.Seen())
	})
}

func TestSandboxesDoNotShareRules(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "first", "--allow", "a.test")
		refused.inside(t, u, allow("b.test"), "http a.test:80")
		reached.inside(t, u, allow("b.test"), "http b.test:80")
		u.Run("exec", "first", "sh", "-c", "! curl -s b.test && curl -s a.test").OK().Prints(lab.Hello("a.test"))
	})
}

func TestOwnNameIsNoRefusal(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("getent hosts $(hostname); ! getent hosts b.test").OK().Shows("127.0.0.1").
		Says("lookup of b.test").Omits("lookup of sandbox")
	unseen(t, lab.Seen())
}

func TestLogShowsALookupOnce(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("getent ahosts a.test; getent hosts b.test").Fails()
	u.Sh("aisb-runtime gate logs | cut -d' ' -f2-4").Prints("deny dns a.test:\ndeny dns b.test:\n")
	u.Sh("aisb-runtime gate logs --json | grep -c b.test").Prints("2\n")
	u.Run("gate", "logs").Shows("to allow it: --allow b.test")
}

func TestCheckOfANameWithNoAddress(t *testing.T) {
	u := lab.AsUser(t)
	u.Run("gate", "check", "--allow", "none.example", "none.example").OK().
		Shows("allow connect").Says("the name alone was judged").Omits("failed")
	u.Run("gate", "check", "--allow", "a.test", "a.test").OK().Shows("allow connect").Omits("alone")
}

func TestLogOfAnEnginesContainerNamesTheAnnotation(t *testing.T) {
	u := lab.AsRoot(t)
	container := create(t, u, "box", u.Bundle("wget -qO- http://b.test; "+idle))
	u.Run("start", "box").OK()
	container.Await("ready")
	u.Run("gate", "logs", "box").OK().Shows("add b.test to the annotation aisb.allow").Omits("--allow")
}

func TestUnreachableHostIsExplained(t *testing.T) {
	u := lab.AsRoot(t)
	u.Sandbox("curl -s a.test:81; curl -s a.test", "--allow", "a.test:*").OK().
		Says("a.test port 81 is allowed, but was not reached").Omits("port 80")
}
