package spec_test

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestAgentTables(t *testing.T) {
	const mine = "[agent.mine]\nhosts = ['api.test']\nkeys = ['MY_KEY']\ndir = '~/.mine'\nsettings = 'a.toml'\n"
	p := given{config: mine, flags: "agent=mine"}.must(t)
	wantEqual(t, "the agent", p.Agents[p.Agent],
		spec.Agent{Hosts: []string{"api.test"}, Keys: []string{"MY_KEY"}, Dir: ".mine", Settings: "a.toml"})
	wantEqual(t, "a built-in name", given{flags: "agent=Claude"}.must(t).Agent, "claude")

	for g, want := range map[given]string{
		{config: mine, flags: "agent=yours"}:                     "opencode, mine",
		{policy: mine}:                                           "may not define an agent",
		{config: "[agent.claude]\nargs = []"}:                    "built in",
		{config: "[agent]\nhosts = ['a.test']"}:                  "not a table",
		{config: "[agent.a]\nhost = ['a.test']"}:                 "unknown key host",
		{config: "[agent.a]\nhosts = 'a.test'"}:                  "wrong kind",
		{config: "[agent.a]\nhosts = ['a b']"}:                   "hosts:",
		{config: "[agent.a]\nkeys = ['K']"}:                      "there is none",
		{config: "[agent.a]\ndir = '/etc'"}:                      "not a directory in the home",
		{config: "[agent.a]\ncopy = ['x']"}:                      "not a directory in the home",
		{config: "[agent.a]\ndir = '.a'\ncopy = ['../.ssh']"}:    "not paths",
		{config: "[agent.a]\ndir = '.a'\nsettings = 'conf.yml'"}: "neither JSON nor TOML",
		{config: "[agent.a]\ndir = '.a'\nforce = ['deny']"}:      "keys of settings",
	} {
		_, err := g.resolve()
		wantError(t, err, want)
	}
}
