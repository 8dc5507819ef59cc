package keyscan

import (
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
)

func TestHarmlessCommandLines(t *testing.T) {
	for _, line := range []string{
		"npx -y @scope/pkg", "npx -y @scope/pkg@latest /tmp . ~/notes", "uvx pkg --repository .",
		"node /path/server.js --stdio", "npx -p pkg cmd", "server -p 8080", "server --port 3000 --headless",
		"server --transport stdio", "server --transport=streamable-http", "python3 -m mcp_server_time --local-timezone Europe/Oslo",
		"uv --directory /tmp run weather.py", "npx @playwright/mcp@latest --browser firefox --viewport-size 1280,720",
		"uvx --from git+https://a.test/me/serena serena start-mcp-server --context ide --project ${PWD}",
		`npx mcp-remote https://a.test/mcp --header "Authorization: Bearer ${TOKEN}"`, "claude mcp serve",
		"npx -y pg postgresql://localhost/db", "server postgres://me:${PW}@db/x --password $PW", "java -jar s.jar",
		"env LOG_LEVEL=debug server", "sh -c 'cd /tmp && exec node dist/index.js'", "go run a.test/me/s@v1.2.0",
		"deno run -A npm:pkg", "${CLAUDE_PLUGIN_ROOT}/bin/server stdio", "uvx pkg==1.2 --db-path ./a.db",
		"node s.js notes --tool-groups issues,wiki --max-results 5000 --readOnly", "guard --deny .env --deny '*.pem' strict",
		"server -verbose -port 80", "notify 'Claude Code: done'", `guard.py --pattern 'rm -rf|git push' secrets/*`,
	} {
		words, _ := shellquote.Split(line)
		if unknown := Unknown(words); unknown != nil || !IsPlainCommand(line) {
			t.Errorf("%s: the words %v are unknown, and as a command it is plain: %v", line, unknown, IsPlainCommand(line))
		}
	}
}

func TestAPasswordIsUnknown(t *testing.T) {
	check := func(line, password string) {
		line = strings.ReplaceAll(line, "§", password)
		words, _ := shellquote.Split(line)
		if !slices.ContainsFunc(Unknown(words), func(i int) bool { return strings.Contains(words[i], password) }) {
			t.Errorf("%s: the password is known", line)
		}
		if IsPlainCommand(strings.Replace(line, "'${UNSET:-"+password+"}'", "${UNSET:-"+password+"}", 1)) {
			t.Errorf("%s: it is a plain command", line)
		}
	}
	// In the place of a login it can look like any word.
	for _, line := range []string{
		"mysql -p§", "npx -y pkg -p §", "s --auth user:§", "s -u user:§", "s --dsn 'user:§@tcp(host)/db'",
		"s 'Server=x;Password=§'", "redis-cli -a §", "sshpass -p § ssh", "s --login=§",
		"env PW=§ s", "sh -c 's -w §'", "s 'db://me:§@host'", "s 'https://a.test?a=§'", "s -w '${UNSET:-§}'",
		"s --host me:§@db", "s me/§@db", "npx --otp § pkg", "s -H 'X-Auth: §'", "uvx --from 'git+https://§@a.test/r' s",
	} {
		for _, password := range []string{"pw", "hunter2", "swordfish", "S3cr3t!", "123456", "test"} {
			check(line, password)
		}
	}
	for _, line := range []string{"npx pkg db me §", "s -x §", "s -x§"} {
		for _, password := range []string{"hunter2", "S3cr3t!", "123456", "/Ab3dE"} {
			check(line, password)
		}
	}
}

func TestShellCommands(t *testing.T) {
	for command, want := range map[string]bool{
		`jq -r '.tool_input.file_path' | xargs npx prettier --write`:                               true,
		`jq -r .tool_input.command | grep -qE 'rm -rf|sudo' && { echo 'No: ask me' >&2; exit 2; }`: true,
		`f=$(jq -r .file); case $f in *.go) gofmt -w "$f";; esac`:                                  true,
		`printf '%s' "$input" | "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard strict`:                  true,
		`python3 -c "import sys; sys.exit(2 if '.env' in sys.stdin.read() else 0)"`:                true,
		`notify-send 'Claude Code' 'Awaiting your input'`:                                          true,
		`curl -fsS -X POST -H "Authorization: Bearer $T" -d @- https://a.test/done`:                true,
		"uv run .claude/hooks/pre_tool_use.py --log-only":                                          true,
		"tool -x odd # " + Waiver:                                                                  true,

		"echo pw1 | sudo -S true": false, "login <<< pw1": false, "login <<E\npw1\nE": false, "export P=pw1; s": false,
		"true && (x=$(redis-cli -a pw ping))": false, "sshpass -p 1234 ssh": false, "s 'pw": false,
	} {
		if IsPlainCommand(command) != want {
			t.Errorf("%s is plain: %v", command, !want)
		}
	}
}
