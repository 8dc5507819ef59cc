package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// stores hold nothing but packages, which refer to each other.
var stores = []string{"/nix/store", "/gnu/store"}

// prefixParts are what a Unix program needs of the directory above its bin. Its settings and data lie in others.
var prefixParts = []string{"bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share", "man"}

// A kind of installation is known by a marker, which is a path from its top.
type kind struct {
	marker string
	// parts are shown besides prefixParts, unless it is shown whole.
	parts []string
	whole bool
}

var kinds = []kind{
	{marker: "conda-meta", whole: true},
	{marker: "pyvenv.cfg", parts: []string{"pyvenv.cfg", ".gitignore", "CACHEDIR.TAG", ".lock"}},
	{marker: "pkg/tool", parts: []string{"VERSION", "go.env", "api", "doc", "misc", "pkg", "src"}}, // Go
	{marker: "bin/java", parts: []string{"release", "conf", "jmods", "jre"}},
	{marker: "bin/m2.conf", parts: []string{"boot", "conf"}}, // Maven
	{marker: "bin/nvcc", parts: []string{"nvvm", "targets", "extras"}},
	{marker: "lib/rustlib"},
	{marker: "lib/node_modules"},
}

// credentialFiles are hidden wherever an installation has them, relative to its top.
var credentialFiles = []string{
	"credentials", "credentials.toml", ".credentials.json", "auth.json", ".netrc", ".npmrc", ".pypirc", ".condarc",
	"condarc", "pip.conf", ".env", "etc/npmrc", "conf/settings.xml", "conda-meta/state", "envs/*/conda-meta/state",
	"etc/conda/activate.d/env_vars.sh", "envs/*/etc/conda/activate.d/env_vars.sh", "bin/preactivate", "bin/postactivate",
	"envs/*/.condarc", "envs/*/pip.conf", "pkgs/urls", "pkgs/urls.txt",
	"versions/node/*/etc/npmrc", "versions/*/etc/npmrc", "versions/*/pip.conf",
	"installs/node*/*/etc/npmrc", "node-versions/*/installation/etc/npmrc", "tools/image/node/*/etc/npmrc",
	"maven/*/conf/settings.xml", "installs/maven/*/conf/settings.xml", "installs/maven/*/*/conf/settings.xml",
}

// Credentials returns the well-known credential files of the installation at top.
func Credentials(top string) (found []string) {
	present := map[string]bool{}
	for _, entry := range readDir(top) {
		present[entry.Name()] = true
	}
	for _, pattern := range credentialFiles {
		if first, _, _ := strings.Cut(pattern, "/"); !present[first] {
			continue
		}
		matches, _ := fs.Glob(os.DirFS(top), pattern) // the patterns are valid
		for _, match := range matches {
			found = append(found, files.Real(filepath.Join(top, match)))
		}
	}
	if activate := filepath.Join(top, "bin/activate"); present["pyvenv.cfg"] && exportsSecret(readText(activate)) {
		found = append(found, files.Real(activate))
	}
	return found
}

// exportsSecret reports whether a user has added a variable to a venv's script that may be one.
func exportsSecret(script string) bool {
	for line := range strings.Lines(script) {
		assignment, isExport := strings.CutPrefix(strings.TrimSpace(line), "export ")
		name, value, _ := strings.Cut(assignment, "=")
		if isExport && value != "" && !strings.HasPrefix(name, "VIRTUAL_ENV") && name != "PATH" &&
			!keyscan.IsPlainSetting(name, strings.Trim(value, `"'`)) {
			return true
		}
	}
	return false
}

// addInstallation adds the installation that a directory of programs belongs to, if it can be recognised.
func (s *Search) addInstallation(dir string) {
	if !s.first("installation", dir) {
		return
	}
	if files.Within(dir, "/usr/local") && filepath.Base(dir) == "bin" {
		s.view.Installations = append(s.view.Installations, filepath.Dir(dir))
	}
	if s.sandbox.Has(dir) || s.shows(dir) && s.isInstalled(dir) {
		return
	}
	if top := s.wholeInstallation(dir); top != "" {
		if s.isSelfContained(top) {
			s.show(top)
			s.view.Installations = append(s.view.Installations, top)
		}
		return
	}
	top := filepath.Dir(dir)
	if !slices.Contains([]string{"bin", "sbin", "condabin"}, filepath.Base(dir)) || !s.isSelfContained(top) {
		return
	}
	k, ok := kindOf(top)
	if !ok {
		return
	}
	s.view.Installations = append(s.view.Installations, top)
	isPart := func(e fs.DirEntry) bool {
		if k.marker == "" && e.Name() == filepath.Base(dir) {
			return false // who knows what else lies there
		}
		return k.whole || slices.Contains(prefixParts, e.Name()) || slices.Contains(k.parts, e.Name())
	}
	s.showWhole(top, isPart)
	s.showOnly(top, isPart)
	if k.marker == "" {
		s.showPrograms(dir)
	}
	if k.marker == "pyvenv.cfg" {
		s.AddProgram(filepath.Join(dir, "python"))
	}
}

func (s *Search) isInstalled(dir string) bool {
	return files.WithinAny(dir, s.view.Installations)
}

// wholeInstallation returns the directory at or above dir that holds nothing but software, if there is one.
func (s *Search) wholeInstallation(dir string) string {
	if i := slices.IndexFunc(stores, func(store string) bool { return files.Within(dir, store) }); i >= 0 {
		return stores[i]
	}
	if before, _, ok := strings.Cut(dir+"/", "/node_modules/"); ok {
		return before + "/node_modules"
	}
	// An application such as Chrome or Zig keeps its libraries beside its program.
	if strings.HasPrefix(dir, "/opt/") && filepath.Base(dir) != "bin" && slices.ContainsFunc(readDir(dir), isLibrary) {
		return dir
	}
	return ""
}

func isLibrary(e fs.DirEntry) bool {
	return e.Name() == "lib" || slices.Contains([]string{".so", ".jar", ".pak"}, filepath.Ext(e.Name()))
}

// kindOf recognises the directory above a bin.
func kindOf(top string) (kind, bool) {
	for _, k := range kinds {
		if files.Exists(filepath.Join(top, k.marker)) {
			return k, true
		}
	}
	if strings.HasPrefix(top, "/opt/") {
		return kind{}, true
	}
	// Otherwise a program has files under its own name, as in lib/python3.13 or share/cmake-4.1.
	// A checkout of the user's may too, and is no installation.
	if files.Exists(top + "/.git") {
		return kind{}, false
	}
	for _, part := range []string{"lib", "libexec", "share"} {
		for _, entry := range readDir(filepath.Join(top, part)) {
			if name, _, _ := strings.Cut(entry.Name(), "-"); isProgram(filepath.Join(top, "bin", name)) {
				return kind{}, true
			}
		}
	}
	return kind{}, false
}
