package integration

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// realToken is in every token that a [subscription] issues.
const realToken = "made-up-real-token"

// subscription is a mock of a login service and its API. Each refresh ends both earlier tokens.
type subscription struct {
	*model
	isJWT bool

	mu     sync.Mutex
	issued int
	// life is that of the next access token, in seconds.
	life   float64
	minted bool
}

func serveSubscription(t *testing.T, isJWT bool, reply func(body string) []string) *subscription {
	s := &subscription{model: &model{reply: reply}, isJWT: isJWT, life: 3600}
	lab.ServeNames(t, s, "platform.claude.com", "api.anthropic.com", "auth.openai.com", "chatgpt.com")
	return s
}

func (s *subscription) token(kind string) string {
	if s.isJWT && kind != "ort" {
		claims := `{"email":"me@a.test","https://api.openai.com/auth":{"chatgpt_account_id":"mine","chatgpt_plan_type":"pro"}}`
		return fmt.Sprint("e30.", base64.RawURLEncoding.EncodeToString([]byte(claims)), ".", realToken, kind, s.issued)
	}
	return fmt.Sprint("sk-ant-", kind, "01-", realToken, s.issued)
}

func (s *subscription) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch path := r.URL.Path; {
	case strings.HasSuffix(path, "/oauth/token"):
		s.grant(w, r)
	case strings.HasSuffix(path, "/hello"):
		fmt.Fprint(w, "{}")
	case r.Header.Get("Authorization") != "Bearer "+s.token("oat"):
		http.Error(w, `{"type":"error","error":{"type":"authentication_error","message":"expired"}}`, http.StatusUnauthorized)
	case strings.HasSuffix(path, "/create_api_key"):
		s.minted = true
	case path == "/api/oauth/profile":
		fmt.Fprint(w, `{"account": {"uuid": "u", "email": "me@a.test"},
			"organization": {"uuid": "o", "organization_type": "claude_max"}}`)
	case path == "/backend-api/wham/accounts/check":
		fmt.Fprint(w, `{"accounts": [{"id": "mine", "workspace_backend_origin": "https://chatgpt.com",
			"account_routing_override": "NO_CONSTRAINT"}]}`)
	case path == "/v1/messages" || strings.HasSuffix(path, "/responses"):
		s.model.ServeHTTP(w, r)
	default:
		http.Error(w, "{}", http.StatusNotFound)
	}
}

func (s *subscription) grant(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a part is no grant
	fields := map[string]string{}
	if json.Unmarshal(body, &fields) != nil {
		form, _ := url.ParseQuery(string(body))
		for name := range form {
			fields[name] = form.Get(name)
		}
	}
	s.minted = s.minted || fields["subject_token"] != ""
	if fields["client_id"] == "" || fields["code"] != "the-code" && fields["refresh_token"] != s.token("ort") {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	s.issued++
	fmt.Fprintf(w, `{"access_token": %q, "refresh_token": %q, "id_token": %q, "expires_in": %v,
		"token_type": "Bearer", "scope": "user:inference user:profile"}`, s.token("oat"), s.token("ort"), s.token("id"), s.life)
}

// want checks how many tokens have been issued, and that no key has.
func (s *subscription) want(t *testing.T, issued int) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.issued != issued || s.minted {
		t.Errorf("the service has issued %d tokens, want %d; it has made a key: %v", s.issued, issued, s.minted)
	}
}

func (s *subscription) setLife(seconds float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.life = seconds
}

// onlyTheStoreHasTokens searches the user's files, and every process's arguments and environment.
func onlyTheStoreHasTokens(t *testing.T, u *lab.User, name string) {
	t.Helper()
	holders := u.Search("~/.local", realToken, standIn)
	if want := u.Path("~/.local/share/aisb/logins/" + name + ".json"); len(holders) != 1 || holders[0] != want {
		t.Errorf("the tokens are in %q, want them in %s alone", holders, want)
	}
	for _, p := range lab.Processes(t) {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", p.Pid)) // it may have ended
		if strings.Contains(fmt.Sprint(p.Args)+string(environ), realToken) {
			t.Errorf("a token is in the arguments or the environment of %q", p.Args)
		}
	}
}

// visitCallback plays the browser, once the login has printed its address.
func visitCallback(t *testing.T, u *lab.User, login *lab.Process, callback string) {
	t.Helper()
	state := regexp.MustCompile(`[?&]state=([\w-]+)[&\s\x07\x1b]`)
	var found []string
	defer func() {
		if found == nil {
			t.Logf("the login printed %q", login.Output())
		}
	}()
	lab.Eventually(t, "the login's address", func() bool {
		found = state.FindStringSubmatch(login.Output())
		return found != nil
	})
	u.Sh("curl -fsSL '" + callback + "?code=the-code&state=" + found[1] + "'").OK()
}

// scriptedClaude logs in as Claude Code does, and otherwise runs its argument.
const scriptedClaude = `#!/bin/sh
grant() { curl -sS -H 'Content-Type: application/json' -d "{\"client_id\": \"c\", $1}" https://platform.claude.com/v1/oauth/token; }
token() { grep -o "sk-ant-$1[^\"]*" ~/.claude/.credentials.json; }
api() { curl -sS -d {} -H "Authorization: Bearer ${2:-$(token oat)}" https://api.anthropic.com$1; }
refresh() { grant "\"grant_type\": \"refresh_token\", \"refresh_token\": \"$(token ort)\""; }
if [ "$1" = auth ]; then
	ls -A . ~/.claude; mkdir -p ~/.claude; reply=$(grant "\"grant_type\": \"authorization_code\", \"code\": \"$3\"")
	echo "{\"claudeAiOauth\": $reply}" | tee ~/.claude/.credentials.json
else eval "$1"; fi
`

func withScriptedClaude(u *lab.User) *lab.User {
	u = withStandIns(u)
	u.Write("~/bin/claude", scriptedClaude)
	return u
}

func TestOneLoginServesEveryProject(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withScriptedClaude(u)
		s := serveSubscription(t, false, func(string) []string { return []string{"answered"} })
		u.Write("project-file", "")
		u.Write("~/.claude/CLAUDE.md", "")
		u.Run("login", "claude", "the-code").OK().Shows("sk-ant-oat01-"+standIn).Says("is stored").
			Omits(realToken, "project-file", "CLAUDE.md")

		const ask = "api /v1/messages"
		other := u.In(u.Mkdir("~/other"))
		background(t, other, "box", "--agent", "claude", "--tool", u.Path("~/bin"))
		inBox := func(script string) lab.Result { return u.Run("exec", "box", "claude", script).OK().Omits(realToken) }
		inBox(ask).Shows("answered")
		as(u, "claude", ask+"; refresh; "+ask+"; env").OK().Shows("answered", `"access_token"`).Omits(realToken, "expired")
		s.want(t, 2)
		inBox("refresh; " + ask).Shows("answered") // another has just done it
		s.want(t, 2)

		s.setLife(0.001)
		inBox("refresh")
		s.setLife(3600)
		as(u, "claude", ask).OK().Shows("answered") // the gate refreshes what has expired
		inBox(ask).Shows("answered")
		s.want(t, 4)

		inBox(`grant '"grant_type": "authorization_code", "code": "the-code"'`).Shows("cannot replace the login")
		inBox("api /api/oauth/claude_cli/create_api_key").Shows("goes only with the requests")
		inBox("api /v1/messages/../../api/oauth/claude_cli/create_api_key").Shows("refused")
		inBox(ask + " a-strangers").Shows("another credential than the login claude")
		inBox("curl -sS -d x https://platform.claude.com/upload; curl -s https://claude.ai; echo $?").
			Shows("can only refresh", "\n6\n")
		s.want(t, 4)
		onlyTheStoreHasTokens(t, u, "claude")
		u.NoLeak(u.StateRoot, realToken, standIn)

		u.Run("login", "ls").OK().Shows("claude").Omits(realToken)
		u.Run("login", "rm", "claude").OK()
		inBox(ask).Shows("there is no login claude")
		as(u, "claude", "cat ~/.claude/.credentials.json").OK().Prints("{}\n")
		oneError(t, u.Run("login", "rm", "claude").Fails().Says("no login"))
	})
}

func TestWhoGetsTheLogin(t *testing.T) {
	u := withScriptedClaude(lab.AsUser(t))
	s := serveSubscription(t, false, nil)
	const show, plant = "token oat; true", `mkdir -p ~/.claude; echo '{"claudeAiOauth": "sk-ant-oat01-own"}' >~/.claude/.credentials.json`
	as(u, "claude", show).OK().Says("aisb-runtime login claude")
	oneError(t, as(u, "claude", show, "--login").Exits(ownError).Says("no login of claude"))
	u.Run("login", "claude", "wrong-code").Fails().Says("none was stored")
	oneError(t, u.Run("login", "gemini").Fails().Says("claude, codex and pi"))
	u.Run("login", "ls", "--json").OK().Prints("[]\n")
	u.Run("login", "claude", "the-code").OK()
	s.want(t, 1)

	for _, flag := range []string{"--temp", "--ephemeral-home", "--login=false"} {
		as(u, "claude", show, flag).OK().Prints("")
	}
	as(u, "claude", show, "--temp", "--login").OK().Shows(standIn)
	as(u, "claude", show, "--no-bridge").OK().Shows(standIn)
	as(u, "claude", show, "--net", "full").OK().Prints("").Says("is not used")

	// A named home keeps the login that it had, but a run cannot put one in place of the stored.
	u.Sandbox(plant, "--home-volume", "old").OK()
	as(u, "claude", show, "--home-volume", "old").OK().Prints("sk-ant-oat01-own\n")
	for _, flags := range [][]string{nil, {"--home-volume", "new"}} {
		as(u, "claude", plant, flags...).OK()
		as(u, "claude", show, flags...).OK().Shows(standIn)
	}
}

func TestRealPiLogsInOnce(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "pi", ".bin")
	s := serveSubscription(t, false, messages("bash"))
	const callback = "http://127.0.0.1:53692/callback"
	login := u.Terminal(lab.Runtime, "login", "pi")
	visitCallback(t, u, login.Process, callback)
	login.Wait().OK().Shows("pi-anthropic is stored")

	u.Write(piSettings, `{"defaultProvider": "anthropic"}`)
	expire := `sed -i 's/"expires": [0-9]*/"expires": 1/' ~/.pi/agent/auth.json; pi -p go`
	u.Run("sandbox", "--agent", "pi", "--", "sh", "-c", expire).OK().Prints("done\n").Omits("is not in the host's")
	s.want(t, 2)
	u.In(u.Mkdir("~/other")).Run("sandbox", "pi", "-p", "go").OK().Prints("done\n")
	s.saw(t, "tool_use_id")
	onlyTheStoreHasTokens(t, u, "pi-anthropic")
}
