//go:build slow

package engines

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestSlowServersWithFakeroot installs and runs programs that start as root, with no escape hatch.
func TestSlowServersWithFakeroot(t *testing.T) {
	onOwnHost(t, func() {
		cache, err := os.UserCacheDir()
		lab.Check(t, err)
		debian := cache + "/aisb-dev/debian"
		if _, err := os.Stat(debian + ".done"); err != nil {
			t.Fatal("there is no Debian root\nhint: run hack/debian-deps")
		}
		c := startPodman(t, "debian", false)
		mirror := lab.Listen(t, lab.WebAddr+":0")
		go func() { _ = http.Serve(mirror, http.FileServer(http.Dir(debian+"/mirror"))) }() // until it is closed
		host := fmt.Sprint("mirror.test:", mirror.Addr().(*net.TCPAddr).Port)

		c.do("import -q %s/root.tar localhost/debian", debian).OK()
		c.Sh("echo containers:200000:200000 | tee /etc/subuid >/etc/subgid").OK()
		c.Write("job/run", `#!/bin/sh -e
			export DEBIAN_FRONTEND=noninteractive
			echo 'deb [trusted=yes] http://`+host+` ./' >/etc/apt/sources.list
			apt-get -q --error-on=any update
			apt-get -qy install postgresql nginx redis-server
			for server in postgresql nginx redis-server; do service $server start; done
			ps -eo user=,comm= | tr -s ' '
			su postgres -c "psql -Atc 'select 6*7'"
			redis-cli ping
			/usr/lib/apt/apt-helper -qq download-file http://localhost/ /tmp/page && cat /tmp/page`)
		run := func(flags string) lab.Result {
			return lab.Start(t, c.Command("sh", "-c", "podman run --rm --userns=auto:size=65536 "+aisb+flags+
				" --annotation aisb.allow="+host+" -v "+c.Path("job")+":/job:ro localhost/debian /job/run")).
				Within(10 * lab.Patience).Wait()
		}
		run("").Fails().Says("Operation not permitted")
		run("--annotation aisb.fakeroot=true").OK().
			Shows("postgres postgres", "www-data nginx", "redis redis-server", "42\nPONG\n", "Welcome to nginx")
	})
}

func TestSlowFakerootUnderDocker(t *testing.T) {
	onOwnHost(t, func() {
		root := prepareHost(t)
		root.Sh("echo " + lab.UserName + ":200000:65536 | tee /etc/subuid >/etc/subgid").OK()
		c := startDocker(t, root, `"userns-remap": "`+lab.UserName+`"`)
		const script = "touch /f && chown 7:7 /f && httpd -p 80 -u 7 && stat -c %u /f"
		c.run(aisb, script).Fails().Says("not permitted")

		setPolicy(t, allowA+"\nfakeroot = true")
		c.run(aisb, script+"; "+fetch+"a.test; "+fetch+"b.test").Exits(1).Prints("7\n" + lab.Hello("a.test"))
		unheard(t, "b.test")
		c.run(aisb+"--userns=host", "echo ran").NeverStarts().Says("needs a user namespace", "userns-remap")
	})
}
