package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// These tests run package managers other than those that the presets ask.

// withNPMMirror gives u a client, and an ~/.npmrc with a mirror and another for a scope.
func withNPMMirror(t *testing.T, client string) (*lab.User, *mirror) {
	u := withTools(t, lab.AsUser(t), client, "npm/node_modules/.bin")
	m := serveMirror(t, u)
	m.addNPM(u, "isarray")
	m.addNPM(u, "@acme/x")
	u.Sh("mkdir ~/mirror/scoped; mv ~/mirror/npm/@acme ~/mirror/scoped").OK()
	u.Write("~/.npmrc", fmt.Sprintf("registry=https://%s/npm/\n@acme:registry=https://%[1]s/scoped/\n", m.host))
	u.Write("package.json", `{"name":"p","version":"1.0.0"}`)
	u = u.With("NODE_EXTRA_CA_CERTS="+u.Write("~/ca.pem", lab.CA()), "NODE_DISABLE_COMPILE_CACHE=1")
	return u, m
}

func TestNPMKeepsTheUsersPrecautions(t *testing.T) {
	u, _ := withNPMMirror(t, "pnpm/node_modules/.bin")
	u.Write("package.json", `{"name":"p","version":"1.0.0","scripts":{"postinstall":"echo ran >&2"}}`)
	u.Sandbox("npm install", "--allow", "@npm").OK().Says("ran\n")
	u.Sh("echo ignore-scripts=true >>~/.npmrc").OK()
	u.Sandbox("npm install", "--allow", "@npm").OK().Omits("ran\n")
	u.Write(".npmrc", "ignore-scripts=false\n")
	u.Sandbox("npm install", "--allow", "@npm").OK().Says("ran\n")
}

func TestYarn(t *testing.T) {
	t.Run("1", func(t *testing.T) {
		u, _ := withNPMMirror(t, "yarn1/node_modules/.bin")
		u.Sandbox("yarn add isarray && ls node_modules", "--allow", "@npm").OK().Shows("\nisarray\n")

		// Yarn's own registry is admitted unless npm has a mirror.
		u.Write("~/.yarnrc", "registry \"https://alias.test\"\n")
		u.Run("inspect", "--allow", "@npm").OK().Shows("mirror.test").Omits("alias.test")
		u.Write("~/.npmrc", "")
		u.Run("inspect", "--allow", "@npm").OK().Shows("GET|HEAD alias.test:443/**")
	})
	t.Run("4", func(t *testing.T) {
		u, m := withNPMMirror(t, "yarn4/node_modules/.bin")
		u.Write("~/.yarnrc.yml", "npmRegistryServer: https://yarn."+m.host+"/npm\nnpmAuthToken: host-token\n")
		u.Sandbox("yarn add isarray @acme/x && cat yarn.lock /.yarnrc.yml", "--allow", "@npm").
			OK().Shows("isarray@npm:1.0.0", "@acme/x@npm:1.0.0").Omits("host-token")
		u.Run("gate", "logs").OK().Shows("allow request GET yarn." + m.host + "/npm/isarray")
	})
}

func TestPNPMAfterAnInstallOnTheHost(t *testing.T) {
	u, m := withNPMMirror(t, "pnpm/node_modules/.bin")
	for _, name := range []string{"first", "last"} {
		m.addNPM(u, name)
	}
	u.Sh("pnpm add first").OK()
	store := strings.TrimSpace(u.Sh("pnpm store path").OK().Stdout)
	u.Write(store+"/mark", "the host's")

	u.Sandbox("pnpm add isarray @acme/x && ls "+store+" && ls -A .", "--allow", "@npm").
		OK().Shows("files\n", "pnpm-lock.yaml").Omits("mark", ".pnpm-store")
	u.Sh("pnpm add last >&2 && ls node_modules").OK().Prints("@acme\nfirst\nisarray\nlast\n")
}

func TestPrivateGoModulesSkipTheProxy(t *testing.T) {
	u := withGo(t, lab.AsUser(t))
	u.Write("~/.config/go/env", "GOPROXY=https://a.test\nGOPRIVATE=corp.test\nGONOSUMDB=*.test\n")
	u.Sandbox("echo $GOPRIVATE $GONOPROXY $GONOSUMDB", "--allow", "@go").OK().Prints("corp.test corp.test *.test\n")
}

func TestFlatAptRepository(t *testing.T) {
	u := lab.AsUser(t)
	m := serveMirror(t, u)
	u.Write("~/mirror/flat/Packages",
		"Package: made-up\nVersion: 1\nArchitecture: all\nFilename: ./made-up.deb\nSize: 1\n")
	u.Write("sources.list", "deb [trusted=yes] https://"+m.host+"/flat/ ./\n")
	config := u.Write("~/apt.conf",
		fmt.Sprintf(`Dir::Etc::sourcelist %q; Dir::Etc::sourceparts "-";`, u.Path("sources.list")))
	const script = `mkdir -p /tmp/lists/partial
		set -- -o Dir::Etc::sourcelist=$PWD/sources.list -o Dir::State::lists=/tmp/lists -o Dir::Cache=/tmp
		apt-get "$@" update; cat /tmp/lists/*Packages`
	u.With("APT_CONFIG="+config).Sandbox(script, "--allow", "@apt").OK().Shows("Package: made-up").Omits("gate refused")
}

func TestGitHubReadFetchesLargeFiles(t *testing.T) {
	const content, downloads = "a large file\n", "github-cloud.githubusercontent.com"
	oid := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	mux := http.NewServeMux()
	mux.HandleFunc("POST github.com/a/b.git/info/lfs/objects/batch", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
		fmt.Fprintf(w, `{"objects": [{"oid": %q, "size": %d, "actions": {"download": {"href": "https://%s/x"}}}]}`,
			oid, len(content), downloads)
	})
	mux.HandleFunc(downloads+"/x", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // an early answer would reset the stream
		fmt.Fprint(w, content)
	})
	lab.ServeNames(t, mux, "github.com", downloads)

	u := lab.AsUser(t)
	u.Write("pointer", fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid,
		len(content)))
	u.Sandbox("git init -q /tmp/r && git -C /tmp/r remote add origin https://github.com/a/b && git -C /tmp/r lfs "+
		"smudge <pointer",
		"--allow", "@github-read").OK().Prints(content)
	const upload = "curl -fsS -T pointer https://" + downloads + "/x"
	u.Sandbox(upload, "--allow", "@github-read").Fails().Says("403")
	u.Sandbox(upload, "--allow", downloads).OK()
}
