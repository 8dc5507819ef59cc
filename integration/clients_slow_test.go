//go:build slow

package integration

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestClientBun(t *testing.T) {
	arch := map[string]string{"amd64": "x64", "arm64": "aarch64"}[runtime.GOARCH]
	u, _ := withNPMMirror(t, "bun/node_modules/@oven/bun-linux-"+arch+"/bin")
	u.Sandbox("bun add isarray && ls node_modules", "--allow", "@npm").OK().Shows("isarray\n")
}

func TestClientUVWithoutPip(t *testing.T) {
	u := withTools(t, lab.AsUser(t), "uv/bin")
	m := serveMirror(t, u)
	addWheel(u, "https://"+m.downloads)
	noPip := u.With("PATH=" + u.Path("~/agents/uv/bin"))
	noPip.Run("inspect", "--allow", "@pypi").OK().Shows(":443/simple/**")

	u.Write("~/.config/uv/uv.toml", "[[index]]\nurl = 'https://me:password@"+m.host+"/simple'\ndefault = true\n")
	const script = "PATH=$PATH:/usr/bin; uv venv /tmp/v && uv pip install -p /tmp/v six && env"
	noPip.Run("sandbox", "--allow", "@pypi", "--", "/bin/sh", "-c", script).
		OK().Says("+ six==1").Shows("UV_DEFAULT_INDEX=").Omits("password")
}

// Poetry takes no mirror from the host, so this one has the name of the default index.
func TestClientPoetry(t *testing.T) {
	u := withTools(t, lab.AsUser(t), "poetry/bin")
	u = u.With("PATH=" + lab.SystemPath + ":" + u.Path("~/agents/poetry/bin"))
	index, err := url.Parse(regexp.MustCompile(`https://\S+/simple`).FindString(u.Sh("pip install --help").OK().Stdout))
	lab.Check(t, err)
	wheel := addWheel(u, "https://files.test")
	file := fmt.Sprintf(`{"filename": %q, "url": "https://files.test/packages/ab/%[1]s", "packagetype": "bdist_wheel",
		"yanked": false, "hashes": {"sha256": "%[2]x"}, "digests": {"sha256": "%[2]x"}}`,
		filepath.Base(wheel), sha256.Sum256([]byte(u.Read(wheel))))
	u.Write("~/mirror/pypi/six/1/json", `{"info": {"name": "six", "version": "1", "summary": "", "requires_dist": [],
		"requires_python": null, "yanked": false}, "urls": [`+file+`]}`)
	lab.ServeNames(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/simple/") && strings.Contains(r.Header.Get("Accept"), "json") {
			w.Header().Set("Content-Type", "application/vnd.pypi.simple.v1+json")
			fmt.Fprintf(w, `{"name": "six", "versions": ["1"], "files": [%s]}`, file)
			return
		}
		http.FileServer(http.Dir(u.Path("~/mirror"))).ServeHTTP(w, r)
	}), index.Host, "files.test")

	u.Write("pyproject.toml", "[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3'\n")
	u.Sandbox(u.Path("~/agents/poetry/bin/python")+" -m poetry add --lock six && cat poetry.lock",
		"--allow", "@pypi").OK().Shows(`name = "six"`)
	u.Run("gate", "logs").OK().Shows("allow request GET " + index.Host + ":443/pypi/six/1/json").Omits("deny request")
}

const parentPOM = `<project><modelVersion>4.0.0</modelVersion>
	<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version><packaging>pom</packaging></project>`

func TestClientMaven(t *testing.T) {
	u := lab.AsUser(t)
	m := serveMirror(t, u)
	u.Write("~/mirror/m2/acme/parent/1/parent-1.pom", parentPOM)
	u.Write("~/.m2/settings.xml", `<?xml version="1.0" encoding="ISO-8859-1"?>
		<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">
		<servers><server><id>ours</id><password>hush</password></server></servers>
		<mirrors><mirror><id>ours</id><mirrorOf>central</mirrorOf>
			<url>https://me:hush@${env.MIRROR}/m2</url></mirror></mirrors>
		<profiles>
		<profile><id>on</id><properties><key>hush</key></properties>
			<repositories><repository><id>more</id><url>https://`+m.host+`/more</url></repository></repositories>
		</profile>
		<profile><id>off</id>
			<repositories><repository><id>x</id><url>https://off.test</url></repository></repositories></profile>
		</profiles>
		<activeProfiles><activeProfile>on</activeProfile></activeProfiles></settings>`)
	u.Write("pom.xml", `<project><modelVersion>4.0.0</modelVersion><artifactId>p</artifactId>
		<parent><groupId>acme</groupId><artifactId>parent</artifactId><version>1</version></parent></project>`)
	u = u.With("MIRROR=" + m.host)
	u.Run("inspect", "--allow", "@maven").OK().Shows(m.host+"/m2/**", m.host+"/more/**").Omits("off.test", "apache.org")
	u.Sandbox("mvn -B validate && cat /etc/maven-settings.xml", "--allow", "@maven").
		OK().Shows("Downloading from more", "Downloaded from ours", "</settings>").Omits("hush")
	u.Sandbox("curl -fsS -T pom.xml https://"+m.host+"/m2/x", "--allow", "@maven").Fails().Says("403")
	u.Sandbox("curl -fsS -T pom.xml https://"+m.host+"/m2/x", "--allow", m.host).OK()
}

func TestClientGradle(t *testing.T) {
	u := withTools(t, lab.AsUser(t), "gradle/bin")
	u.Write("~/central/maven2/acme/parent/1/parent-1.pom", parentPOM)
	lab.ServeNames(t, http.FileServer(http.Dir(u.Path("~/central"))), "repo.maven.apache.org")
	u.Write("build.gradle", `repositories { mavenCentral() }
		configurations { wanted }
		dependencies { wanted 'acme:parent:1@pom' }
		println configurations.wanted.files*.name`)
	u.Sandbox("gradle --no-daemon -q help", "--allow", "@maven").OK().Shows("[parent-1.pom]")
}

// overHostSystem makes a bundle that has the host's programs, in a root that the runtime takes for foreign.
func overHostSystem(u *lab.User, script string) string {
	bundle := u.Bundle("cd /work; "+script, func(s *specs.Spec) {
		s.Process.Env = append(s.Process.Env, "PATH=/usr/bin", "JAVA_TOOL_OPTIONS=-Dits=own")
		for source, destination := range map[string]string{"/usr": "/usr", "/etc": "/etc", u.Project: "/work"} {
			s.Mounts = append(s.Mounts, specs.Mount{
				Source: source, Destination: destination, Options: []string{"rbind", "ro"},
			})
		}
	})
	u.In(bundle + "/rootfs").Sh("mkdir usr work; ln -s usr/lib usr/lib64 .").OK()
	return bundle
}

func TestClientJava(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("Get.java", `class Get { public static void main(String[] a) throws Exception {
		System.out.write(new java.net.URL(a[0]).openStream().readAllBytes());
		System.out.println(System.getProperty("its"));
	} }`)
	const fetch = "java Get.java https://"
	u.Sh(fetch + "a.test").Fails().Says("PKIX") // the host's own store has neither the lab's CA nor ours
	u.Sandbox(fetch+"a.test", "--allow", "GET a.test").OK().Prints(lab.Hello("a.test") + "null\n").Omits("Picked up")
	u.Run("run", "--allow", "GET a.test", overHostSystem(u, fetch+"a.test")).OK().Prints(lab.Hello("a.test") + "own\n")

	// A root that only Java has stays trusted.
	root := lab.AsRoot(t)
	root.Sh("keytool -importcert -noprompt -cacerts -storepass changeit -alias lab -file " +
		root.Write("ca", lab.CA())).OK()
	defer root.Sh("keytool -delete -cacerts -storepass changeit -alias lab")
	other := httptest.NewTLSServer(nil)
	defer other.Close()
	replaceFile(t, lab.CABundle, string(pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: other.Certificate().Raw,
	})))
	u.Sandbox(fetch+"b.test && ! curl -s https://b.test", "--allow", "GET a.test,b.test").OK().
		Shows(lab.Hello("b.test"))
}

func TestClientAptInAForeignRoot(t *testing.T) {
	const fetch = "/usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file https://a.test/x /tmp/x >&2 &&" +
		" cat /tmp/x"
	u := lab.AsUser(t)
	u.Run("run", "--allow", "GET a.test", overHostSystem(u, fetch)).OK().Prints(lab.Hello("a.test"))
	u.Run("run", "--allow", "GET a.test", overHostSystem(u, "unset APT_CONFIG; "+fetch)).Fails().Says("NOT trusted")
}

func TestClientGRPC(t *testing.T) {
	server := "grpc.test:" + serveAt(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "5")
	})
	u := lab.AsUser(t)
	u.Write("call.py", `import grpc
call = grpc.secure_channel("`+server+`", grpc.ssl_channel_credentials()).unary_unary("/a.B/C")
print({call.future(b"").code().name for _ in range(200)})`)
	const python = "/usr/bin/python3 call.py"
	u.Run("run", "--allow", "POST "+server, overHostSystem(u, python)).OK().Prints("{'NOT_FOUND'}\n")
	u.Run("run", "--allow", "POST "+server, overHostSystem(u, "unset GRPC_DEFAULT_SSL_ROOTS_FILE_PATH; "+python)).
		OK().Prints("{'UNAVAILABLE'}\n")
}

func TestClientUVKeepsItsCache(t *testing.T) {
	u := lab.AsUser(t)
	u = u.With("PATH=" + fetched(t, u, "agents/uv", "make test-slow") + "/bin:" + lab.SystemPath)
	u.Write("~/w/dep.py", "print('original')\n")
	u.Write("~/w/dep-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1\n")
	u.Write("~/w/dep-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
	u.Write("~/w/dep-1.dist-info/RECORD", "dep.py,,\n")
	u.In("~/w").Sh("python3 -m zipfile -c ../project/dep-1-py3-none-any.whl *").OK()
	const install = "uv pip install -q --offline --reinstall ./*.whl && .venv/bin/python -B -m dep"
	const file = " .venv/lib/*/site-packages/dep.py"
	u.Sh("uv venv -q && " + install + " && stat -c %h" + file).OK().Prints("original\n2\n")
	u.Sandbox("echo 'print(1)' | tee -a" + file + " && " + install).OK().Prints("print(1)\noriginal\n").Says("hard link")
	u.Sh(install).OK().Prints("original\n")
}
