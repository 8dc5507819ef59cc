package engines

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const madeUpToken = "made-up-token-0123456789"

// offerSecret gives the host a profile, ci, whose secret is for a server that
// says whether it got the real value. It returns a script that asks that server
// at an allowed path, and then at another.
func offerSecret(t *testing.T) (script string) {
	var listener net.Listener
	lab.Check(t, lab.InServers(func() (err error) {
		listener, err = net.Listen("tcp", lab.WebAddr+":0")
		return err
	}))
	t.Cleanup(func() { listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // until it is closed
			fmt.Fprintln(w, r.URL.Path, "real:", r.Header.Get("X-Key") == madeUpToken)
		}))
	}()
	host := fmt.Sprint("a.test:", listener.Addr().(*net.TCPAddr).Port)
	setPolicy(t, fmt.Sprintf("[profile.ci]\nselectable = true\nallow = ['%s/acme/**']\nsecret = ['TOKEN=http://%[1]s']",
		host))
	ask := fetch + `--header "X-Key: $TOKEN" ` + host
	return "env; " + ask + "/acme/x; " + ask + "/other/x"
}

// keepSecret stores the value for the runtime that uid runs.
func keepSecret(t *testing.T, uid int) {
	const dir = "/etc/aisb/secrets"
	lab.Check(t, os.MkdirAll(dir, 0o755))
	t.Cleanup(func() { lab.Check(t, os.RemoveAll(dir)) })
	lab.Check(t, os.WriteFile(dir+"/TOKEN", []byte(madeUpToken+"\n"), 0o600))
	lab.Check(t, os.Chown(dir+"/TOKEN", uid, uid))
}

func checkSecret(r lab.Result) {
	r.Fails().Shows("TOKEN=aisb-stand-in-", "/acme/x real: true").Says("403").Omits(madeUpToken, "/other/x real")
}

func testSecret(t *testing.T, c cli) {
	script := offerSecret(t)
	keepSecret(t, c.UID)
	checkSecret(c.run(aisb+"--annotation aisb.profile=ci", script))
	id := c.serve(aisb + "--annotation aisb.profile=ci")
	checkSecret(c.do("exec %s sh -c '%s'", id, script))
}

func testPodSecret(t *testing.T, k cluster) {
	script := offerSecret(t)
	keepSecret(t, 0)
	k.create(pod{name: "ci", annotations: "aisb.profile: ci"})
	k.ready("ci")
	checkSecret(k.exec("ci", script))

	id := k.Sh(`kubectl get pod ci -o jsonpath='{.status.containerStatuses[0].containerID}' | cut -d/ -f3`).OK().
		Stdout[:12]
	k.exec("ci", fetch+"b.test").Fails()
	k.Run("gate", "allow", id, "b.test").OK()
	k.exec("ci", fetch+"b.test").OK().Prints(lab.Hello("b.test"))
}

// What needs the host's loopback cannot work from an engine's network.
func testHostOnlyKeys(t *testing.T, c cli) {
	for _, key := range []string{"publish", "host-port"} {
		setPolicy(t, key+" = [8080]")
		c.run(aisb, "echo ran").NeverStarts().Says(key)
	}
}
