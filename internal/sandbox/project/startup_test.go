package project

import (
	"strings"
	"testing"
)

func TestFilesThatAHostMayExecute(t *testing.T) {
	for want, files := range map[bool]string{
		true: `.pi/mcp.json opencode.jsonc .opencode/tools/a.ts .github/hooks/a.json .claude/agents/a.md
			.claude/skills/a/SKILL.md lefthook.yml .lefthook.yaml sub/lefthook-local.toml .pnpmfile.mjs bunfig.toml`,
		false: `.github/CODEOWNERS .claude/notes.md lefthook.md tools/a.ts hooks/a.json node_modules/a/bunfig.toml`,
	} {
		for file := range strings.FieldsSeq(files) {
			if MayExecute(file) != want {
				t.Errorf("%s: want %v", file, want)
			}
		}
	}
}
