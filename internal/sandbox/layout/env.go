package layout

import (
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ambient are the variables, besides LC_*, that pass without being named.
var ambient = []string{"TERM", "COLORTERM", "LANG", "TZ"}

func (s *Sandbox) setEnvironment() {
	env := spec.SetEnv(spec.SetEnv(slices.Clone(s.Image.Env), "HOME="+spec.SandboxHome), "PATH="+s.searchPath())
	for _, preset := range s.Policy.AllowedPresets() {
		env = append(env, preset.Env...)
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(ambient, name) || strings.HasPrefix(name, "LC_") || slices.Contains(s.Policy.Env, name) {
			env = spec.SetEnv(env, entry)
		}
	}
	for _, name := range s.Policy.Env {
		if _, set := os.LookupEnv(name); !set {
			s.Warnings = append(s.Warnings, "env: "+name+" is not set here, so it is not set in the sandbox")
		}
	}
	s.Layout.Env = env
}
