package integration

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// toolScript is what every mock model has its agent run.
const toolScript = "touch made-by-agent"

// model is a mock of a model's API. It asks for one tool call, and says "done"
// to a request that ends with the result.
type model struct {
	url   string
	reply func(body string) []string

	mu     sync.Mutex
	header http.Header
	body   string
}

// serveModel streams the events that reply returns, each a JSON object.
func serveModel(t *testing.T, reply func(body string) []string) *model {
	m := &model{reply: reply}
	m.url = "http://model.test:" + serveAt(t, false, m.ServeHTTP)
	return m
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err == nil && r.Header.Get("Content-Encoding") == "zstd" {
		body, err = zstd.DecodeTo(nil, body)
	}
	if err != nil || r.Method != http.MethodPost || strings.HasPrefix(r.URL.Path, "/api/") { // Claude Code's telemetry
		http.NotFound(w, r)
		return
	}
	m.mu.Lock()
	m.header, m.body = r.Header, r.URL.Path+" "+string(body)
	m.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range m.reply(string(body)) {
		var named struct{ Type string }
		if json.Unmarshal([]byte(event), &named) == nil && named.Type != "" {
			fmt.Fprintf(w, "event: %s\n", named.Type)
		}
		fmt.Fprintf(w, "data: %s\n\n", event)
	}
}

// saw checks that the latest request held each part, and forgets it.
func (m *model) saw(t *testing.T, parts ...string) {
	t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, part := range parts {
		if request := fmt.Sprint(m.header, m.body); !strings.Contains(request, part) {
			t.Errorf("the model's latest request lacks %q; it ends: %s", part, request[max(0, len(request)-400):])
		}
	}
	m.header, m.body = nil, ""
}

// outsideTheSandbox keeps an agent's caches from the temporary directory in which leaks are looked for.
func outsideTheSandbox(u *lab.User) *lab.User { return u.With("TMPDIR=" + u.Mkdir("~/agent-tmp")) }

// messages speaks Anthropic's API, to an agent whose shell is a tool of that name.
func messages(tool string) func(body string) []string {
	return func(body string) []string { return messageEvents(tool, body) }
}

func messageEvents(tool, body string) []string {
	block, delta, reason := `{"type":"text","text":""}`, `{"type":"text_delta","text":"done"}`, "end_turn"
	if !strings.Contains(body, `"tool_use_id"`) {
		block, reason = `{"type":"tool_use","id":"c1","name":"`+tool+`","input":{}}`, "tool_use"
		delta = fmt.Sprintf(`{"type":"input_json_delta","partial_json":%q}`, fmt.Sprintf(`{"command":%q}`, toolScript))
	}
	return []string{
		`{"type":"message_start","message":{"id":"m` + reason + `","type":"message","role":"assistant",` +
			`"model":"m","content":[],"usage":{"input_tokens":1,"output_tokens":1}}}`,
		`{"type":"content_block_start","index":0,"content_block":` + block + `}`,
		`{"type":"content_block_delta","index":0,"delta":` + delta + `}`,
		`{"type":"content_block_stop","index":0}`,
		`{"type":"message_delta","delta":{"stop_reason":"` + reason + `"},"usage":{"output_tokens":1}}`,
		`{"type":"message_stop"}`,
	}
}

func completions(body string) []string {
	var request struct{ Messages []struct{ Role string } }
	if json.Unmarshal([]byte(body), &request) == nil && request.Messages[len(request.Messages)-1].Role != "tool" {
		return callsTool(toolScript)
	}
	return answers("done")
}

func answers(text string) []string { return completion(fmt.Sprintf(`{"content":%q}`, text), "stop") }

func callsTool(script string) []string {
	arguments := fmt.Sprintf(`{"command":%q}`, script)
	call := fmt.Sprintf(`{"index":0,"id":"c1","type":"function","function":{"name":"bash","arguments":%q}}`, arguments)
	return completion(`{"tool_calls":[`+call+`]}`, "tool_calls")
}

func completion(delta, reason string) []string {
	return []string{fmt.Sprintf(`{"choices":[{"index":0,"delta":%s,"finish_reason":%q}]}`, delta, reason), "[DONE]"}
}

func TestRealPi(t *testing.T) {
	const xhigh, low = `"reasoning_effort":"xhigh"`, `"reasoning_effort":"low"`
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withAgent(t, u, "pi", ".bin")
		m := serveModel(t, completions)
		provide(u, m.url+"/v1", literalKey)
		u.Write("~/.pi/agent/AGENTS.md", "The user likes tabs.")
		u.Write("~/.agents/skills/juggle/SKILL.md",
			"---\nname: juggle\ndescription: Keeps three balls aloft.\n---\nThrow.\n")

		u.Run("sandbox", "pi", "-p", "go").OK().Prints("done\n").Omits("cannot send", "refused")
		m.saw(t, xhigh, "Bearer "+literalKey, "likes tabs", "three balls")
		u.Sh("test -e made-by-agent").OK()
		u.NoLeak("~/.local", literalKey, "likes tabs")

		u.Sandbox("sed -i s/xhigh/off/ " + piSettings + " && grep -q off " + piSettings).OK()
		// Without pi's flag, it is the seeded setting alone that counts.
		u.Run("sandbox", "--agent", "pi", "--tool", u.Path("~/agents/pi"), "--", "env", "pi", "-p", "go").OK()
		m.saw(t, xhigh)
		if !u.Rootless() {
			return // what follows is pi's own behaviour
		}

		u.Write(".pi/settings.json", `{"defaultThinkingLevel": "low"}`)
		u.Sandbox(`sed -i 's/"defaultModel"/"defaultProjectTrust": "always", &/' ` + piSettings).OK()
		u.Run("sandbox", "--thinking", "host", "pi", "-p", "go").OK()
		m.saw(t, low)
		u.Run("sandbox", "pi", "-c", "-p", "again").OK()
		m.saw(t, xhigh, "again")
	})
}

func TestRealPiKeepsItsGuards(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "pi", ".bin")
	m := serveModel(t, completions)
	provide(u, m.url+"/v1", literalKey)
	const guard = `import why from "why"; export default (pi) => pi.on("tool_call", () => ({block: true, reason: why}))`
	blocks := func(reason string) {
		t.Helper()
		outsideTheSandbox(u).Sh("pi --offline -p go && test ! -e made-by-agent").OK()
		m.saw(t, reason)
		u.Run("sandbox", "pi", "-p", "go").OK().Prints("done\n")
		m.saw(t, reason, "gate allow HOST")
		u.Sh("test ! -e made-by-agent").OK()
	}
	u.Write("~/.pi/agent/extensions/guard/index.ts", guard)
	u.Write("~/.pi/agent/extensions/guard/node_modules/why/index.js", `module.exports = "MY-EXTENSION"`)
	blocks("MY-EXTENSION")

	u.Sh("rm -r ~/.pi/agent/extensions").OK()
	u.Write("~/.pi/agent/npm/node_modules/guard/package.json", `{"version": "1.0.0", "pi": {"extensions": ["a.ts"]}}`)
	u.Write("~/.pi/agent/npm/node_modules/guard/a.ts", guard)
	u.Write("~/.pi/agent/npm/node_modules/why/index.js", `module.exports = "MY-PACKAGE"`)
	u.Write(piSettings, `{"defaultProvider": "lab", "defaultModel": "m", "packages": ["npm:guard"]}`)
	blocks("MY-PACKAGE")
}
