package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// holdOpen has its line echoed by HOST:7, then waits on the quiet connection.
const holdOpen = `import socket, sys
s = socket.create_connection((sys.argv[1], 7))
s.sendall(b"ping\n")
print(s.recv(5).decode(), flush=True)
try:
    s.recv(1)
except ConnectionResetError:
    print("reset")`

func TestLiveControl(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box")
		fetch := func(host string) lab.Result { return u.Run("exec", "box", "curl", "-fsS", "https://"+host) }
		fetch("a.test").Fails()
		u.Run("gate", "allow", "box", "a.test").OK()
		fetch("a.test").OK().Prints(lab.Hello("a.test"))
		fetch("b.test").Fails()

		u.Run("gate", "allow", "a.test:7,b.test:7").OK() // this directory's sandbox
		held := map[string]*lab.Process{}
		for _, host := range []string{"a.test", "b.test"} {
			held[host] = u.Start("exec", "box", "python3", "-c", holdOpen, host)
			held[host].Await("ping")
		}
		u.Run("gate", "deny", "box", "a.test").OK().Says("cut: 1")
		held["a.test"].Wait().Shows("reset")
		fetch("a.test").Fails()
		// The other connection was left open, until a rule names its real address.
		u.Run("gate", "deny", "box", lab.OtherAddr).OK().Says("cut: 1")
		held["b.test"].Wait().Shows("reset")

		var now struct {
			Net         string
			Allow, Deny []string
		}
		u.Run("inspect", "--json", "box").OK().Decode(&now)
		got := now.Net + ": " + strings.Join(now.Allow, " ") + " but " + strings.Join(now.Deny, " ")
		if got != "allow: a.test a.test:7 b.test:7 but a.test "+lab.OtherAddr {
			t.Errorf("inspect shows %s", got)
		}
		u.Run("gate", "logs", "box").OK().
			Shows("deny control added from the host (rule a.test)", "a.test:7: cut while open")

		u.Run("gate", "allow", "box", "a.test:8443").OK().Says("deny a.test still refuses")
		fetch("a.test:8443").Fails()
		u.Run("gate", "allow", "box", "a.test").OK()
		fetch("a.test:8443").OK()
		oneError(t, u.Run("gate", "allow", "box", "*").Fails())
	})
}

func TestLivePathRules(t *testing.T) {
	u := lab.AsUser(t)
	background(t, u, "plain", "--allow", "a.test", "--no-gate")
	oneError(t, u.Run("gate", "deny", "plain", "POST a.test/**").Fails().Says("needs a CA"))

	background(t, u, "box", "--allow", "GET a.test/one,b.test:*")
	fetch := func(url string) lab.Result { return u.Run("exec", "box", "curl", "-fsS", url) }
	fetch("https://a.test/two").Fails()
	u.Run("gate", "allow", "box", "GET a.test/two").OK()
	fetch("https://a.test/two").OK()

	held := u.Start("exec", "box", "python3", "-c", holdOpen, "b.test")
	held.Await("ping")
	u.Run("gate", "deny", "box", "GET b.test:*/two").OK().Says("cut: 1")
	held.Wait().Shows("reset")
	fetch("https://b.test/one").OK()
	fetch("https://b.test/two").Fails()
}

// lateClients are run by a shell, and by a node, that started before there was a path rule.
const lateClients = `node -e 'console.log("ready"); require("fs").readFileSync("go");
	fetch("https://a.test/one").then(r => r.text()).then(console.log)'
curl -fsS https://a.test/one; env -i curl -fsS https://a.test/one; curl -sS https://a.test/two
python3 -c 'import urllib.request as u; print(u.urlopen("https://a.test/one").read().decode())'
curl -fsS https://b.test; curl -sS -d x https://b.test`

func TestPathRulesForASandboxThatHadNone(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkfifo go").OK()
		u.Write("~/.config/aisb/config.toml", "preset.docs = ['GET a.test/one']")
		box := u.Start(lab.SandboxArgs(lateClients, "--name", "box", "--allow", "b.test")...)
		box.Await("ready")
		u.Run("exec", "box", "env").OK().Shows("SSL_CERT_FILE").Omits("REQUESTS_CA_BUNDLE")
		u.Run("gate", "allow", "box", "@docs").OK().Says("its own roots")
		u.Run("gate", "deny", "box", "POST b.test/**").OK()
		u.Run("exec", "box", "env").OK().Shows("REQUESTS_CA_BUNDLE")
		u.Sh(": >go").OK()
		r := box.Wait().OK().Shows("allow only GET a.test/one", lab.Hello("b.test"), "denied by a rule")
		if strings.Count(r.Stdout, lab.Hello("a.test")) != 4 {
			t.Error(r)
		}
	})
}

func TestLiveControlNeedsAGate(t *testing.T) {
	u := lab.AsUser(t)
	u.Sandbox("true", "--name", "ended").OK()
	oneError(t, u.Run("gate", "allow", "ended", "a.test").Fails().Says("has ended"))
	background(t, u, "box", "--net", "none")
	oneError(t, u.Run("gate", "allow", "box", "a.test").Fails().Says("net is none"))
}

func TestControlIsOutOfReach(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box")
		sockets, err := filepath.Glob(u.StateRoot + "/box/*.control")
		if err != nil || len(sockets) != 1 {
			t.Fatalf("the control sockets are %v: %v", sockets, err)
		}
		connect := "python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"" + sockets[0] + "\")'"
		u.Sh(connect).OK()
		u.Run("exec", "box", "sh", "-c", connect).Fails().Says("FileNotFoundError")
		u.Sandbox(connect, "--mount", u.StateRoot+"/box").Exits(ownError).Omits("Traceback").Says(u.StateRoot)
	})
}

func TestBytesAreLogged(t *testing.T) {
	u := lab.AsUser(t)
	// The second connection is still open when the sandbox ends.
	u.Sandbox(`curl -fsS -o /dev/null http://a.test/bytes/3000000 &&
		bash -c 'exec 3<>/dev/tcp/b.test/7; echo ping >&3; read <&3'`, "--allow", "a.test,b.test:7").OK()
	closed := map[string]gatelog.Entry{}
	for line := range strings.Lines(u.Run("gate", "logs", "--json").OK().Stdout) {
		var e gatelog.Entry
		lab.Check(t, json.Unmarshal([]byte(line), &e))
		if e.Kind == gatelog.Closed {
			closed[e.Host] = e
		}
	}
	if a, b := closed["a.test"], closed["b.test"]; a.Received/1000 != 3000 || a.Sent == 0 || b.Sent != 5 ||
		b.Received != 5 {
		t.Errorf("the log has %v", closed)
	}
}

func TestNoGate(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		flags := []string{"--no-gate", "--allow", "a.test,v6.test"}
		u.Sandbox("getent ahostsv4 a.test b.test && curl -fsS https://a.test http://v6.test", flags...).OK().
			Shows(lab.WebAddr, lab.OtherAddr, lab.Hello("a.test"), lab.Hello("v6.test")).Says("warning: no-gate")
		lab.Seen()
		u.Sandbox("curl -sS http://b.test || curl -sS http://a.test:9999", flags...).Fails().
			Says("--allow b.test", "--allow a.test:9999")
		unseen(t, lab.Seen().Of(lab.TCP))
		// The known limit: two names on one address are not told apart.
		u.Sandbox("curl -fsS http://a.test http://shared.test", flags...).OK().Shows(lab.Hello("shared.test"))
		oneError(t, u.Sandbox("echo ran", "--no-gate", "--allow", "GET a.test/x").Exits(ownError).
			Says("no-gate reads no request"))
	})
}

func TestGateKeysAreNotATenants(t *testing.T) {
	u := lab.AsRoot(t)
	for key, value := range map[string]string{"publish": "3000", "upstream-proxy": "proxy.test:3128", "no-gate": "true"} {
		oneError(t, u.Run("run", u.Bundle("echo ran", lab.Annotate("aisb."+key, value))).Fails().
			Says("may not set "+key))
		u.Run("run", "--"+key+"="+value, u.Bundle("echo ran")).OK().Prints("ran\n")
	}
}

func TestRulesGoToNoSandboxByChance(t *testing.T) {
	u := lab.AsUser(t)
	background(t, u, "first")
	u.Sandbox("true").OK() // the latest, but it has ended
	u.Run("gate", "allow", "a.test").OK()
	u.Run("inspect", "first").OK().Shows("a.test")

	background(t, u, "second")
	background(t, u.In(u.Mkdir("~/other")), "elsewhere")
	oneError(t, u.Run("gate", "allow", "b.test").Fails().Says("second, first", "--all"))
	u.Run("inspect", "second").OK().Shows("second").Omits("b.test")
	u.Run("gate", "allow", "--all", "b.test").OK()
	u.Run("inspect", "first").OK().Shows("b.test")
	u.Run("inspect", "second").OK().Shows("b.test")
	u.Run("inspect", "elsewhere").OK().Shows("elsewhere").Omits("b.test")
}

func TestInternetThenRevoke(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", "--allow", "@internet,a.test")
		fetch := func(host string) lab.Result { return u.Run("exec", id, "curl", "-fsS", "http://"+host) }
		for _, host := range []string{"b.test", lab.OtherAddr} {
			fetch(host).OK().Prints(lab.Hello(host))
		}
		for _, host := range []string{"private.a.test", lab.PrivateAddr, "self.a.test", lab.HostAddr, "loopback.a.test"} {
			fetch(host).Fails()
		}
		u.Run("gate", "logs", id).OK().Shows("rule @internet", "private address", "address of the host", "loopback")
		u.Run("gate", "allow", id, "private.a.test").OK()
		fetch("private.a.test").OK()

		held := u.Start("exec", id, "python3", "-c", holdOpen, "b.test")
		held.Await("ping")
		oneError(t, u.Run("gate", "revoke", id, "b.test").Fails().Says("no allow rule"))
		oneError(t, u.Run("gate", "deny", id, "@internet").Fails().Says("gate revoke"))
		u.Run("gate", "revoke", id, "@internet").OK().Says("cut: 1").Omits("still lets")
		held.Wait().Shows("reset")
		lab.Seen()
		fetch("b.test").Fails()
		fetch(lab.OtherAddr).Fails()
		unseen(t, lab.Seen())
		fetch("a.test").OK()
		u.Sandbox("true", "--deny", "@internet").Exits(ownError).Says("cannot be denied")
	})
}

func TestAChangeThatFallsShortSaysSo(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u, "--allow", "a.test,a.test:443,b.test,b.test:22")
	oneError(t, u.Run("gate", "deny", id).Fails().Says("the rule is missing"))
	u.Run("gate", "revoke", id, "a.test").OK().Says("allow a.test:443 still lets")
	u.Run("gate", "revoke", id, "b.test:22").OK().Omits("still lets")
}
