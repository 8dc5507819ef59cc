package install

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"pgregory.net/rapid"

	"github.com/aisb-runtime/aisb-runtime/internal/host/tomledit"
)

const binary = "/usr/local/bin/aisb-runtime"

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		panic(err)
	}
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// config writes a file and returns the options that install into it.
func config(t *testing.T, engine, text string) Options {
	t.Helper()
	o := Options{Engine: engine, Config: filepath.Join(t.TempDir(), "config"), Binary: binary}
	check(t, os.WriteFile(o.Config, []byte(text), 0o600))
	return o
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	check(t, err)
	if string(got) != want {
		t.Fatalf("%s holds\n%s\nwant\n%s", path, got, want)
	}
}

func run(t *testing.T, o Options, changes bool) Result {
	t.Helper()
	r, err := Run(o)
	check(t, err)
	if r.Changed != changes {
		t.Fatalf("changed is %v\n%s", r.Changed, r.Diff)
	}
	return r
}

// Each archive has files named CASE/before and CASE/after, and CASE/removed
// where uninstalling does not give the first one back.
func TestEdits(t *testing.T) {
	savedAs := map[string]func(string) string{
		"unix":    func(s string) string { return s },
		"windows": func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") },
	}
	for engine := range engines {
		archive, err := txtar.ParseFile("testdata/" + engine + ".txtar")
		check(t, err)
		files := map[string]string{}
		for _, f := range archive.Files {
			files[f.Name] = string(f.Data)
		}
		for file, before := range files {
			name, ok := strings.CutSuffix(file, "/before")
			if !ok {
				continue
			}
			removed, ok := files[name+"/removed"]
			if !ok {
				removed = before
			}
			for system, save := range savedAs {
				t.Run(engine+"/"+name+"/"+system, func(t *testing.T) {
					installsAndRemoves(t, engine, save(before), save(files[name+"/after"]), save(removed))
				})
			}
		}
	}
}

func installsAndRemoves(t *testing.T, engine, before, after, removed string) {
	t.Helper()
	o := config(t, engine, before)
	o.DryRun = true
	if r := run(t, o, true); !strings.Contains(r.Diff, binary) || r.Backup != "" {
		t.Errorf("a dry run gave %+v", r)
	}
	holds(t, o.Config, before)

	o.DryRun = false
	backup := run(t, o, true).Backup
	holds(t, o.Config, after)
	run(t, o, false)
	holds(t, backup, before)

	o.Uninstall = true
	run(t, o, true)
	holds(t, o.Config, removed)
	run(t, o, false)
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		engine, text, says string
		uninstall          bool
		args               []string
	}{
		{engine: "docker", text: "{\n\"debug\": true,\n}", says: "line 3 is not valid JSON"},
		{engine: "docker", text: "// ours\n{}", says: "line 1 is not valid JSON"},
		{engine: "docker", text: "{", says: "line 1 is not valid JSON", uninstall: true},
		{engine: "docker", text: "[]", says: "top level is not a JSON object"},
		{engine: "docker", text: `{"runtimes": []}`, says: `"runtimes" is not a JSON object`},
		{engine: "docker", text: "\xff\xfe{\x00}\x00", says: "save it as UTF-8"},
		{
			engine: "docker", text: `{"default-runtime": "aisb"}`, says: `change "default-runtime" first`,
			uninstall: true,
		},
		{engine: "docker", says: "shell", args: []string{"--policy", "/etc/my policy.toml"}},
		{engine: "podman", text: "[engine]\nruntime = crun\n", says: "line 2 is not valid TOML"},
		{engine: "podman", text: "engine = { runtime = 'crun' }\n", says: "cannot change engine.runtime_supports_json"},
		{
			engine: "podman", text: "engine.runtimes = { aisb = ['/a'] }\n", says: "cannot change engine.runtimes.aisb",
			uninstall: true,
		},
		{engine: "podman", text: "[engine]\nruntime = 'aisb'\n", says: "change engine.runtime first", uninstall: true},
		{engine: "podman", says: "cannot pass --profile", args: []string{"--profile", "ci"}},
		{engine: "containerd", text: "root = '/data'\n", says: `lacks a line "version = 2"`},
		{engine: "containerd", text: "version = '2'\n", says: "lacks a line"},
		{engine: "containerd", text: "disabled_plugins = ['cri']\n", says: "turns off CRI"},
		{
			engine: "containerd",
			text:   "version = 3\n[plugins.'io.containerd.cri.v1.runtime'.containerd]\ndefault_runtime_name = 'aisb'\n",
			says:   "default runtime", uninstall: true,
		},
		{engine: "crio", says: "the engines are"},
	} {
		t.Run(c.says, func(t *testing.T) {
			o := config(t, c.engine, c.text)
			o.Uninstall, o.Args = c.uninstall, c.args
			if _, err := Run(o); err == nil || !strings.Contains(err.Error(), c.says) {
				t.Errorf("got %v", err)
			}
			holds(t, o.Config, c.text)
			if entries, _ := os.ReadDir(filepath.Dir(o.Config)); len(entries) != 1 {
				t.Errorf("the directory holds %v", entries)
			}
		})
	}
}

func TestMissingFile(t *testing.T) {
	for engine := range engines {
		o := Options{
			Engine: engine, Config: filepath.Join(t.TempDir(), "new", "config"), Binary: binary, Uninstall: true,
		}
		run(t, o, false)
		if _, err := os.Stat(filepath.Dir(o.Config)); err == nil {
			t.Errorf("uninstalling from %s made a directory", engine)
		}
		o.Uninstall = false
		if r := run(t, o, true); r.Backup != "" {
			t.Errorf("nothing was backed up to %s", r.Backup)
		}
		run(t, o, false)
	}
}

func TestLinkAndModeAreKept(t *testing.T) {
	for _, dangling := range []bool{false, true} {
		o := config(t, "docker", "{}")
		target, mode := o.Config, os.FileMode(0o600)
		if dangling {
			check(t, os.Remove(target))
			mode = 0o644
		}
		o.Config += ".link"
		check(t, os.Symlink(filepath.Base(target), o.Config))
		run(t, o, true)
		_, err := os.Readlink(o.Config)
		check(t, err)
		info, err := os.Stat(target)
		check(t, err)
		if info.Mode() != mode || info.Size() < int64(len(binary)) {
			t.Errorf("the target has mode %v and %d bytes", info.Mode(), info.Size())
		}
	}
}

func TestDockerKeepsItsArgsUntilGivenOthers(t *testing.T) {
	o := config(t, "docker", "")
	o.Args = []string{"--policy", "/etc/team.toml"}
	run(t, o, true)
	o.Args = nil
	run(t, o, false)
	o.Args = []string{"--profile", "ci"}
	diff := run(t, o, true).Diff
	if !strings.Contains(diff, `-      "runtimeArgs": ["--policy", "/etc/team.toml"]`) ||
		!strings.Contains(diff, `+      "runtimeArgs": ["--profile", "ci"]`) {
		t.Error(diff)
	}
}

func TestPodmanInheritsTheListBelowIt(t *testing.T) {
	vendor := config(t, "podman", "engine.runtime_supports_json = ['crun']").Config
	system := config(t, "podman", "[engine]\nruntime_supports_json = ['aisb', 'runsc']").Config
	layers := []string{vendor, filepath.Join(t.TempDir(), "missing"), system}
	for file, want := range map[string][]string{system: {"crun"}, "/home/a/containers.conf": {"runsc"}} {
		if got := inheritedList(layers, file); !slices.Equal(got, want) {
			t.Errorf("%s inherits %q, want %q", file, got, want)
		}
	}
}

func TestDockerKeepsAnySetting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		texts := rapid.MapOf(rapid.StringMatching(`[x-z" \\é]{1,4}`), rapid.String().AsAny())
		settings := texts.Draw(t, "settings")
		if others := texts.Draw(t, "runtimes"); len(others) > 0 {
			settings["runtimes"] = others
		}
		before, _ := json.MarshalIndent(settings, "", rapid.SampledFrom([]string{"", "\t", "    "}).Draw(t, "indent"))

		after, err := editDocker(string(before), Options{Binary: binary})
		var got struct {
			Runtimes struct{ Aisb struct{ Path string } }
		}
		if err != nil || json.Unmarshal([]byte(after), &got) != nil || got.Runtimes.Aisb.Path != binary {
			t.Fatalf("installed: %s, %v", after, err)
		}
		if removed, err := editDocker(after, Options{Uninstall: true}); removed != string(before) {
			t.Fatalf("removed: %s, %v", removed, err)
		}
	})
}

func TestPodmanKeepsAnySetting(t *testing.T) {
	lines := rapid.SampledFrom([]string{
		"", "# [engine]", "  a = 1 # one", "b = '''\n[engine.runtimes]\n'''", "c = [\n 'x', # y\n]", "d.e = 'f'",
		"[engine]", " [ 'engine' . runtimes ] # ours", "[network]", "[[mounts]]", "runtimes.crun = ['/bin/crun']",
		"runtime_supports_json = []", "runtime_supports_json = [ # some\n'crun', {append = true}]",
	})
	rapid.Check(t, func(t *rapid.T) {
		original := strings.Join(rapid.SliceOfNDistinct(lines, 0, 8, rapid.ID).Draw(t, "lines"), "\n")
		before, err := tomledit.Parse(original)
		if err != nil {
			return // the generator does not know TOML's rules
		}
		text, err := editPodman(original, Options{Binary: binary})
		if err != nil {
			t.Fatal(err)
		}
		after, _ := tomledit.Parse(text)
		if paths, _ := after.List(tomledit.Key{"engine", "runtimes", name}); !slices.Equal(paths, []string{binary}) {
			t.Fatalf("installed:\n%s", text)
		}
		text, err = editPodman(text, Options{Uninstall: true})
		if err != nil {
			t.Fatal(err)
		}
		removed, _ := tomledit.Parse(text)
		if !reflect.DeepEqual(leaves(removed, nil), leaves(before, nil)) ||
			strings.Count(text, "# ") != strings.Count(original, "# ") {
			t.Fatalf("removed:\n%s", text)
		}
	})
}

// leaves returns each value in a table by its key. A table that holds none counts for nothing.
func leaves(d *tomledit.Document, table tomledit.Key) map[string]any {
	all := map[string]any{}
	values, _ := tomledit.Get[map[string]any](d, table)
	for name, value := range values {
		if _, isTable := value.(map[string]any); isTable {
			maps.Copy(all, leaves(d, table.And(name)))
		} else {
			all[table.And(name).String()] = value
		}
	}
	return all
}
