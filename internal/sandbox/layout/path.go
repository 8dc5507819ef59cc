package layout

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host/toolchain"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

var systemPath = []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}

// ownPrefix is where a sandbox installs programs for itself.
const ownPrefix = spec.SandboxHome + "/.local"

// searchPath rebuilds PATH from the entries that lead somewhere inside. The sandbox's own
// come last, so that what one run installs takes the place of nothing in the next.
func (s *Sandbox) searchPath() string {
	var dirs []string
	add := func(dir string) {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	hostPath := toolchain.Path()
	for _, tool := range s.Policy.Tools {
		onPath := slices.ContainsFunc(hostPath, func(dir string) bool { return files.Within(dir, tool) })
		if s.Policy.Image != "" || !onPath {
			add(cmp.Or(existing(tool+"/bin"), tool))
		}
	}
	if s.Policy.Image != "" {
		dirs = append(dirs, s.imagePath())
		if !s.Layout.ImageHome {
			add(ownPrefix + "/bin")
		}
		return strings.Join(dirs, ":")
	}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), systemPath...) {
		if !filepath.IsAbs(dir) {
			add(cmp.Or(dir, "."))
		} else if !slices.Contains(dirs, dir) {
			add(s.nameInside(filepath.Clean(dir)))
		}
	}
	for _, dir := range []string{"go/bin", ".cargo/bin"} { // go install and cargo install write there
		if slices.Contains(hostPath, filepath.Join(s.Host.Home, dir)) {
			add(filepath.Join(spec.SandboxHome, dir))
		}
	}
	add(ownPrefix + "/bin")
	return strings.Join(dirs, ":")
}

// Shows reports whether a path of the host's leads to the same file inside, or to the sandbox's
// own version of it in /etc. An image is taken to have the system's.
func (s *Sandbox) Shows(path string) bool {
	path = filepath.Clean(path)
	if ownEtc[path] != nil {
		return true
	}
	return s.Policy.Image != "" && isSystem(path) || s.shows(files.Real(path)) && s.nameInside(path) == path
}

// nameInside returns the name by which the sandbox finds a path of the host's, or some of what it holds. It may be "".
func (s *Sandbox) nameInside(path string) string {
	real, turns := files.Follow(path)
	links := slices.Collect(maps.Keys(s.links))
	isChild := func(other string) bool { return filepath.Dir(other) == real }
	if !s.shows(real) && !slices.ContainsFunc(links, isChild) &&
		!slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool { return isChild(b.Destination) }) {
		return ""
	}
	isAbsent := func(turn string) bool { return !s.shows(turn) && s.links[turn] == "" }
	if slices.ContainsFunc(turns, isAbsent) && !slices.Contains(s.tools, path) &&
		!slices.ContainsFunc(links, func(link string) bool { return files.Within(path, link) && !isSystem(link) }) {
		return real
	}
	return path
}

// toolVariables returns the variables that describe the toolchains.
func (s *Sandbox) toolVariables() []string {
	if s.Policy.Image != "" {
		return nil
	}
	return append([]string{"NPM_CONFIG_PREFIX=" + ownPrefix}, s.toolEnv...)
}

// imagePath returns the image's PATH, or the usual one.
func (s *Sandbox) imagePath() string {
	return cmp.Or(spec.Getenv(s.Image.Env, "PATH"), strings.Join(systemPath, ":"))
}

func existing(path string) string {
	if files.Exists(path) {
		return path
	}
	return ""
}
