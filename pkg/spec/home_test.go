package spec_test

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestStrongerSourceChoosesTheHome(t *testing.T) {
	for g, want := range map[given]string{
		{}: "own",
		{config: "home-volume='a'", env: "AISB_EPHEMERAL_HOME=1"}:  "",
		{config: "ephemeral-home=true", flags: "home-volume=b"}:    "b",
		{config: "home-volume='a'", flags: "ephemeral-home=false"}: "a",
	} {
		wantEqual(t, "home", g.must(t).Home("own"), want)
	}
	for flags, reason := range map[string]string{
		"home-volume=a ephemeral-home=true": "contradicts",
		"agents-dir=a no-agents=true":       "contradicts",
		"agents-dir=":                       "empty",
		"thinking=xhihg":                    "off, minimal, low, medium, high, xhigh, max, host",
		"agent=pie":                         "pi, claude, codex",
	} {
		_, err := given{flags: flags}.resolve()
		wantError(t, err, reason)
	}
}

func TestTenantOnlyDeclinesTheHostsDirectories(t *testing.T) {
	for _, annotation := range []string{
		"agents-dir=/a", "pi-dir=/a", "home-volume=a", "no-agents=false", "no-pi-config=false",
	} {
		_, err := given{config: "no-agents=true\nno-pi-config=true", annotations: annotation}.resolve()
		wantError(t, err, "may not")
	}
	got := given{config: "pi-dir='~/pi'", annotations: "no-agents=true no-pi-config=true agent=pi thinking=LOW"}.must(t)
	wantEqual(t, "policy", got, spec.Policy{
		PiDir: "/home/me/pi", NoAgents: true, NoPiConfig: true, Agent: "pi", Thinking: "low",
	})
}

func TestBundleCannotReplaceTheAgentsDirectory(t *testing.T) {
	s := engineSpec()
	m := mountAt(harden(t, spec.DoorEngine, s, "agents-dir=skills", testHost), spec.SandboxAgents)
	if m.Source != "/work/skills" || spec.IsWritable(m) {
		t.Errorf("got the mount %+v, want /work/skills read-only", m)
	}
	s.Mounts = append(s.Mounts, specs.Mount{Type: "tmpfs", Destination: "/home//sandbox/.agents/skills"})
	harden(t, spec.DoorEngine, s, "", testHost)
	_, err := spec.Harden(spec.DoorEngine, "id", s, spec.Policy{AgentsDir: "/skills"}, testHost)
	wantError(t, err, "would replace")
}
