package toolchain

import (
	"debug/elf"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// addLibraries adds the shared libraries that a program or a library has outside the system's directories.
// Without them it would fail, or quietly load the distribution's version.
func (s *Search) addLibraries(object string) {
	if files.Within(object, "/usr") && !files.Within(object, "/usr/local") {
		return
	}
	needed, dirs := dynamicSection(object)
	for _, name := range needed {
		for _, dir := range slices.Concat(dirs, loaderDirs()) {
			library := filepath.Join(dir, name)
			if !filepath.IsAbs(library) || !files.Exists(library) {
				continue
			}
			real, ok := s.follow(library)
			if ok && !s.sandbox.Has(library) && !s.leavesProject(object, real) && s.first("library", library) &&
				isELF(real) {
				s.names = append(s.names, library)
				s.show(real)
				s.addLibraries(real)
			}
			break
		}
	}
}

func isELF(path string) bool { return strings.HasPrefix(readHead(path), elf.ELFMAG) }

// dynamicSection returns the libraries that an object names, and where it says to look for them.
func dynamicSection(object string) (needed, dirs []string) {
	f, err := elf.Open(object)
	if err != nil {
		return nil, nil
	}
	defer f.Close()
	// What cannot be read of it, the loader cannot use either.
	needed, _ = f.DynString(elf.DT_NEEDED)
	runpath, _ := f.DynString(elf.DT_RUNPATH)
	rpath, _ := f.DynString(elf.DT_RPATH)
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(object), "${ORIGIN}", filepath.Dir(object))
	return needed, filepath.SplitList(origin.Replace(strings.Join(append(runpath, rpath...), ":")))
}

// loaderDirs are those that an administrator has added to the loader's cache.
var loaderDirs = sync.OnceValue(func() (dirs []string) {
	lists, _ := filepath.Glob("/etc/ld.so.conf.d/*.conf") // the pattern is valid
	for _, list := range append(lists, "/etc/ld.so.conf") {
		text, _ := os.ReadFile(list) // then it adds none
		for line := range strings.Lines(string(text)) {
			dir := strings.TrimSpace(line)
			if filepath.IsAbs(dir) && !files.Within(files.Real(dir), "/usr") {
				dirs = append(dirs, dir)
			}
		}
	}
	return dirs
})
