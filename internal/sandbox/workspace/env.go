package workspace

import (
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ambient are the variables, besides LC_*, that pass without being named.
var ambient = []string{"TERM", "COLORTERM", "LANG", "TZ"}

func (w *Workspace) setEnvironment() {
	env := spec.SetEnv(spec.SetEnv(slices.Clone(w.Image.Env), "HOME="+spec.SandboxHome), "PATH="+w.searchPath())
	for _, preset := range w.Policy.AllowedPresets() {
		env = append(env, preset.Env...)
	}
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if slices.Contains(ambient, name) || strings.HasPrefix(name, "LC_") || slices.Contains(w.Policy.Env, name) {
			env = spec.SetEnv(env, entry)
		}
	}
	for _, name := range w.Policy.Env {
		if _, set := os.LookupEnv(name); !set {
			w.Warnings = append(w.Warnings, "env: "+name+" is not set here, so it is not set in the sandbox")
		}
	}
	w.Layout.Env = env
}
