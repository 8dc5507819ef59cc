package layout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// manager is a version manager. Its shims need the whole of its directory.
type manager struct {
	// dir is relative to the home unless absolute, and variable can move it.
	dir, variable string
	// only is the part of dir that is shown, where the rest is the user's data.
	only string
	// with is a second directory that its programs need.
	with *manager
	// inHome says that they look for dir under HOME, so it is shown there too.
	inHome bool
	// linked says that projects link into dir, which need not be on PATH.
	linked bool
}

var managers = []manager{
	{dir: ".pyenv", variable: "PYENV_ROOT"},
	{dir: ".rbenv", variable: "RBENV_ROOT"},
	{dir: ".nodenv", variable: "NODENV_ROOT"},
	{dir: ".goenv", variable: "GOENV_ROOT"},
	{dir: ".nvm", variable: "NVM_DIR"},
	{dir: ".volta", variable: "VOLTA_HOME", inHome: true},
	{dir: ".asdf", variable: "ASDF_DATA_DIR", inHome: true},
	{dir: ".local/share/mise", variable: "MISE_DATA_DIR", inHome: true},
	{dir: ".local/share/fnm", variable: "FNM_DIR"},
	{dir: ".local/share/uv/python", variable: "UV_PYTHON_INSTALL_DIR", linked: true},
	{dir: ".sdkman", variable: "SDKMAN_DIR", only: "candidates"},
	{
		dir: ".cargo", variable: "CARGO_HOME",
		only: "bin", with: &manager{dir: ".rustup", variable: "RUSTUP_HOME", inHome: true},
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

// credentialFiles are hidden wherever a toolchain has them, relative to its top.
var credentialFiles = []string{
	"credentials", "credentials.toml", ".credentials.json", "auth.json",
	".netrc", ".npmrc", ".pypirc", ".condarc", "pip.conf",
	"etc/npmrc", "versions/node/*/etc/npmrc", "versions/*/etc/npmrc", "versions/*/pip.conf",
	"installs/node*/*/etc/npmrc", "node-versions/*/installation/etc/npmrc", "tools/image/node/*/etc/npmrc",
	"maven/*/conf/settings.xml",
}

var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// commandDir holds a link to the command where its place on PATH is not shown.
var commandDir = filepath.Join(filepath.Dir(pid1.Path), "bin")

func (m manager) path(home string) string {
	dir := m.dir
	if moved := os.Getenv(m.variable); filepath.IsAbs(moved) {
		dir = moved
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(home, dir)
	}
	return filepath.Join(dir, m.only)
}

func hostPath() []string {
	dirs := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		return !filepath.IsAbs(dir)
	})
	for i, dir := range dirs {
		dirs[i] = filepath.Clean(dir)
	}
	return dirs
}

func (s *Sandbox) showTools() error {
	for _, dir := range s.Policy.Tools {
		if err := s.showTool(dir); err != nil {
			return fmt.Errorf("tool %s: %w\nhint: name the directory that the toolchain is installed in", dir, err)
		}
	}
	if s.Policy.NoTools || s.Policy.Image != "" { // the host's programs need the host's libraries
		return nil
	}
	path := hostPath()
	for _, dir := range slices.Clone(path) {
		path = append(path, files.Real(dir))
	}
	for _, m := range managers {
		dir := m.path(s.Host.Home)
		if !m.linked && !slices.ContainsFunc(path, func(entry string) bool { return files.Within(entry, dir) }) {
			continue
		}
		for m := &m; m != nil; m = m.with {
			if err := s.showManager(*m); err != nil {
				return err
			}
		}
	}
	return s.showCommand()
}

func (s *Sandbox) showManager(m manager) error {
	dir := m.path(s.Host.Home)
	if !files.Exists(dir) || s.checkTool(dir) != nil {
		return nil
	}
	if err := s.showTool(dir); err != nil || !m.inHome {
		return err
	}
	return s.bindPublic(dir, filepath.Join(spec.SandboxHome, m.dir))
}

// checkTool refuses a directory that would show far more than a toolchain.
func (s *Sandbox) checkTool(dir string) error {
	if files.Within(files.Real(s.Host.Home), files.Real(dir)) {
		return errors.New("it is or holds your home directory")
	}
	return checkDestination(dir)
}

func (s *Sandbox) showTool(dir string) error {
	if err := s.checkTool(dir); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	// Programs know their installation by either name.
	for _, name := range slices.Compact([]string{dir, files.Real(dir)}) {
		if !s.shows(name) {
			if err := s.bindPublic(dir, name); err != nil {
				return err
			}
		}
		s.tools = append(s.tools, name)
	}
	return nil
}

// shows reports whether a host path is there inside, under the same name.
func (s *Sandbox) shows(path string) bool {
	within := func(dir string) bool { return files.Within(path, dir) }
	return isSystem(path) && s.Policy.Image == "" || within(s.Layout.Dir) || slices.ContainsFunc(s.tools, within) ||
		slices.ContainsFunc(s.Policy.Mounts, func(m spec.Mount) bool {
			return m.Source == m.Destination && within(m.Source)
		})
}

// showCommand shows the installation of a command that lies outside all that.
func (s *Sandbox) showCommand() error {
	found, err := exec.LookPath(s.Layout.Args[0])
	if err != nil {
		return nil //nolint:nilerr // the sandbox reports a missing command itself
	}
	if !filepath.IsAbs(found) && (!s.Shape.Project || filepath.IsLocal(found)) || s.Layout.Args[0] == pid1.Path {
		return nil // it is in the workspace, or is ours
	}
	if found, err = filepath.Abs(found); err != nil {
		return err
	}
	// An earlier run could have planted a link here to choose what we show.
	if dir := files.Real(filepath.Dir(found)); files.Within(found, s.Layout.Dir) || files.Within(dir, s.Layout.Dir) {
		return nil
	}
	program := files.Real(found)
	if !s.shows(program) {
		installation := installationOf(program)
		if s.checkTool(installation) != nil || files.Within(s.Layout.Dir, installation) {
			installation = program
		}
		if err := s.showTool(installation); err != nil {
			return fmt.Errorf("show the command %s: %w", program, err)
		}
	}
	if !s.shows(filepath.Dir(found)) {
		link := filepath.Join(commandDir, filepath.Base(found))
		s.links[link] = program
		if strings.Contains(s.Layout.Args[0], "/") {
			s.Layout.Args[0] = link
		}
	}
	return nil
}

// installationOf returns the directory that a program needs around it, or the
// program alone where that cannot be told.
func installationOf(program string) string {
	if before, _, ok := strings.Cut(program, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	if rest, ok := strings.CutPrefix(program, "/opt/"); ok {
		name, _, _ := strings.Cut(rest, "/")
		return "/opt/" + name
	}
	prefix := filepath.Dir(filepath.Dir(program))
	if files.Exists(prefix+"/pyvenv.cfg") || files.Exists(prefix+"/conda-meta") {
		return prefix
	}
	return program
}

// credentials returns the credential files of the toolchains, and of /usr/local.
func (s *Sandbox) credentials() (found []string) {
	for _, dir := range append([]string{"/usr", "/usr/local"}, s.tools...) {
		for _, pattern := range credentialFiles {
			matches, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are valid
			for _, match := range matches {
				found = append(found, files.Real(filepath.Join(dir, match)))
			}
		}
	}
	return found
}

// searchPath rebuilds PATH from the entries that lead somewhere inside.
func (s *Sandbox) searchPath() string {
	var dirs []string
	for path := range s.links {
		if filepath.Dir(path) == commandDir {
			dirs = append(dirs, commandDir)
		}
	}
	for _, tool := range s.Policy.Tools {
		onPath := slices.ContainsFunc(hostPath(), func(dir string) bool { return files.Within(dir, tool) })
		if s.Policy.Image != "" || !onPath {
			dirs = append(dirs, cmp.Or(existing(tool+"/bin"), tool))
		}
	}
	if s.Policy.Image != "" {
		return strings.Join(append(dirs, s.imagePath()), ":")
	}
	for _, dir := range append(hostPath(), systemPath...) {
		if !s.shows(dir) {
			dir = files.Real(dir)
		}
		if s.shows(dir) && files.Exists(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return strings.Join(dirs, ":")
}

// imagePath returns the image's PATH, or the usual one.
func (s *Sandbox) imagePath() string {
	path := ""
	for _, entry := range s.Image.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return cmp.Or(path, strings.Join(systemPath, ":"))
}

func existing(path string) string {
	if files.Exists(path) {
		return path
	}
	return ""
}
