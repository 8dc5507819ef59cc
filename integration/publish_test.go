package integration

import (
	"net"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// devServers answers on 127.0.0.1:3000, 127.0.0.1:3001 and [::1]:3002.
const devServers = `import http.server as h, socket, threading
class Six(h.HTTPServer): address_family = socket.AF_INET6
for kind, at in (h.HTTPServer, ("127.0.0.1", 3000)), (h.HTTPServer, ("127.0.0.1", 3001)), (Six, ("::1", 3002)):
    threading.Thread(target=kind(at, h.SimpleHTTPRequestHandler).serve_forever).start()
print("serving", flush=True)`

func TestDevServer(t *testing.T) {
	fromOutside := func(port string) error {
		return lab.InServers(func() error {
			conn, err := net.Dial("tcp", lab.HostAddr+":"+port)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("page", "from inside\n")
		background(t, u, "box", "--publish", "3000", "--publish", "0.0.0.0:8080:3002")
		u.Sh("curl -sS http://127.0.0.1:3000/page").Fails()
		u.Run("gate", "logs").OK().Shows("no server answers inside")
		u.Start("exec", "box", "python3", "-c", devServers).Await("serving")

		u.Sh("curl -fsS http://127.0.0.1:3000/page http://127.0.0.1:8080/page").OK().
			Prints("from inside\nfrom inside\n")
		u.Run("exec", "box", "curl", "-fsS", "http://127.0.0.1:3001/page").OK()
		u.Sh("curl -sS http://127.0.0.1:3001/page").Exits(7)
		if loopback, open := fromOutside("3000"), fromOutside("8080"); loopback == nil || open != nil {
			t.Errorf("from another machine, port 3000 gives %v and port 8080 gives %v", loopback, open)
		}
		u.Run("inspect", "box").OK().Shows("127.0.0.1:3000:3000", "whoever can reach 0.0.0.0:8080")
		checkConfined(t, "box")

		oneError(t, u.Sandbox("echo ran", "--publish", "3000").Exits(ownError).
			Says("address already in use", "--publish HOSTPORT:3000"))
		oneError(t, u.Sandbox("echo ran", "--publish", "4000", "--host-port", "4000").Exits(ownError).Says("lead back"))
		oneError(t, u.Sandbox("echo ran", "--publish", "4000", "--net", "none").Exits(ownError).Says("needs the gate"))
	})
}

func TestPublishPicksAPort(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("page", "served\n")
		for _, id := range []string{"one", "two"} {
			started := u.Run("sandbox", "-d", "--name", id, "--publish", "0:8000", "python3", "-m", "http.server").OK()
			t.Cleanup(func() { u.Run("delete", "--force", id).OK() })
			var shown struct{ Publish []struct{ Host string } }
			u.Run("inspect", "--json", id).OK().Decode(&shown)
			address := shown.Publish[0].Host
			started.Says("port 8000 is published on " + address)
			lab.Eventually(t, "the server", func() bool {
				return strings.Contains(u.Sh("curl -s "+address+"/page").Stdout, "served")
			})
		}
	})
}

func TestAPublishedPortWithNoServerIsNamed(t *testing.T) {
	u := lab.AsUser(t)
	p := u.Start(lab.SandboxArgs("echo ready; until [ -e done ]; do sleep 0.05; done", "--publish", "4008")...)
	p.Await("ready")
	u.Sh("curl -s localhost:4008; touch done").OK()
	p.Wait().OK().Says("port 4008 is published, but no server answers inside")
}
