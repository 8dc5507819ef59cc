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
		"codex -m gpt-5.2-codex -c model_reasoning_effort=high mcp-server", "uvx duck --db-path :memory:", "npx -y mcp2py",
		"npx -y -p remote remote",
		`uvx --with "pydantic<2.12" --python=3.11 basic-memory mcp`, "deno run npm:pkg@latest", "java -Xmx512m -jar s.jar",
		"server -verbose -port 80", "notify 'Claude Code: done'", `guard.py --pattern 'rm -rf|git push' secrets/*`,
	} {
		words, _ := shellquote.Split(line)
		if suspect := InArguments(words); suspect != nil || !IsPlainCommand(line) {
			t.Errorf("%s: the words %v are suspect, and as a command it is plain: %v", line, suspect, IsPlainCommand(line))
		}
	}
}

func TestPasswordsAreFound(t *testing.T) {
	unusual, words := []string{"hunter2", "S3cr3t!", "123456"}, []string{"pw", "swordfish", "test"}
	for _, c := range []struct {
		lines, passwords []string
		inCommand        bool
	}{
		{[]string{
			"mysql -p§", "s --auth user:§", "s -u user:§", "s --dsn 'user:§@tcp(host)/db'", "s 'Server=x;Password=§'",
			"redis-cli -a §", "sudo sshpass -p § ssh", "s --login=§", "env PW=§ s", "sh -c 'ldapsearch -w §'",
			"s 'db://me:§@host'", "s 'https://a.test?token=§'", "s --host me:§@db", "npx --otp § pkg", "s -H 'X-Auth: §'",
			"uvx --from 'git+https://§@a.test/r' s", "s -H 'Authorization: Bearer §'", "docker login -u me -p §",
		}, slices.Concat(unusual, words), true},
		{[]string{
			"npx -y pkg -p §", "s -p§", "sh -c 's -w §'", "s 'https://a.test?a=§'", `s -w "${UNSET:-§}"`,
			"uv run s.py -p §",
		}, unusual, true},
		{[]string{"npx -y pkg -p §", "s -p§", "sh -c 's -w §'"}, words, false},
		{[]string{"npx pkg db me §", "s -x §"}, unusual, false},
	} {
		for _, line := range c.lines {
			for _, password := range c.passwords {
				line := strings.ReplaceAll(line, "§", password)
				args, _ := shellquote.Split(line)
				if !slices.ContainsFunc(InArguments(args), func(i int) bool { return strings.Contains(args[i], password) }) {
					t.Errorf("%s: a server may have the password", line)
				}
				if c.inCommand && (IsPlainCommand(line) || strings.Contains(PlainStart(line+" more"), password+" ")) {
					t.Errorf("%s: a command may have the password, and starts with %q", line, PlainStart(line+" more"))
				}
			}
		}
	}
}

func TestShellCommands(t *testing.T) {
	const harmless = `jq -r '.tool_input.file_path' | xargs npx prettier --write
jq -r .tool_input.command | grep -qE 'rm -rf|sudo|password=' && { echo 'No: ask me' >&2; exit 2; }
f=$(jq -r .file); case $f in *.go) gofmt -w "$f";; esac
printf '%s' "$input" | "$CLAUDE_PROJECT_DIR"/.claude/hooks/guard strict
python3 -c "import sys; sys.exit(2 if '.env' in sys.stdin.read() else 0)"
curl -fsS -X POST -H "Authorization: Bearer $T" -u "me:$PW" -d @- 'https://a.test/done?event=stop'
jq -r .file | xargs -0 -I {} sh -c 'echo "[$(date)] {}" >> ~/log.txt'
npx tool@alpha hooks post-edit --file '{}' --memory-key 'edits/latest'
tmux set-option -p -t "$TMUX_PANE" @state waiting; tmux display-message -p '#S:#I'; tmux set style bg=colour196
git status --porcelain=v1 -uno; git push -u origin HEAD; git show a1b2c3d; git checkout -b fix/issue-123
ruff check --select E9,F63 --ignore E501 .; python3 -m pytest -p no:cacheprovider; shellcheck -e SC1091 *.sh
timeout 30s make -j4 lint; g++ -std=c++17 -O2 -pthread a.cc; cargo clippy -p core; rubocop -a app; mkdir -p out
LC_ALL=en_US.UTF-8 NODE_OPTIONS=--max-old-space-size=4096 python3 -u ~/hook.py
PYTHON=python3 AWS_PROFILE=prod01 make; mkdir -p build2; cargo test -p base64; mvn -P java17 test
lsof -i :3000; aws s3 ls; docker run -u 1000:1000 -p 8080:80 -w /src node:22; scp a me@host:dir
:(){ :|:& };:
echo "
tool -p hunter2 # ` + Waiver
	for command := range strings.Lines(harmless) {
		if !IsPlainCommand(command) {
			t.Errorf("what follows %q is taken for a key", PlainStart(command))
		}
	}
	for _, command := range []string{
		"echo hunter2 | sudo -S true", "login <<< hunter2", "login <<E\nhunter2\nE", "export P=hunter2; s",
		"true && (x=$(redis-cli -a pw ping))", "sshpass -p 1234 ssh", "mysql -p'pw",
		"curl https://a.test/Zq18mVx7Kp2LrT9wBn4Hc/done",
	} {
		if IsPlainCommand(command) || strings.Contains(PlainStart(command), "hunter2") {
			t.Errorf("%s is taken for plain, or starts with %q", command, PlainStart(command))
		}
	}
}
