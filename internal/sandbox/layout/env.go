package layout

import (
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ambient are the variables, besides LC_*, that pass without being named.
var ambient = append([]string{"LANG", "LANGUAGE", "TZ"}, terminalVariables...)

func (s *Sandbox) setEnvironment() {
	s.Layout.Env = slices.Clone(s.Image.Env)
	s.applyPresets()
	s.describeTerminal()
	// Of two entries for a name, the later holds.
	env := spec.SetEnv(nil, slices.Concat(
		[]string{"USER=" + s.account.name, "LOGNAME=" + s.account.name, "SHELL=" + s.shell},
		s.toolVariables(), s.Layout.Env,
		[]string{"HOME=" + s.account.home, "PATH=" + s.searchPath()},
	)...)
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		passes := slices.Contains(ambient, name) || strings.HasPrefix(name, "LC_")
		if s.runsAsBuilt() { // a task must not depend on where its operator lives
			passes = slices.Contains(terminalVariables, name)
		}
		if passes || slices.Contains(s.Policy.Env, name) {
			env = spec.SetEnv(env, entry)
		}
	}
	s.Layout.Env = env
}
