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

// offerSecret gives the host a profile, ci, whose secret is for [serveTokenCheck], and returns its script.
func offerSecret(t *testing.T, moreKeys string) string {
	script, host := serveTokenCheck(t)
	setPolicy(t, fmt.Sprintf(`[profile.ci]
		selectable = true
		%s
		allow = ['%s/acme/**']
		secret = ['TOKEN=http://%[2]s']`, moreKeys, host))
	return script
}

// serveTokenCheck starts a server that says whether it got the real value. It
// returns a script that asks that server at /acme/x, and then at another path.
func serveTokenCheck(t *testing.T) (script, host string) {
	listener := lab.Listen(t, lab.WebAddr+":0")
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { // until it is closed
			fmt.Fprintln(w, r.URL.Path, "real:", r.Header.Get("X-Key") == madeUpToken)
		}))
	}()
	host = fmt.Sprint("a.test:", listener.Addr().(*net.TCPAddr).Port)
	ask := fetch + `--header "X-Key: $TOKEN" ` + host
	return "env; " + ask + "/acme/x; " + ask + "/other/x", host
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
	script := offerSecret(t, "")
	keepSecret(t, c.UID)
	checkSecret(c.run(aisb+"--annotation aisb.profile=ci", script))
	id := c.serve(aisb + "--annotation aisb.profile=ci")
	checkSecret(c.do("exec %s sh -c '%s'", id, script))

	// An annotation names the container's own variable, and never the host's secret of that name.
	script, host := serveTokenCheck(t)
	own := fmt.Sprintf("%s--annotation 'aisb.allow=%[2]s/acme/**' --annotation aisb.secret=TOKEN=http://%[2]s ", aisb, host)
	c.run(own, script).NeverStarts().Says("no variable of this container's")
	checkSecret(c.do("exec %s sh -c 'cat /proc/1/environ; %s'", c.serve(own+"-e TOKEN="+madeUpToken), script))
}

func testPodSecret(t *testing.T, k cluster) {
	script := offerSecret(t, `namespaces = ["default"]`)
	keepSecret(t, 0)
	k.create(pod{name: "ci", annotations: "aisb.profile: ci"})
	k.ready("ci")
	checkSecret(k.exec("ci", script))

	k.exec("ci", fetch+"b.test").Fails()
	k.Run("gate", "allow", k.containerID("ci"), "b.test").OK()
	k.exec("ci", fetch+"b.test").OK().Prints(lab.Hello("b.test"))
}

// What needs the host's loopback cannot work from an engine's network.
func testHostOnlyKeys(t *testing.T, c cli) {
	for _, key := range []string{"publish", "host-port"} {
		setPolicy(t, key+" = [8080]")
		c.run(aisb, "echo ran").NeverStarts().Says(key)
	}
}
