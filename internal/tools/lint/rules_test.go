package lint

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestRules(t *testing.T) {
	set, err := loadRules()
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(3, 4))
	madeUp := func(n int) string {
		const alphabet = "BCDFGHJKLMNPQRSTVWXZbcdfghjklmnpqrstvwxz0123456789"
		text := make([]byte, n)
		for i := range text {
			text[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(text)
	}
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
		var want []match
		if c.rule != "" {
			want = []match{{rule: c.rule, number: c.line}}
		}
		got := set.find(c.path, []byte(c.text))
		if !slices.EqualFunc(got, want, func(a, b match) bool { return a.rule == b.rule && a.number == b.number }) {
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
