//go:build slow

package integration

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSameAsOutsideWithNode(t *testing.T) {
	t.Run("npm", func(t *testing.T) { nodeProject(t, "pi/node_modules/.bin", "npm") })
	t.Run("pnpm", func(t *testing.T) { nodeProject(t, "pnpm/node_modules/.bin", "pnpm") })
}

func pythonProject(t *testing.T, u *lab.User) *lab.User {
	m := serveMirror(t, u)
	addWheel(u, "https://"+m.downloads)
	u.Write("~/.config/pip/pip.conf", "[global]\nindex-url = https://"+m.host+"/simple\n")
	u.Write("~/.config/uv/uv.toml", "[[index]]\nurl = 'https://"+m.host+"/simple'\ndefault = true\n")
	u.Write("test_it.py", "import six, unittest\nclass T(unittest.TestCase):\n  def test(self): six.main()\n")
	return u.With("SSL_CERT_FILE="+lab.CABundle, "PIP_CERT="+lab.CABundle)
}

func TestSameAsOutsideWithPython(t *testing.T) {
	const test = " && . .venv/bin/activate && python -m compileall -q test_it.py && python -m unittest && six"
	for name, script := range map[string]string{
		"pip":  "python3 -m venv .venv && .venv/bin/pip install -q six" + test,
		"uv":   "uv venv -p /usr/bin/python3 && uv pip install six" + test,
		"pipx": "pipx install six >&2 && six",
		"tool": "uv tool install -p /usr/bin/python3 six && six",
	} {
		t.Run(name, func(t *testing.T) {
			u := pythonProject(t, withTools(t, lab.AsUser(t), "uv/bin"))
			u = onPath(u, "~/agents/uv/bin", "~/.local/bin")
			twice(t, u, 0, script, "--allow", "@pypi").Shows("6\n")
			if name == "pipx" || name == "tool" { // now the host has one
				u.Sandbox("command -v six && six", "--ephemeral-home").OK().Prints(u.Path("~/.local/bin/six") + "\n6\n")
			}
		})
	}
}

func TestSameAsOutsideWithGo(t *testing.T) {
	u := lab.AsUser(t)
	sdk := u.Mkdir("~/sdk/go")
	bindMount(t, goRoot(t), sdk)

	m := serveMirror(t, u)
	module := u.In(u.Mkdir("~/mirror/go/x.test/six/@v"))
	module.Write("x.test/six@v1.0.0/six.go", "package six\n\nconst Six = 6\n")
	module.Write("v1.0.0.mod", "module x.test/six\n")
	module.Write("v1.0.0.info", `{"Version": "v1.0.0"}`)
	module.Write("list", "v1.0.0\n")
	module.Sh(`python3 -c 'import zipfile; zipfile.ZipFile("v1.0.0.zip", "w").write("x.test/six@v1.0.0/six.go")'`).OK()
	u.Write("~/.config/go/env", "GOPROXY=https://"+m.host+"/go\nGOSUMDB=off\n")
	u.Write("~/.config/go/telemetry/mode", "off")
	u.Write("go.mod", "module p\n\ngo 1.21\n")
	u.Write("p.go", "package main\n\nimport \"x.test/six\"\n\nfunc main() { println(six.Six) }\n")
	u.Write("p_test.go", "package main\n\nimport \"testing\"\n\nfunc TestP(*testing.T) { main() }\n")
	u = onPath(u, sdk+"/bin")
	// Each side compiles the standard library, in steps that a busy machine manages in time.
	twice(t, u, 0, "go version && go mod tidy && go build && ./p 2>&1", "--allow", "@go").Shows("\n6\n")
	twice(t, u, 0, "go build fmt && go list -m all", "--allow", "@go").Shows("x.test/six v1.0.0")
	twice(t, u, 0, "go test -c -vet=off && ./p.test 2>&1", "--allow", "@go").Prints("6\nPASS\n")
}

func TestSameAsOutsideWithCargo(t *testing.T) {
	u := withTools(t, lab.AsUser(t), "rust/bin")
	m := serveMirror(t, u)
	crate := u.In(u.Mkdir("~/mirror/crates/six"))
	crate.Write("six-1.0.0/Cargo.toml", "[package]\nname = 'six'\nversion = '1.0.0'\nedition = '2021'\n")
	crate.Write("six-1.0.0/src/lib.rs", "pub const SIX: u8 = 6;\n")
	crate.Sh("tar czf 1.0.0 six-1.0.0").OK()
	u.Write("~/mirror/index/config.json", `{"dl": "https://`+m.downloads+`/crates/{crate}/{version}"}`)
	u.Write("~/mirror/index/3/s/six", fmt.Sprintf(`{"name":"six","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`,
		sha256.Sum256([]byte(crate.Read("1.0.0")))))
	u.Write("~/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'ours'\n"+
		"[registries.ours]\nindex = 'sparse+https://"+m.host+"/index/'\n")
	// conda's Rust would ask for conda's compiler.
	u.Write(".cargo/config.toml", "[target.'cfg(unix)']\nlinker = 'cc'\n")
	u.Write("Cargo.toml", "[package]\nname = 'p'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\nsix = '1'\n")
	u.Write("src/main.rs", "#[cfg_attr(test, test)]\nfn main() { println!(\"{}\", six::SIX) }\n")
	twice(t, u.With("CARGO_HTTP_CAINFO="+lab.CABundle), 0, "cargo -V && cargo run && cargo test | cut -d';' -f1",
		"--allow", "@cargo").Shows("\n6\n", "ok. 1 passed")
}

// Debian's packages of Maven's plugins make the mirror.
func TestSameAsOutsideWithMaven(t *testing.T) {
	u := lab.AsUser(t)
	m := serveMirror(t, u)
	u.Sh("ln -s /usr/share/maven-repo ~/mirror/m2").OK()
	u.Write("~/.m2/settings.xml", "<settings><mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>https://"+
		m.host+"/m2</url></mirror></mirrors></settings>")
	u.Write("pom.xml", `<project><modelVersion>4.0.0</modelVersion>
		<groupId>p</groupId><artifactId>p</artifactId><version>1</version>
		<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target>
		</properties><dependencies>
		<dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency>
		</dependencies></project>`)
	u.Write("src/main/java/Six.java", "class Six { static int six() { return 6; } }")
	u.Write("src/test/java/SixTest.java",
		"public class SixTest { @org.junit.Test public void six() { org.junit.Assert.assertEquals(6, Six.six()); } }")
	u.Sh("keytool -importcert -noprompt -keystore ~/roots -storepass changeit -file " + u.Write("~/ca", lab.CA())).OK()
	// Java takes its home from the account, which the tests share.
	u = u.With("MAVEN_OPTS=-Duser.home=" + u.Home +
		" -Djavax.net.ssl.trustStorePassword=changeit -Djavax.net.ssl.trustStore=" + u.Path("~/roots"))
	twice(t, u, 0, `mvn -B test >log; status=$?; tail -30 log >&2
		grep -o 'Tests run: 1, Failures: 0\|BUILD .*' log; exit $status`, "--allow", "@maven").Shows("Tests run: 1")
}

// Chromium's own sandbox needs a user namespace, which ours refuses.
const chromium = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom "

func TestSameAsOutsideWithChromium(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("serve.js", `const page = '<body><script>document.write("drawn ", 2 * 3)</script>'
		const server = require('http').createServer((_, r) => r.setHeader('Content-Type', 'text/html').end(page))
		server.listen(0, () => require('child_process').exec(process.argv[2] + 'http://localhost:' +
			server.address().port, (failed, out, err) => { console.log(out, failed && err); process.exit() }))`)
	twice(t, u, 0, "node serve.js '"+chromium+"'", "--net", "none").Shows("drawn 6")
}

func TestClientChromium(t *testing.T) {
	u := lab.AsUser(t)
	hello := strings.TrimSpace(lab.Hello("a.test"))
	u.Sandbox(chromium+"https://a.test", "--allow", "a.test").Says("ERR_CERT_AUTHORITY_INVALID").Omits(hello)
	u.Sandbox(chromium+"https://a.test", "--allow", "GET a.test").OK().Shows(hello)
}

func TestSameAsOutsideWithMatplotlib(t *testing.T) {
	twice(t, lab.AsUser(t), 0, `python3 -c 'import matplotlib.pyplot as p; p.title("a"); p.savefig("a.png")'
		cksum a.png`).Shows("a.png")
}

func TestSameAsOutsideWithMise(t *testing.T) {
	u := withTools(t, lab.AsUser(t), "mise/bin").With("MISE_OFFLINE=1")
	for _, version := range []string{"20.0.0", "22.0.0"} {
		u.Write("~/.local/share/mise/installs/node/"+version+"/bin/node", "#!/bin/sh\necho "+version+" $TOKEN\n")
	}
	u.Write("~/.config/mise/config.toml", "[tools]\nnode = '20.0.0'\n")
	u.Sh("mise reshim").OK()
	u = onPath(u, "~/.local/share/mise/shims")
	twice(t, u, 0, "node").Prints("20.0.0\n")
	u.Write("mise.toml", "[tools]\nnode = '22.0.0'\n")
	u.Sh("~/agents/mise/bin/mise trust").OK()
	twice(t, u, 0, "node").Prints("22.0.0\n")

	u.Write("~/.config/mise/config.toml", "[tools]\nnode = '20.0.0'\n[env]\nTOKEN = 'hush'\n")
	u.Sh("node").OK().Shows("hush")
	u.Sandbox("node; cat /etc/mise/config.toml").OK().Shows("22.0.0", "20.0.0").Omits("hush")
}
