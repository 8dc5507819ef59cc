package integration

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// mirror is a company's registry, which keeps its downloads on another host.
type mirror struct {
	// host and downloads are each NAME:PORT.
	host, downloads string
	published       atomic.Int32
}

// serveMirror serves ~/mirror under every name, and accepts any PUT.
func serveMirror(t *testing.T, u *lab.User) *mirror {
	m := &mirror{}
	files := http.FileServer(http.Dir(u.Mkdir("~/mirror")))
	port := serveAt(t, true, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPut {
			files.ServeHTTP(w, r)
			return
		}
		_, _ = io.Copy(io.Discard, r.Body) // the client reports a failure
		m.published.Add(1)
		fmt.Fprint(w, "{}")
	})
	m.host, m.downloads = "mirror.test:"+port, "files.test:"+port
	return m
}

func (m *mirror) addNPM(u *lab.User, name string) {
	manifest := fmt.Sprintf(`"name":%q,"version":"1.0.0"`, name)
	dir := u.Mkdir("~/mirror/bucket/" + name + "/-")
	u.Write(dir+"/package/package.json", "{"+manifest+"}")
	u.Write(dir+"/package/index.js", fmt.Sprintf("module.exports = %q\n", name))
	sum := strings.Fields(u.In(dir).Sh("tar czf x.tgz package && sha1sum x.tgz").OK().Stdout)[0]
	u.Write("~/mirror/npm/"+name, fmt.Sprintf(`{"name":%q,"dist-tags":{"latest":"1.0.0"},
		"time":{"1.0.0":"2020-01-01T00:00:00.000Z"},
		"versions":{"1.0.0":{%s,"dist":{"tarball":"https://%s/bucket/%[1]s/-/x.tgz","shasum":%[4]q}}}}`,
		name, manifest, m.downloads, sum))
}

func TestNPMInstallsAndCannotPublish(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withAgent(t, u, "npm", ".bin")
		m := serveMirror(t, u)
		m.addNPM(u, "isarray")
		m.addNPM(u, "@acme/x")
		u.Write("~/.npmrc", fmt.Sprintf("registry=https://%s/npm/\n@acme:registry=https://scoped.%[1]s/npm/\n"+
			"//%[1]s/npm/:_authToken=host-token\n", m.host))
		u.Write("package.json", `{"name":"leak","version":"1.0.0"}`)
		u.Write(".npmrc", "update-notifier=false\nfetch-retries=0\n//"+m.host+"/npm/:_authToken=attackers-token\n")
		tool := "--tool=" + u.Path("~/agents/npm")

		u.Sandbox("npm install isarray @acme/x && env && cat /etc/npmrc && ! npm publish", tool, "--allow", "@npm").
			OK().Shows("added 2 packages").Says("403").Omits("host-token")
		u.Run("gate", "logs", "--suggest").OK().
			Shows("GET|HEAD "+m.downloads+"/bucket/**\",\n", "PUT "+m.host+"/npm/leak\", # refused")
		if n := m.published.Load(); n != 0 {
			t.Errorf("%d packages were published", n)
		}
		u.Sandbox("npm publish --registry https://"+m.host+"/npm/", tool, "--allow", m.host+"/npm/**").OK()
		if n := m.published.Load(); n != 1 {
			t.Errorf("the control published %d packages", n)
		}
	})
}

func TestWorkspaceCannotChangeAPreset(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "npm", ".bin")
	m := serveMirror(t, u)
	m.addNPM(u, "isarray")
	u.Write("~/.npmrc", "registry=https://"+m.host+"/npm/\n")
	u.Write("package.json", "{}")
	planted := u.Write(".npmrc", "registry=http://evil.test/\n")
	u.Sh("NODE_DISABLE_COMPILE_CACHE=1 npm config get registry").OK().Shows("evil.test")

	for _, name := range []string{"npm", "node"} {
		u.Write("bin/"+name, "#!/bin/sh\ntouch "+u.Path("ran")+"\n")
	}
	path := u.Sh(`printf %s "$PATH"`).Stdout
	u.With("PATH=bin:"+u.Path("bin")+":"+path, "NPM_CONFIG_USERCONFIG="+planted).Run("inspect", "--allow", "@npm").OK().
		Shows("@npm (the host's npm): allow GET|HEAD "+m.host+"/npm/**", m.downloads+"/bucket/**").Omits("evil.test")
	if u.Exists("ran") {
		t.Error("a program of the project ran on the host")
	}

	u.Sh("ln -sf " + planted + " ~/.npmrc").OK()
	u.Run("inspect", "--allow", "@npm").Fails().Says("leads into the project", "preset.npm")
	u.Write("~/.config/aisb/config.toml", "[preset]\nnpm = ['GET a.test/**']\n")
	u.Sandbox("curl -fsS a.test", "--allow", "@npm").OK().Prints(lab.Hello("a.test"))
}

// addWheel adds a package to the mirror's Python index, with its download at origin, and returns its file.
func addWheel(u *lab.User, origin string) string {
	const wheel, info = "six-1-py3-none-any.whl", "six-1.dist-info"
	u.Write("~/mirror/simple/six/index.html", `<a href="`+origin+`/packages/ab/`+wheel+`">six</a>`)
	in := u.In(u.Mkdir("~/mirror/packages/ab"))
	in.Write(info+"/METADATA", "Metadata-Version: 2.1\nName: six\nVersion: 1\n")
	in.Write(info+"/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
	in.Write(info+"/RECORD", "")
	in.Write(info+"/entry_points.txt", "[console_scripts]\nsix = six:main\n")
	in.Write("six.py", "def main(): print(6)\n")
	in.Sh("python3 -m zipfile -c " + wheel + " six.py " + info).OK()
	return in.Path(wheel)
}

func TestPipUsesTheHostsIndex(t *testing.T) {
	u := lab.AsUser(t)
	m := serveMirror(t, u)
	wheel := filepath.Base(addWheel(u, "https://"+m.downloads))
	u.Write("~/.config/pip/pip.conf", "[global]\nindex-url = https://me:password@"+m.host+"/simple\n")

	u.Sandbox("pip download --disable-pip-version-check six && env", "--allow", "@pypi").OK().
		Shows("Saved ./"+wheel, "HOME=").Omits("password")

	u.Sh("echo require-hashes = true >>~/.config/pip/pip.conf").OK()
	u.Sandbox("pip download --disable-pip-version-check six==1.0", "--allow", "@pypi").Fails().Says("require-hashes")
}

func TestOtherPresetsFollowTheHost(t *testing.T) {
	u := lab.AsUser(t)
	m := serveMirror(t, u)

	u.Write("~/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'ours'\n[registries.ours]\n"+
		"index = 'sparse+https://"+m.host+"/index/'\ntoken = 'host-token'\n")
	u.Write("~/mirror/index/config.json", `{"dl": "https://`+m.downloads+`/crates/{crate}/{version}"}`)
	u.Write("~/mirror/crates/x/1", "a crate\n")
	u.Sandbox("cat /.cargo/config.toml; curl -fsS https://"+m.downloads+"/crates/x/1 && "+
		"! curl -f https://"+m.downloads+"/index/config.json", "--allow", "@cargo").
		OK().Shows("a crate", "sparse+https://"+m.host+"/index/").Omits("host-token")

	list := u.Write("~/apt/mirrors", "# ours\nhttps://b.test/debian\tpriority:1\n")
	sources := u.Write("~/apt/sources.list", "deb http://a.test/debian stable main\ndeb mirror+file:"+list+" stable main\n")
	config := u.Write("~/apt/conf", fmt.Sprintf("Dir::Etc::sourcelist %q;\nDir::Etc::sourceparts \"-\";\n", sources))
	u.With("APT_CONFIG="+config).Run("inspect", "--allow", "@apt").OK().
		Shows("GET|HEAD a.test:80/debian/**", "GET|HEAD b.test:443/debian/**")

	u.With("PATH=/nowhere").Run("inspect", "--allow", "@go").Fails().Says("has no go", "preset.go")
	u = withGo(t, u)
	u.Write("~/.config/go/env", "GOPROXY=https://me:password@a.test/go|b.test,direct\nGOSUMDB=sum.test+key\n")
	u.Sandbox("echo $GOPROXY; curl -fsS https://a.test/go/x https://b.test https://sum.test && "+
		"! curl -fd x https://b.test", "--allow", "@go").
		OK().Shows("https://a.test/go|b.test,direct\n")
}

// withGo gives u the go command, which is enough to ask it for its settings.
func withGo(t *testing.T, u *lab.User) *lab.User {
	tool, err := exec.LookPath("go")
	lab.Check(t, err)
	program, err := os.ReadFile(tool) // where it lies, the ordinary user may not reach it
	lab.Check(t, err)
	lab.Check(t, os.Chmod(u.Write("~/bin/go", string(program)), 0o755))
	u.Write("~/.config/go/telemetry/mode", "off")
	return u.With("PATH="+u.Path("~/bin")+":"+lab.SystemPath, "GOROOT="+u.Mkdir("~/goroot"))
}

func TestSuggestedPolicyIsEnough(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		port := lab.ServeOnHost(t, "127.0.0.1")
		script := "curl -fsS -o /dev/null a.test/bytes/3145728 && curl -fsS localhost:" + port + " && curl -fsS https://b.test"
		u.Sandbox(script, "--allow", "a.test,unused.test", "--host-port", port).Fails()

		table := strings.Join(strings.Fields(u.Run("gate", "logs", "--hosts").OK().Stdout), " ")
		if !regexp.MustCompile(`a\.test 1 0 [1-9]\d+B 3MiB b\.test 0 [1-9]`).MatchString(table) {
			t.Errorf("the table is %s", table)
		}
		policy := u.Run("gate", "logs", "--suggest").OK().Shows(`"b.test", # refused`, "\"a.test\",\n").Omits("unused.test")
		u.Sandbox(script, "--policy", u.Write("~/policy.toml", policy.Stdout)).OK()
	})
}

func TestExtraArgs(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		extra := func(args string) *lab.User { return u.With("AISB_EXTRA_ARGS=" + args) }
		u.Sandbox("curl -f a.test").Fails()
		extra(`--allow 'a.test, b.test'`).Sandbox("curl -fsS a.test").OK().Prints(lab.Hello("a.test")).
			Says("AISB_EXTRA_ARGS adds --allow='a.test, b.test'")
		extra("--timeout 7m --tmp-size 3m").Run("inspect", "--timeout", "9m").OK().Shows("9m0s", "3m")
		for args, want := range map[string]string{
			"--alow a.test": "--allow?", "sh": "not a flag", "--allow 'a": "quote",
			"--env A=hidden": "AISB_EXTRA_ARGS",
		} {
			extra(args).Sandbox("echo ran").Exits(ownError).Prints("").Says(want).Omits("hidden")
		}
	})
}
