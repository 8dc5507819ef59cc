package spec_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// testRegistries is a host with npm and without cargo.
var testRegistries = map[string]spec.Finder{
	"npm": func(spec.Policy) (spec.Expansion, error) {
		r, err := rule.Parse("GET mirror.test/npm/**")
		return spec.Expansion{Rules: []rule.Rule{r}}, err
	},
	"cargo": func(spec.Policy) (spec.Expansion, error) { return spec.Expansion{}, errors.New("no cargo") },
}

func TestPresets(t *testing.T) {
	const npm = "[GET mirror.test/npm/**]"
	for _, c := range []struct {
		given
		allow string
	}{
		{given{flags: "allow=@NPM,@npm"}, npm},
		{given{env: "AISB_ALLOW=@openai"}, "[api.openai.com:443 auth.openai.com:443 chatgpt.com:443]"},
		{given{config: "preset.cargo = ['a.test']", flags: "allow=@cargo"}, "[a.test]"},
		{given{config: "preset.github = 'a.test, b.test'", flags: "allow=@github"}, "[a.test b.test]"},
		{given{config: "preset.ours = ['a.test']", policy: "allow = ['@ours']"}, "[a.test]"},
		// A preset that comes to nothing does no harm where it is not needed.
		{given{config: "allow = ['@cargo']", flags: "net=none"}, "[]"},
		{given{config: "ceiling = ['@cargo']"}, "[]"},
		{given{annotations: "allow=@npm"}, npm},
		{given{config: "ceiling = ['@npm']", annotations: "allow=@npm"}, npm},
		{given{config: "ceiling = ['mirror.test']", annotations: "allow=@npm"}, npm},
		{given{config: "allow = ['@npm']", annotations: "net=deny"}, "[]"},
	} {
		p := c.must(t)
		wantEqual(t, fmt.Sprint(c.given), fmt.Sprint(p.Allow), c.allow)
		wantEqual(t, fmt.Sprint(c.given, " has a preset"), len(p.AllowedPresets()) == 1, len(p.Allow) > 0)
	}
	wantEqual(t, "deny", fmt.Sprint(given{flags: "deny=@npm"}.must(t).Deny), npm)
}

func TestPresetRefusals(t *testing.T) {
	for g, want := range map[given]string{
		{flags: "allow=@cargo"}:                                              "preset.cargo",
		{config: "preset.npm = []", flags: "allow=@npm"}:                     "preset.npm",
		{flags: "allow=@nmp"}:                                                "@github-read, @internet, @npm",
		{flags: "allow=@a.test"}:                                             "only letters",
		{flags: "allow=@npm net=deny"}:                                       "would do nothing",
		{config: "preset.a = ['@npm']"}:                                      "preset.a: rule",
		{config: "preset = 'npm'"}:                                           "not a table",
		{policy: "preset.npm = ['a.test']"}:                                  "may not define",
		{config: "profile.p.preset.npm = ['a.test']"}:                        "[preset] table",
		{annotations: "preset=a.test"}:                                       "[preset] table",
		{config: "ceiling = ['a.test']", annotations: "allow=@npm"}:          "ceiling",
		{config: "ceiling = ['@npm']", annotations: "allow=mirror.test"}:     "ceiling",
		{config: "ceiling = ['@github-read']", annotations: "allow=@github"}: "ceiling",
	} {
		_, err := g.resolve()
		wantError(t, err, want)
	}
}

func TestGitHubReadCannotWrite(t *testing.T) {
	for _, c := range []struct {
		method, host, path string
		reads              bool
	}{
		{"GET", "github.com", "/acme/x.git/info/refs", true},
		{"POST", "github.com", "/acme/x.git/git-upload-pack", true},
		{"GET", "api.github.com", "/repos/acme/x", true},
		{"POST", "github.com", "/acme/x.git/git-receive-pack", false},
		{"POST", "api.github.com", "/gists", false},
	} {
		for preset, want := range map[string]bool{"@github-read": c.reads, "@github": true} {
			policy := rule.NewPolicy(given{flags: "allow=" + preset}.must(t).Allow, nil)
			got := policy.Request(rule.Target{Name: c.host, Port: 443}, nil, c.method, c.path)
			wantEqual(t, fmt.Sprint(preset, c), got.Allowed, want)
		}
	}
}

func TestAPresetAddedLaterUsesTheConfiguredProxy(t *testing.T) {
	config, err := spec.ParseFile("/etc/aisb/config.toml", []byte("upstream-proxy = 'proxy.test:3128'"))
	if err != nil {
		t.Fatal(err)
	}
	var proxy string
	find := func(p spec.Policy) (spec.Expansion, error) {
		proxy = p.Proxy.Address
		return testRegistries["npm"](p)
	}
	src := spec.Sources{Config: []*spec.File{config}, Registries: map[string]spec.Finder{"npm": find}}
	if _, err := src.Rules("@npm"); err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "the proxy", proxy, "proxy.test:3128")
}
