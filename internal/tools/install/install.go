// Package install registers the runtime in a container engine's configuration.
//
// The file is its administrator's: an edit changes the bytes that it must, and
// leaves order, comments and layout as they were.
package install

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
)

// name is what the engines call the runtime.
const name = "aisb"

// UngatedBuilds is what a user of Docker must know. dockerd has no supported setting for BuildKit's runtime.
const UngatedBuilds = "docker build is not gated: BuildKit runs its steps under runc, whatever the default runtime is\n" +
	"hint: to gate a build, make aisb the default-runtime and build with DOCKER_BUILDKIT=0"

// Options says what to change.
type Options struct {
	Engine    string   // docker, podman or containerd
	Config    string   // the engine's configuration file; its usual one if empty
	Binary    string   // the runtime's absolute path
	Args      []string // global flags for the engine to pass to the runtime
	Uninstall bool
	DryRun    bool
}

// Result says what changed or, in a dry run, what would.
type Result struct {
	Engine  string `json:"engine"`
	Config  string `json:"config"`
	Changed bool   `json:"changed"`
	DryRun  bool   `json:"dryRun"`
	Diff    string `json:"diff,omitempty"`
	Backup  string `json:"backup,omitempty"` // holds the file as it was before
	Reload  string `json:"reload,omitempty"` // the command that makes the engine notice
}

type engine struct {
	config    func() (string, error)
	reload    string // after installing
	restart   string // after uninstalling: a reload does not notice a key that is gone
	takesArgs bool
	edit      func(text string, o Options) (string, error)
}

var engines = map[string]engine{
	"docker": {
		fixed("/etc/docker/daemon.json"), "systemctl reload docker", "systemctl restart docker", true, editDocker,
	},
	"podman": {podmanConfig, "", "", false, editPodman},
	"containerd": {
		fixed("/etc/containerd/config.toml"), "systemctl restart containerd", "systemctl restart containerd", false,
		editContainerd,
	},
}

func fixed(path string) func() (string, error) {
	return func() (string, error) { return path, nil }
}

// Run registers the runtime, or removes it. Repeating it changes nothing.
func Run(o Options) (Result, error) {
	e, ok := engines[o.Engine]
	if !ok {
		return Result{}, fmt.Errorf("unknown engine %q\n"+
			"hint: the engines are docker, podman and containerd (for Kubernetes)", o.Engine)
	}
	if len(o.Args) > 0 && !e.takesArgs {
		return Result{}, fmt.Errorf("%s cannot pass %s to a runtime\n"+
			"hint: put the policy in /etc/aisb/config.toml", o.Engine, o.Args[0])
	}
	var err error
	if o.Config == "" {
		o.Config, err = e.config()
	} else {
		o.Config, err = filepath.Abs(o.Config)
	}
	if err != nil {
		return Result{}, err
	}

	result, err := e.apply(o)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return Result{}, fmt.Errorf("%s is left as it was: %w\n"+
			"hint: use sudo, or name your own engine's file with --config", o.Config, err)
	case err != nil:
		return Result{}, fmt.Errorf("%s is left as it was: %w", o.Config, err)
	}
	return result, nil
}

func (e engine) apply(o Options) (Result, error) {
	f, err := readFile(o.Config)
	if err != nil {
		return Result{}, err
	}
	text, _ := bytes.CutPrefix(f.data, []byte("\uFEFF"))
	if !utf8.Valid(text) || bytes.ContainsRune(text, 0) {
		return Result{}, errors.New("it is not UTF-8 text\nhint: save it as UTF-8")
	}
	edited, err := e.edit(string(text), o)
	if err != nil {
		return Result{}, err
	}

	r := Result{Engine: o.Engine, Config: o.Config, DryRun: o.DryRun, Changed: edited != string(text)}
	if !r.Changed {
		return r, nil
	}
	r.Diff, r.Reload = string(diff.Diff(o.Config, text, o.Config, []byte(edited))), e.reload
	if o.Uninstall {
		r.Reload = e.restart
	}
	if !o.DryRun {
		bom := f.data[:len(f.data)-len(text)]
		r.Backup, err = f.replace(append(bytes.Clone(bom), edited...))
	}
	return r, err
}

// errIsDefault refuses to leave an engine with a default runtime that it lacks.
func errIsDefault(key string) error {
	return fmt.Errorf("%s is the default runtime\nhint: change %s first", name, key)
}
