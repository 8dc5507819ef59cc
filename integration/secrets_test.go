package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	madeUpToken = "made-up-token-0123456789"
	standIn     = "aisb-stand-in-"
)

// tellToken says whether a request had the real token, and echoes it in a header.
func tellToken(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body) // an early answer would reset the stream
	w.Header().Set("X-Echo", r.Header.Get("Authorization"))
	if to := r.URL.Query().Get("to"); to != "" {
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprintln(w, "real:", strings.Contains(fmt.Sprint(r.Header), madeUpToken))
}

func TestGitPushesOnlyWhereItMay(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		root := t.TempDir()
		host := lab.AsRoot(t)
		host.Sh("cd " + root + "; for r in acme other; do git init -q --bare -b main $r/x.git; done").OK()
		backend := &cgi.Handler{
			Path: "/usr/bin/git", Args: []string{"http-backend"},
			Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me"},
		}
		git := "git.test:" + serveAt(t, true, func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != madeUpToken {
				w.Header().Set("WWW-Authenticate", "Basic")
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			backend.ServeHTTP(w, r)
		})
		u = u.With("TOKEN=" + madeUpToken)
		url, secret := "https://me:$TOKEN@"+git, "--secret=TOKEN="+git
		narrow := []string{secret, "--allow", git + "/acme/**"}
		u.Sandbox("git init -qb main && git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m first && "+
			"git push -q "+url+"/acme/x.git main && git clone -q "+url+"/acme/x.git /tmp/c && "+
			"git -C /tmp/c log --format=%s", narrow...).OK().Prints("first\n")
		push := "git push -q " + url + "/other/x.git main"
		u.Sandbox(push, narrow...).Fails().Says("403", "allow only "+git+"/acme/**")
		host.Sh("git -C " + root + "/other/x.git for-each-ref").OK().Prints("")
		u.Sandbox(push, secret, "--allow", git).OK()
	})
}

func TestSecretStaysOutside(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		port := serveAt(t, true, tellToken)
		a, b, c := "a.test:"+port, "b.test:"+port, "c.test:"+port
		background(t, u.With("TOKEN="+madeUpToken), "box",
			append(allow(a, "GET "+b, c), "--secret", "TOKEN="+a, "--env", "TOKEN")...)
		sh := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script).Omits(madeUpToken) }
		const curl = `curl -sSi --location-trusted -H "Authorization: Bearer $TOKEN" `
		sh(curl+"https://"+a).OK().Shows("HTTP/2 200", "real: true", "Bearer "+standIn)
		sh(curl+"https://"+b).Shows("403", "stand-in of the secret TOKEN")
		sh(curl+"http://"+a).Shows("403", "stand-in of the secret TOKEN")
		sh(curl+"https://"+a+"/?to=https://"+c).OK().Shows("302", "real: false")
		sh(curl+"-H 'Host: c.test' https://"+a).Shows("403", "its Host")
		sh("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline $SSL_CERT_FILE").
			Shows(standIn, "sleep\x00600", "BEGIN CERTIFICATE").Omits("PRIVATE KEY")
		sh("echo made-up-control >~/control; grep -r made-up ~").OK().Shows("made-up-control")
		u.Run("gate", "logs", "box").OK().Shows("deny request GET "+b).Omits(madeUpToken, "?to=")
		u.Run("inspect", "box").OK().Shows("TOKEN=https://" + a).Omits(madeUpToken)
		u.NoLeak("~/.local", madeUpToken, "b.test")
		u.NoLeak(u.StateRoot, madeUpToken, standIn)

		// An open host at the same address is no way around the rules of b.test.
		sh("curl -sS -d x --connect-to " + b + ":" + c + " https://" + b).Fails()
		u.Run("gate", "logs", "box").Shows("rules would not be applied")
		sh("curl -sS -d x https://" + c).OK()
	})
}

func TestFilesOfSecretsAndRootsAreGuarded(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/.config/aisb/secrets/TOKEN", madeUpToken)
		u.Write("~/.config/other", "shown")
		u.Sandbox("cat /mnt/other /mnt/aisb/secrets/TOKEN", "--mount", "~/.config:/mnt").Fails().Prints("shown")

		u.Write("ca.pem", lab.CA())
		u.Sandbox("echo >>ca.pem", "--ca", "ca.pem").Fails().Says("Read-only")
		u.Sandbox("echo >>ca.pem").OK()
	})
}

func TestClientsTrustTheSandboxCA(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "pi", ".bin")
	const url = "https://a.test/@s%2fp"
	u.Sandbox(`set -e; curl -sS `+url+`; env -i curl -sS `+url+`
		/usr/bin/python3 -c 'import urllib.request as r; print(r.urlopen("`+url+`").read().decode(), end="")'
		node -e 'fetch("`+url+`").then(r => r.text()).then(t => process.stdout.write(t))'`,
		"--allow", "GET a.test/@s%2fp", "--tool", u.Path("~/agents/pi")).OK().
		Prints(strings.Repeat(lab.Hello("a.test"), 4))
	for _, e := range lab.Seen().Of(lab.HTTP) {
		if e.URI != "/@s%2fp" {
			t.Errorf("the path arrived as %s", e.URI)
		}
	}
}

func TestCheckerJudgesRequests(t *testing.T) {
	u := lab.AsUser(t)
	const rule = "GET a.test/acme/**"
	for _, c := range []struct {
		method, url string
		status      int
	}{{"GET", "https://a.test/acme/x?y", 0}, {"GET", "https://a.test/other/x", 1}, {"PUT", "https://a.test/acme/x", 1}} {
		u.Run("gate", "check", "--allow", rule, strings.TrimPrefix(c.method+" "+c.url, "GET ")).Exits(c.status)
		u.Sandbox("curl -fsS -X "+c.method+" '"+c.url+"' || exit 1", "--allow", rule).Exits(c.status)
	}
}

func TestPathRuleOnTheHostsAddress(t *testing.T) {
	u := lab.AsUser(t)
	host := lab.HostAddr + ":" + lab.ServeOnHost(t, lab.HostAddr)
	// The prefix does not open the host's own address, so it must not lift the path rule.
	u.Sandbox("curl -sS "+host+"/open "+host+"/closed", allow("192.0.2.0/24:*", host+"/open")...).
		Shows(lab.Hello(host), "/closed: the rules for this host allow only")
}

func TestGoTrustsTheSandboxCA(t *testing.T) {
	dir := goRoot(t)
	// The lab is no module proxy, so it is the arrival of the request that counts.
	r := lab.AsRoot(t).Sandbox("GOPROXY=https://a.test "+dir+"/bin/go list -m -versions x.test/m", "--allow",
		"GET a.test", "--tool", dir)
	if len(lab.Seen().Of(lab.HTTP)) == 0 {
		t.Errorf("no request arrived from %v", r)
	}
}

func TestCompanyCA(t *testing.T) {
	var requests atomic.Int32
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		tellToken(w, r)
	}))
	defer s.Close()
	u := lab.AsUser(t).With("TOKEN=" + madeUpToken)
	ca := u.Write("~/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})))
	script := `curl -sS -H "X-Api-Key: $TOKEN" ` + s.URL + " https://a.test"
	flags := append(allow("a.test"), "--host-port", portOf(s), "--secret", "TOKEN="+s.URL)
	u.Sandbox(script, flags...).Shows("unknown authority", "--ca")
	if requests.Load() != 0 {
		t.Error("a server with a wrong certificate got a request")
	}
	u.Sandbox(script, append(flags, "--ca", ca)...).OK().Prints("real: true\n" + lab.Hello("a.test"))
	u.Sandbox(script, "--allow", "a.test", "--host-port", portOf(s), "--ca", ca).OK().
		Prints("real: false\n" + lab.Hello("a.test"))
	oneError(t, u.Sandbox("true", "--ca", u.Write("empty", "")).Exits(ownError).Says("no certificate"))
}

func TestSecretsThatCannotWork(t *testing.T) {
	u := lab.AsUser(t)
	for want, flags := range map[string][]string{
		"has no value":   {"--secret", "T=a.test", "--allow", "a.test"},
		"no rule allows": {"--secret", "T=" + madeUpToken},
		"NAME=HOST":      {"--secret", "T=*." + madeUpToken},
		"needs a gate":   {"--secret", "T=a.test", "--net", "full"},
		"--host-port 9":  {"--secret", "T=localhost:9"},
	} {
		oneError(t, u.Sandbox("echo ran", flags...).Exits(ownError).Says(want).Omits(madeUpToken))
	}
	for _, key := range []string{"secret", "ca"} {
		u.Run("run", u.Bundle("echo ran", lab.Annotate("aisb."+key, "T=a.test"))).Fails().Prints("").Says("aisb." + key)
	}
}

func TestAgentKeysAreSecrets(t *testing.T) {
	u := withStandIns(lab.AsUser(t))
	server := httptest.NewServer(http.HandlerFunc(tellToken))
	defer server.Close()
	port := portOf(server)
	as(u.With("CODEX_API_KEY="+madeUpToken), "codex", "env").OK().Shows("CODEX_API_KEY=" + standIn).Omits(madeUpToken)
	for name, variables := range map[string][2]string{
		"claude": {"ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"}, "gemini": {"GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"},
	} {
		key, base := variables[0], variables[1]
		u := u.With(key + "=" + madeUpToken)
		u.Run("sandbox", name, "env").OK().Shows(key + "=" + standIn).Omits(madeUpToken).
			Says("secret " + key + "=https://" + map[string]string{"claude": "api.", "gemini": "generative"}[name])
		u = u.With(base + "=" + server.URL)
		u.Run("sandbox", name, "env").OK().Shows("HOME=").Omits(key)
		u.Run("sandbox", "--env", base, "--host-port", port, name, `curl -sS -H "X-Api-Key: $`+key+`" $`+base).OK().
			Prints("real: true\n")
	}
}

func TestPodMembersShareSecrets(t *testing.T) {
	u := lab.AsRoot(t)
	u.Write("~/.config/aisb/config.toml",
		"[profile.ci]\nselectable = true\nallow = ['a.test']\nsecret = ['TOKEN=a.test']\n")
	file := u.Write("~/.config/aisb/secrets/TOKEN", "\ufeff"+madeUpToken+"\r\n")
	profile := lab.Annotate("aisb.profile", "ci")
	u.Run("run", u.Bundle("true", profile)).Fails().Says("chmod 600")
	lab.Check(t, os.Chmod(file, 0o600))
	u.Run("run", u.Bundle("echo $TOKEN", profile)).OK().Shows(standIn)

	create(t, u, "first", u.Bundle(idle, profile))
	u.Run("start", "first").OK()
	const show = "echo $TOKEN; tail -n 12 $SSL_CERT_FILE"
	// An engine's exec names every variable itself.
	process, err := json.Marshal(specs.Process{Args: []string{"/bin/sh", "-c", show}, Cwd: "/", Env: []string{"PATH=/bin"}})
	lab.Check(t, err)
	want := u.Run("exec", "--process", u.Write("process.json", string(process)), "first").OK().
		Shows(standIn, "CERTIFICATE").Stdout
	inPod := joining(u, "first", specs.NetworkNamespace)
	u.Run("run", u.Bundle(show, inPod, profile)).OK().Prints(want)
	u.Run("run", u.Bundle(show, inPod)).OK().Prints(want)
}

func TestOnlyTheKeptKeyReachesItsHost(t *testing.T) {
	u := lab.AsUser(t).With("TOKEN=" + madeUpToken)
	host := "a.test:" + serveAt(t, true, tellToken)
	script := `for key in $TOKEN a-strangers; do curl -sS -H "Authorization: Bearer $key" https://` + host + `; done`
	u.Sandbox(script, "--allow", host, "--secret", "TOKEN="+host).OK().
		Shows("real: true", "holds another credential than the secret TOKEN", "+tokens").Omits("real: false")
	u.Sandbox(script, "--allow", host, "--secret", "TOKEN="+host+"+tokens").OK().Prints("real: true\nreal: false\n")
}

func TestStandInsKeepTheShapeOfAKey(t *testing.T) {
	u := lab.AsUser(t)
	const prefix = "sk-ant-oat01-"
	get := func(key string, flags ...string) string {
		return u.With("TOKEN="+key).
			Sandbox("printf $TOKEN", append(flags, "--allow", "a.test", "--secret", "TOKEN=a.test")...).OK().Stdout
	}
	key := prefix + strings.Repeat("x", 200)
	first := get(key)
	if !strings.HasPrefix(first, prefix) || len(first) != len(key) || strings.Contains(first, "xx") {
		t.Errorf("the stand-in is %s", first)
	}
	if again := get(prefix + strings.Repeat("y", 200)); again != first {
		t.Errorf("in one home, with another key of that kind, it is %s and then %s", first, again)
	}
	temporary := get(key, "--temp")
	if get(key, "--home-volume", "other") == first || get(key, "--temp") == temporary {
		t.Error("it is the same in another home")
	}
}

func TestAChangedSecretFileTakesEffectAtOnce(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		host := "a.test:" + serveAt(t, true, tellToken)
		const file = "~/.config/aisb/secrets/TOKEN"
		lab.Check(t, os.Chmod(u.Write(file, "the-first\n"), 0o600))
		background(t, u, "box", "--allow", host, "--secret", "TOKEN="+host)
		ask := func() lab.Result {
			return u.Run("exec", "box", "sh", "-c", `curl -sSi -H "Authorization: Bearer $TOKEN" https://`+host).OK()
		}
		ask().Shows("real: false")
		u.Write(file, madeUpToken)
		ask().Shows("real: true", "Bearer "+standIn).Omits(madeUpToken)
		u.Sh("rm " + file).OK()
		ask().Shows("403", "the secret TOKEN has no value")
	})
}
