package launch

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const madeUpKey = "made-up-key-0123456789"

// plan plans a sandbox for a new user, and fails if that leaves a file in their home.
func plan(t *testing.T, flags string) *Plan {
	t.Helper()
	home := t.TempDir()
	for _, name := range []string{"HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR"} {
		t.Setenv(name, filepath.Join(home, name))
	}
	t.Setenv("ANTHROPIC_API_KEY", madeUpKey)
	t.Setenv("ANTHROPIC_BASE_URL", "")
	t.Chdir(t.TempDir())
	var given []spec.Flag
	for flag := range strings.FieldsSeq(flags) {
		name, value, _ := strings.Cut(flag, "=")
		given = append(given, spec.Flag{Name: name, Value: value})
	}
	r := Request{Door: spec.DoorSandbox, Root: filepath.Join(home, "state"), Name: "box", Command: []string{"true"}}
	if _, err := r.Resolve("", given); err != nil {
		t.Fatal(err)
	}
	p, err := NewPlan(r)
	if err != nil {
		t.Fatal(err)
	}
	if made, _ := os.ReadDir(home); len(made) > 0 {
		t.Errorf("planning made %v", made)
	}
	return p
}

func TestResourcesOfAPlan(t *testing.T) {
	for flags, want := range map[string]string{
		"":                        "cgroup scratch rootfs direct home network",
		"temp=true":               "cgroup scratch rootfs temp network",
		"review=true record=~/r":  "cgroup scratch rootfs review home record network",
		"agent=claude temp=true":  "cgroup scratch rootfs temp network",
		"env=ANTHROPIC_API_KEY":   "cgroup scratch rootfs direct home network",
		"ephemeral-home=true":     "cgroup scratch rootfs direct network",
		"temp=true home-volume=h": "cgroup scratch rootfs temp home network",
	} {
		t.Run(flags, func(t *testing.T) {
			// These are the ones whose order matters to one another.
			ordered := strings.Fields("cgroup scratch rootfs direct temp review home record network")
			var got []string
			for _, resource := range plan(t, flags).resources {
				kind := resource.Kind()
				if slices.Contains(ordered, kind) {
					got = append(got, kind)
				}
				if !slices.ContainsFunc(kinds, func(k store.Kind) bool { return k.New().Kind() == kind }) {
					t.Errorf("no other process could release %s", kind)
				}
				if entry, err := json.Marshal(resource); err != nil || strings.Contains(string(entry), madeUpKey) {
					t.Errorf("the journal would have %s, %v", entry, err)
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}

func TestPlanHasTheAgentsDefaults(t *testing.T) {
	if n := plan(t, "").Network; len(n.Allow)+len(n.Secrets) > 0 {
		t.Errorf("without an agent, the network is %s", n)
	}
	p := plan(t, "agent=claude")
	if !strings.Contains(p.Network.String(), "secret ANTHROPIC_API_KEY=") || len(p.Network.Allow) == 0 {
		t.Errorf("the network is %s", p.Network)
	}
	standIn := p.Network.StandIns["ANTHROPIC_API_KEY"]
	if !slices.Contains(p.Spec.Process.Env, "ANTHROPIC_API_KEY="+standIn) {
		t.Errorf("the variables are %q", p.Spec.Process.Env)
	}
}

func TestKindsHaveDistinctNames(t *testing.T) {
	seen := map[string]bool{}
	for _, kind := range kinds {
		name := kind.New().Kind()
		if seen[name] {
			t.Errorf("two kinds are called %s", name)
		}
		seen[name] = true
	}
}
