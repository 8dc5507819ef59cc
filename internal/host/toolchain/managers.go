package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// manager is a version manager. Its shims need the whole of its directory.
type manager struct {
	// dir is relative to the home unless absolute, and variable can move it.
	dir, variable string
	// only is the part of dir that is shown, where the rest is the user's data.
	only string
	// Any of these says that it is in use: dir on PATH, a program on PATH, or that projects link into dir.
	program string
	linked  bool
	// inHome says that its programs look for dir under HOME, so it is shown there too.
	inHome bool
	// pins are the files in and above a project that select its versions, and selectors the variables that do.
	pins, selectors []string
}

var managers = []manager{
	{dir: ".pyenv", variable: "PYENV_ROOT", pins: []string{".python-version"}, selectors: []string{"PYENV_VERSION"}},
	{dir: ".rbenv", variable: "RBENV_ROOT", pins: []string{".ruby-version"}, selectors: []string{"RBENV_VERSION"}},
	{dir: ".nodenv", variable: "NODENV_ROOT", pins: []string{".node-version"}, selectors: []string{"NODENV_VERSION"}},
	{dir: ".goenv", variable: "GOENV_ROOT", pins: []string{".go-version"}, selectors: []string{"GOENV_VERSION"}},
	{dir: ".nvm", variable: "NVM_DIR"},
	{dir: ".volta", variable: "VOLTA_HOME", inHome: true},
	{
		dir: ".asdf", variable: "ASDF_DATA_DIR", inHome: true,
		pins: []string{".tool-versions"}, selectors: []string{"ASDF_*_VERSION"},
	},
	{
		dir: miseDir, variable: "MISE_DATA_DIR", program: "mise", inHome: true,
		pins: []string{".tool-versions", "mise.toml", ".mise.toml"}, selectors: []string{"MISE_*_VERSION", "MISE_ENV"},
	},
	{dir: ".local/share/fnm", variable: "FNM_DIR"},
	{dir: ".local/share/uv/python", variable: "UV_PYTHON_INSTALL_DIR", linked: true},
	{dir: ".local/share/pnpm", variable: "PNPM_HOME", only: "global", linked: true},
	{dir: ".sdkman", variable: "SDKMAN_DIR", only: "candidates"},
	{dir: ".cargo", variable: "CARGO_HOME", only: "bin"},
	{
		dir: ".rustup", variable: "RUSTUP_HOME", program: "rustup", inHome: true,
		pins: []string{"rust-toolchain", "rust-toolchain.toml"}, selectors: []string{"RUSTUP_TOOLCHAIN"},
	},
	{dir: "go", only: "bin"},
	{dir: ".bun", variable: "BUN_INSTALL", only: "bin"},
	{dir: ".deno", variable: "DENO_INSTALL", only: "bin"},
	{dir: "miniconda3"},
	{dir: "anaconda3"},
	{dir: "miniforge3"},
	{dir: "/opt/conda"},
	{dir: "/home/linuxbrew/.linuxbrew"},
}

const (
	miseDir = ".local/share/mise"
	// miseConfig is where a sandbox gets the user's global configuration of mise.
	miseConfig = "/etc/mise/config.toml"
	maxPin     = 64 << 10
)

func (m manager) path(home string) string {
	dir := m.dir
	if moved := os.Getenv(m.variable); filepath.IsAbs(moved) {
		dir = moved
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(home, dir)
	}
	return filepath.Join(dir, m.only)
}

func (s *Search) addManagers(path []string) {
	var dirs []string // by both their names
	for _, dir := range path {
		dirs = append(dirs, dir, s.real(dir))
	}
	dirs = slices.Compact(dirs)
	for _, m := range managers {
		name := m.path(s.sandbox.Home)
		if !files.Exists(name) {
			continue
		}
		real, turns := files.Follow(name)
		inUse := m.linked || slices.ContainsFunc(dirs, func(dir string) bool {
			return files.Within(dir, real) || m.program != "" && files.Exists(filepath.Join(dir, m.program))
		})
		if inUse && !slices.ContainsFunc(append(turns, real), s.sandbox.InProject) && s.sandbox.CanMount(real) == nil {
			s.addManager(m, name, real)
		}
	}
}

func (s *Search) addManager(m manager, name, real string) {
	// Even where a mount shows it already, so that the mount cannot write it.
	s.view.Paths = append(s.view.Paths, real)
	s.view.Installations = append(s.view.Installations, real)
	s.names = append(s.names, name)
	if m.inHome {
		s.view.Aliases[m.dir] = real
	}
	for _, entry := range os.Environ() {
		variable, _, _ := strings.Cut(entry, "=")
		if matchesAny(m.selectors, variable) {
			s.view.Env = append(s.view.Env, entry)
		}
	}
	for _, pin := range m.pins {
		s.addPins(pin)
	}
	if m.dir == miseDir {
		config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(s.sandbox.Home, ".config"))
		s.copyPin(cmp.Or(os.Getenv("MISE_GLOBAL_CONFIG_FILE"), config+"/mise/config.toml"), miseConfig)
		// Trust protects the host from a project, which is the sandbox's job here.
		s.view.Env = append(s.view.Env, "MISE_TRUSTED_CONFIG_PATHS=/")
	}
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := filepath.Match(pattern, name) // the patterns are valid
		return matched
	})
}

// addPins copies the files of a name from above the project. What holds everywhere, or has no place, goes to the root.
func (s *Search) addPins(name string) {
	if name == ".tool-versions" {
		s.copyPin(filepath.Join(s.sandbox.Home, name), "/"+name)
	}
	var above []string
	for dir := s.sandbox.Dir; dir != "/"; {
		dir = filepath.Dir(dir)
		above = append(above, filepath.Join(dir, name))
	}
	for _, path := range slices.Backward(above) {
		if s.sandbox.CanCreate(path) {
			s.copyPin(path, path)
		} else if !s.sandbox.Has(path) {
			s.copyPin(path, "/"+name)
		}
	}
}

// copyPin copies a file that selects versions. Of mise's, it takes only the tools: the rest may set secrets.
func (s *Search) copyPin(source, destination string) {
	if info, err := os.Stat(source); err != nil || !info.Mode().IsRegular() || !filepath.IsAbs(source) {
		return
	}
	// A link into a repository of dotfiles keeps the name. One to some other file may have been planted.
	real, ok := s.follow(source)
	if !ok || !strings.HasSuffix(real, strings.TrimPrefix(filepath.Base(source), ".")) {
		s.leaveOut(source, errWritable(real))
		return
	}
	text, err := files.ReadAtMost(real, maxPin)
	if err == nil && (destination == miseConfig || strings.HasSuffix(destination, "mise.toml")) {
		text, err = onlyTools(text)
	}
	if err != nil {
		s.leaveOut(source, err)
		return
	}
	s.view.Files[destination] = string(text)
}

func onlyTools(config []byte) ([]byte, error) {
	var kept struct {
		Tools map[string]any `toml:"tools"`
	}
	if err := toml.Unmarshal([]byte(strings.TrimPrefix(string(config), "\ufeff")), &kept); err != nil {
		return nil, err
	}
	return toml.Marshal(kept)
}
