//go:build slow

package integration

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// responses speaks OpenAI's Responses API.
func responses(body string) []string {
	item := `{"type":"message","id":"m1","role":"assistant","content":[{"type":"output_text","text":"done"}]}`
	if !strings.Contains(body, `"function_call_output"`) {
		item = fmt.Sprintf(`{"type":"function_call","call_id":"c1","name":"exec_command","arguments":%q}`,
			fmt.Sprintf(`{"cmd":%q}`, toolScript))
	}
	return []string{
		`{"type":"response.created","response":{"id":"r1"}}`,
		`{"type":"response.output_item.done","item":` + item + `}`,
		`{"type":"response.completed","response":{"id":"r1"}}`,
	}
}

// Each agent finds its key in the home, where an earlier run left it.
func TestOtherAgents(t *testing.T) {
	t.Run("claude", func(t *testing.T) {
		lab.Each(t, func(t *testing.T, u *lab.User) {
			u = withAgent(t, u, "claude",
				"@anthropic-ai/claude-code-linux-"+strings.Replace(runtime.GOARCH, "amd64", "x64", 1))
			m := serveModel(t, messages)
			u.Sandbox(`mkdir ~/.claude && echo '{"env": {"ANTHROPIC_API_KEY": "` + literalKey + `", "ANTHROPIC_BASE_URL": "` + m.url + `",
				"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}}' >~/.claude/settings.json`).OK()
			u.Run("sandbox", "--allow", m.url, "claude", "--dangerously-skip-permissions", "-p", "go").OK().
				Shows("done").Says("agent claude implies")
			m.saw(t, literalKey, "tool_use_id")
			u.Sh("cat made-by-agent; rm made-by-agent").Prints("from the model\n")

			// The user's instructions, deny rule and hook each work as they do outside.
			u.Write("~/.claude/CLAUDE.md", "MY-RULE")
			hook := u.Write("~/.claude/hooks/guard", "#!/bin/sh\necho MY-GUARD >&2; exit 2\n")
			for says, settings := range map[string]string{
				"denied":   `{"permissions": {"deny": ["Bash(echo *)"]}}`,
				"MY-GUARD": `{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "` + hook + `"}]}]}}`,
			} {
				u.Write("~/.claude/settings.json", settings)
				u.Run("sandbox", "--allow", m.url, "claude", "--dangerously-skip-permissions", "-p", "go").OK()
				m.saw(t, "MY-RULE", "gate allow HOST", says)
				u.Sh("test ! -e made-by-agent").OK()
			}
		})
	})
	t.Run("codex", func(t *testing.T) {
		lab.Each(t, func(t *testing.T, u *lab.User) {
			u = withAgent(t, u, "codex", ".bin")
			m := serveModel(t, responses)
			u.Sh("git init -q && echo " + literalKey + " | aisb-runtime sandbox codex login --with-api-key").OK()
			u.Write("~/.codex/AGENTS.md", "MY-RULE")
			u.Write("~/.codex/config.toml", "model = 'my-model'\n")
			provider := fmt.Sprintf(`model_providers.lab={name="lab",base_url="%s/v1",wire_api="responses",requires_openai_auth=true}`, m.url)
			u.Run("sandbox", "--allow", m.url, "codex", "exec", "-c", provider, "-c", "model_provider=lab", "go").
				OK().Shows("done").Says("agent codex implies")
			m.saw(t, literalKey, "function_call_output", "MY-RULE", "my-model")
			u.Sh("cat made-by-agent").Prints("from the model\n")
		})
	})
}
