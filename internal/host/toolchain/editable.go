package toolchain

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// sourcePath is a line of a .pth file, or a string in the finder that such a file loads.
var sourcePath = pattern(`(?m)^(/.*?)\s*$|'(/[^'\n]+)'|"(/[^"\n]+)"`)

// editables returns the checkouts that a Python has as editable installs. In a virtual environment
// any may be a dependency. Elsewhere unrelated programs share them, so the script must import one.
func (s *Search) editables(python, script string) (needs []need) {
	if !strings.HasPrefix(filepath.Base(python), "python") {
		return nil
	}
	prefix := filepath.Dir(filepath.Dir(python))
	isVirtual := files.Exists(prefix + "/pyvenv.cfg")
	prefixes := []string{prefix}
	if !isVirtual {
		if script == "" {
			return nil
		}
		prefixes = append(prefixes, filepath.Join(s.sandbox.Home, ".local"), "/usr/local")
	}
	modules := importsOf(script)
	for _, prefix := range prefixes {
		for _, source := range s.sourcesIn(prefix) {
			if isVirtual || slices.ContainsFunc(modules, func(module string) bool { return provides(source, module) }) {
				needs = append(needs, need{dir: cmp.Or(s.checkoutOf(source), source)})
			}
		}
	}
	return needs
}

// provides reports whether a directory is a module, or holds it.
func provides(dir, module string) bool {
	return filepath.Base(dir) == module || slices.ContainsFunc([]string{"", ".py", ".egg-info"}, func(suffix string) bool {
		return files.Exists(filepath.Join(dir, module+suffix))
	})
}

// sourcesIn returns the directories that the packages of a prefix lead to, and that the sandbox lacks.
func (s *Search) sourcesIn(prefix string) []string {
	if !s.first("sources", prefix) {
		return s.sources[prefix]
	}
	for _, file := range s.pathFiles(prefix) {
		for _, match := range sourcePath().FindAllStringSubmatch(readText(file), -1) {
			path := cmp.Or(match[1:]...)
			if files.IsRegular(path + ".py") { // a finder leaves the suffix off
				path += ".py"
			}
			if real, lacks := s.lacks(path); lacks && s.isSelfContained(directoryOf(real)) {
				s.sources[prefix] = append(s.sources[prefix], directoryOf(real))
			}
		}
	}
	return s.sources[prefix]
}

// pathFiles returns the .pth files and the finders in a prefix.
func (s *Search) pathFiles(prefix string) (found []string) {
	for _, version := range readDir(prefix + "/lib") {
		if !strings.HasPrefix(version.Name(), "python") {
			continue
		}
		for _, name := range []string{"site-packages", "dist-packages"} {
			site, ok := s.follow(filepath.Join(prefix, "lib", version.Name(), name))
			if !ok {
				continue
			}
			for _, entry := range readDir(site) {
				suffix := filepath.Ext(entry.Name())
				if suffix == ".pth" || suffix == ".py" && strings.Contains(entry.Name(), "editable") {
					found = append(found, filepath.Join(site, entry.Name()))
				}
			}
		}
	}
	slices.Sort(found)
	return found
}
