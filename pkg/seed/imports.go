package seed

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxImports bounds the work of a start. Agents themselves stop after a few levels.
const maxImports = 100

// imports returns the files that the instructions in dir pull in with @PATH, however deeply.
// Those that can be copied go by their names in dir, and the others by their paths.
func (a Agent) imports(home, dir string) (copied, others []string) {
	queue := slices.Clone(a.Instructions)
	for i := 0; a.hasImports && i < len(queue) && i < maxImports; i++ {
		text, _ := readHost(filepath.Join(dir, queue[i])) // the copy reports one that cannot be read
		if !slices.Contains(text, '@') {
			continue
		}
		for word := range strings.FieldsSeq(strings.TrimPrefix(string(text), "\ufeff")) {
			written, isImport := strings.CutPrefix(word, "@")
			if !isImport || strings.HasPrefix(written, "~/.agents/") { // which is there inside
				continue
			}
			path, name := a.resolveImport(home, dir, queue[i], written)
			switch info, err := os.Stat(path); {
			case err != nil || !info.Mode().IsRegular() || slices.Contains(queue, name):
			case name == "":
				others = append(others, written)
			default:
				queue = append(queue, name)
				if !slices.Contains(a.names(), firstSegment(name)) {
					copied = append(copied, name)
				}
			}
		}
	}
	return copied, others
}

// resolveImport returns the host's path for an import in the file from, and the name in dir of a copy that the
// agent would find. Only Markdown is copied, since the files beside it hold keys.
func (a Agent) resolveImport(home, dir, from, written string) (path, name string) {
	base := dir
	if rest, ok := strings.CutPrefix(written, "~/"); ok {
		path, base = filepath.Join(home, rest), filepath.Join(home, a.Dir)
	} else if filepath.IsAbs(written) {
		return written, ""
	} else {
		path = filepath.Join(dir, filepath.Dir(from), written)
	}
	name, isInDir := strings.CutPrefix(path, dir+"/")
	if !isInDir || base != dir || filepath.Ext(name) != ".md" {
		return path, ""
	}
	return path, name
}

// addImports has the imported files copied, and names those that the agent will not find.
func (l *loader) addImports() {
	copied, others := l.imports(l.Home, l.dir)
	l.Copied = slices.Concat(l.Copied, copied)
	for _, written := range others {
		if !filepath.IsAbs(written) || !l.Shows(written) {
			l.leaveOut("%s, which your instructions import\n"+
				"hint: keep it as Markdown in %s, and import it by a relative path", written, l.dir)
		}
	}
}
