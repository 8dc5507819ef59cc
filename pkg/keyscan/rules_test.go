package keyscan

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var random = rand.New(rand.NewPCG(3, 4))

func madeUp(n int) string {
	const alphabet = "BCDFGHJKLMNPQRSTVWXZbcdfghjklmnpqrstvwxz0123456789"
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[random.IntN(len(alphabet))]
	}
	return string(text)
}

func TestEveryPatternCompiles(t *testing.T) {
	for _, r := range rules().Rules {
		patterns := []pattern{r.Path, r.Regex}
		for _, a := range append([]allowlist{rules().Allowlist}, r.Allowlists...) {
			patterns = slices.Concat(patterns, a.Paths, a.Regexes)
		}
		for _, p := range patterns {
			if p != nil && p().String() == "" {
				t.Errorf("%s has an empty pattern", r.ID)
			}
		}
	}
}

func TestRules(t *testing.T) {
	token, armour := "ghp_"+madeUp(36), "PRIVATE KEY-----\n"
	wide := "\xff\xfe" + strings.Join(strings.Split("a\n"+token, ""), "\x00")

	for _, c := range []struct {
		name, path, text, rule string
		line                   int
	}{
		{"an exact rule beats the generic one", "a", "\napi_key = '" + token + "'", "github-pat", 2},
		{"generic", "a", "password: " + madeUp(32), genericRule, 1},
		{"Anthropic", "a", `{"k": "sk-ant-api03-` + madeUp(93) + `AA"}`, "anthropic-api-key", 1},
		{
			"several lines", "a", "\n\n-----BEGIN " + armour + madeUp(64) + "\n" + madeUp(64) + "\n-----END " + armour,
			"private-key", 3,
		},
		{"UTF-16", "a", wide, "github-pat", 2},
		{"by name alone", "certs/me.p12", "", "pkcs12-file", 0},
		{"little entropy", "a", "ghp_" + strings.Repeat("ab", 18), "", 0},
		{"a stop word", "a", "password: example" + madeUp(25), "", 0},
		{"a reference", "a", "password: ${DATABASE_PASSWORD}", "", 0},
		{"allowed by line and path", "a.bb", `LICENSE_key = "` + madeUp(32) + `"`, "", 0},
		{"that line at another path", "a", `LICENSE_key = "` + madeUp(32) + `"`, genericRule, 1},
	} {
		var want []Match
		if c.rule != "" {
			want = []Match{{Rule: c.rule, Line: c.line}}
		}
		got := Find(c.path, []byte(c.text))
		if !slices.EqualFunc(got, want, func(a, b Match) bool { return a.Rule == b.Rule && a.Line == b.Line }) {
			t.Errorf("%s: got %+v, want %+v", c.name, got, want)
		}
	}
}

func TestEntropy(t *testing.T) {
	for text, want := range map[string]float64{"aaaa": 0, "abab": 1, "aabc": 1.5, "0123456789abcdef": 4} {
		if got := entropy(text); math.Abs(got-want) > 1e-9 {
			t.Errorf("entropy(%q) = %v, want %v", text, got, want)
		}
	}
}

func TestKeysInFiles(t *testing.T) {
	const armour = "PRIVATE KEY-----\n"
	for _, text := range []string{
		"Use ghp_" + madeUp(36) + " to push.", "sk-ant-oat01-" + madeUp(90), "password:\n  " + madeUp(24),
		"psql postgres://me:" + madeUp(14) + "@db", `{"Authorization": "Bearer ` + madeUp(40) + `"}`,
		"curl a.test \\\n -s \\\n -f \\\n -H 'X-Api-Key: " + madeUp(20) + "'",
		"-----BEGIN " + armour + madeUp(64) + "\n" + madeUp(64) + "\n-----END " + armour,
	} {
		if m, found := InFile("SKILL.md", []byte("one\ntwo\n\n"+text)); !found || m.Line < 4 {
			t.Errorf("in %q it found %+v", text, m)
		}
	}
	for _, text := range []string{
		"export OPENAI_API_KEY=sk-...", "API_KEY=YOUR_KEY", "token: <your-token>", "key = sk-ant-api03-...",
		"curl -H 'Authorization: Bearer YOUR_API_KEY' a.test", `curl -H "Authorization: Bearer $TOKEN" a.test`, // gitleaks:allow
		"curl -u username:password a.test", "postgres://user:password@localhost/db", "ghp_" + strings.Repeat("x", 36),
		"AKIAIOSFODNN7" + "EXAMPLE", "api_key = 'sk-" + "1234567890abcdef'", "sk-" + "learn-is-a-library-for-python-3-and-more",
		"-----BEGIN " + armour + "MIIEv...\n-----END " + armour, "ghp_" + madeUp(36) + " # " + Waiver,
		"commit 9fceb02d0ae598e95dc970b74767f19372d61af8", "max_tokens = MAX_OUTPUT_TOKENS",
	} {
		if m, found := InFile("SKILL.md", []byte(text)); found {
			t.Errorf("in %q it found %+v", text, m)
		}
	}
}

func TestKeysInCommands(t *testing.T) {
	for command, want := range map[string]bool{
		"Bash(PGPASSWORD=Tr0ub-x psql:*)": true, "Bash(mysql -u root -pTr0ub:*)": true, "curl -su me:Tr0ub a.test": true,
		`curl -H "Authorization: Basic bWU6cHcxMg=="`: true, "sshpass -p Tr0ub ssh": true, // gitleaks:allow
		"Bash(gh auth token:*)": false, "Bash(mysql -u root -p:*)": false, "curl -u me:$PASSWORD a.test": false,
		"PGPASSWORD=$PW psql": false, "grep -E 'password=|secret='": false, "curl a.test; date -u +%H:%M": false,
		"docker run -u 1000:1000": false, "npx server@latest": false,
	} {
		if InCommand(command) != want {
			t.Errorf("%s holds a key: %v", command, !want)
		}
	}
}
