package spec

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const agentKey = "agent"

// BuiltInAgents returns the names of the agents that need no [Agent] table.
func BuiltInAgents() []string { return []string{"pi", "claude", "codex", "gemini", "opencode"} }

// Agent is an [agent.NAME] table of the host's configuration.
type Agent struct {
	// Hosts are allowed. The first is its API, to which the gate sends the variables in Keys.
	Hosts []string `toml:"hosts"`
	Keys  []string `toml:"keys"`
	// BaseURL is the variable that names another API.
	BaseURL string `toml:"base-url"`
	// Args come before the user's own.
	Args []string `toml:"args"`

	// Dir is its configuration, in the home. The other names are in that.
	Dir          string   `toml:"dir"`
	Settings     string   `toml:"settings"`
	Instructions string   `toml:"instructions"`
	Copy         []string `toml:"copy"`
	Guards       []string `toml:"guards"`
	// These are keys of its settings.
	Drop    []string `toml:"drop"`
	Force   []string `toml:"force"`
	Servers string   `toml:"mcp-servers"`
}

func (f *File) parseAgents(tables table) error {
	f.agents = map[string]Agent{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		agent, err := parseAgent(name, tables[name])
		if err != nil {
			return fmt.Errorf("%s: agent.%s: %w", f.Path, name, err)
		}
		f.agents[name] = agent
	}
	return nil
}

func parseAgent(name string, node any) (a Agent, err error) {
	const hint = "\nhint: [agent.NAME] takes the lists hosts, keys, args, copy, guards, drop and force, " +
		"and the texts base-url, dir, settings, instructions and mcp-servers"
	if slices.Contains(BuiltInAgents(), name) {
		return a, errors.New("that agent is built in\nhint: give yours another name")
	}
	if _, isTable := node.(table); !isTable || name == "" || strings.Contains(name, "/") {
		return a, errors.New("not a table with the name of a command" + hint)
	}
	text, err := toml.Marshal(node)
	if err != nil {
		return a, err
	}
	err = toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(&a)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		return a, fmt.Errorf("unknown key %s"+hint, strings.Join(unknown.Errors[0].Key(), "."))
	} else if err != nil {
		return a, errors.New("a value is of the wrong kind" + hint)
	}
	if a.Dir == "~" {
		a.Dir = "."
	}
	a.Dir = strings.TrimPrefix(a.Dir, "~/")
	return a, a.check()
}

func (a Agent) check() error {
	for _, host := range a.Hosts {
		if _, err := rule.ParseTarget(host); err != nil {
			return fmt.Errorf("hosts: %w", err)
		}
	}
	for _, key := range a.Keys {
		if _, err := parseEnvName(key); err != nil {
			return fmt.Errorf("keys: %w", err)
		}
	}
	names := slices.DeleteFunc(slices.Concat([]string{a.Settings, a.Instructions}, a.Copy, a.Guards),
		func(name string) bool { return name == "" })
	isPath := func(name string) bool { return strings.Contains(name, "/") || name == "." || name == ".." }
	switch {
	case len(a.Keys) > 0 && len(a.Hosts) == 0:
		return errors.New("keys are sent to the first of hosts, and there is none\nhint: add hosts = [\"api.example.com\"]")
	case (a.Dir != "" || len(names) > 0) && !filepath.IsLocal(a.Dir):
		return errors.New("dir is not a directory in the home\nhint: write it as in dir = \"~/.config/example\"")
	case slices.ContainsFunc(names, isPath):
		return errors.New("settings, instructions, copy and guards take names in dir, not paths")
	case a.Settings == "" && (len(a.Drop)+len(a.Force) > 0 || a.Servers != ""):
		return errors.New("drop, force and mcp-servers are keys of settings, and that is not given")
	case a.Settings != "" && !slices.Contains([]string{".json", ".jsonc", ".toml"}, filepath.Ext(a.Settings)):
		return errors.New("settings is neither JSON nor TOML\nhint: list a file of another format under copy")
	}
	return nil
}

// Agents returns the agents that the host's configuration defines.
func (src Sources) Agents() map[string]Agent {
	var agents map[string]Agent
	for _, f := range src.Config {
		if agents == nil {
			agents = maps.Clone(f.agents)
		}
		maps.Copy(agents, f.agents)
	}
	return agents
}

// AgentNames returns the built-in agents, and then the user's.
func (p Policy) AgentNames() []string {
	return append(BuiltInAgents(), slices.Sorted(maps.Keys(p.Agents))...)
}

// KnowsAgent reports whether a name is among [Policy.AgentNames].
func (p Policy) KnowsAgent(name string) bool { return slices.Contains(p.AgentNames(), name) }

// resolveAgent checks the agent's name, which may be in any case if it is built in.
func (p *Policy) resolveAgent() (err error) {
	if p.Agent == "" || p.KnowsAgent(p.Agent) {
		return nil
	}
	p.Agent, err = parseChoice(p.Agent, p.AgentNames()...)
	if err != nil {
		return fmt.Errorf("agent: %w", err)
	}
	return nil
}

func parseAgentName(s string) (string, error) {
	if s == "" {
		return parseChoice(s, BuiltInAgents()...)
	}
	return s, nil
}

// WantsLogin reports whether a sandbox's agent is to get its stored login.
func (p Policy) WantsLogin() bool {
	if p.Login != nil {
		return *p.Login
	}
	return !p.Temp && !p.EphemeralHome
}
