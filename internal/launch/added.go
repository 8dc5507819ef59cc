package launch

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// addedName is in a container's directory.
const addedName = "added.json"

// added is what the rules that were added to a running sandbox mean for the variables of a later exec.
type added struct {
	Version int `json:"version"`
	// Inspected has a method or path rule, if one was added.
	Inspected []rule.Rule `json:"inspected,omitempty"`
	// Env leads the tools of presets to their registries.
	Env []string `json:"env,omitempty"`
}

func (c *Container) readAdded() (added, error) {
	a, err := files.ReadJSON[added](filepath.Join(c.Dir(), addedName))
	if errors.Is(err, fs.ErrNotExist) {
		return added{Version: 1}, nil
	}
	return a, err
}

// AddVariables gives a sandbox's later execs the variables that it would have had if it had started with the rules.
// env has those of their presets.
func (c *Container) AddVariables(rules []rule.Rule, env []string) error {
	i := slices.IndexFunc(rules, rule.Rule.Narrow)
	if c.Plan().Door != spec.DoorSandbox || i < 0 && len(env) == 0 {
		return nil
	}
	a, err := c.readAdded()
	if err != nil {
		return err
	}
	if i >= 0 {
		a.Inspected = rules[i : i+1]
	}
	a.Env = spec.SetEnv(a.Env, env...)
	return files.WriteJSON(filepath.Join(c.Dir(), addedName), a)
}

// environ returns the variables of an exec that asks for env.
func (c *Container) environ(env []string) ([]string, error) {
	a, err := c.readAdded()
	if err != nil {
		return nil, err
	}
	for _, entry := range a.Env {
		name, _, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(env, func(own string) bool { return strings.HasPrefix(own, name+"=") }) {
			env = append(env, entry)
		}
	}
	n := c.Plan().Network
	n.Allow = append(a.Inspected, n.Allow...)
	return n.Environ(env), nil
}
