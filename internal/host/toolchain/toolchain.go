// Package toolchain finds what the programs on the caller's PATH need of the host, and no more.
// It reads the host, and changes nothing.
package toolchain

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Sandbox is what a search needs to know of the sandbox. Its functions take clean, absolute paths.
type Sandbox struct {
	// Home is the caller's, and Dir its working directory.
	Home, Dir string
	System    System
	// Has reports whether a path of the host's is inside already, under the same name.
	Has func(path string) bool
	// HasInHome reports whether a mount puts something at a path, which is taken from the sandbox's own home.
	HasInHome func(path string) bool
	// CanWrite reports whether a mount lets it write a path. InProject reports whether the path lies in
	// the project, which earlier sandboxes could write even if this one cannot.
	CanWrite, InProject func(path string) bool
	// ProjectOf returns the project of any earlier sandbox in which a directory lies, or "".
	ProjectOf func(dir string) string
	// CanMount says why a path cannot be shown.
	CanMount func(path string) error
	// CanCreate reports whether a file can be made at a path, which no mount would cover or pass through.
	// CanLink is the same for a link.
	CanCreate, CanLink func(path string) bool
}

// View is what the sandbox is to get.
type View struct {
	// Paths are shown read-only under their own names.
	Paths []string
	// Aliases are other places at which one of those is shown, with the source of each. A relative one is in the home.
	Aliases map[string]string
	// Links has the target of each, and Files the text.
	Links, Files map[string]string
	// Installations are the tops of those that are shown, in whole or in part.
	Installations []string
	// UserSites are the directories of pip install --user, relative to either home.
	UserSites []string
	// Env selects versions.
	Env []string
	// LeftOut has a warning for each thing that runs outside and cannot inside.
	LeftOut []string
}

// Search gathers a [View].
type Search struct {
	sandbox Sandbox
	view    View
	// names must lead inside where they lead outside.
	names []string
	// seen holds the directories and programs that have been dealt with.
	seen map[string]bool
	// programs has the path of each on PATH, by name. sources has the results of [Search.sourcesIn].
	programs map[string]string
	sources  map[string][]string
	// listings and routes spare the system calls for what is asked again.
	listings map[string][]fs.DirEntry
	routes   map[string]route
}

// route is what [files.Follow] says of a path.
type route struct {
	real  string
	turns []string
}

// NewSearch returns a search that has found nothing yet.
func NewSearch(sandbox Sandbox) *Search {
	return &Search{
		sandbox: sandbox, seen: map[string]bool{}, programs: map[string]string{}, sources: map[string][]string{},
		listings: map[string][]fs.DirEntry{}, routes: map[string]route{"/": {real: "/"}},
		view: View{Aliases: map[string]string{}, Links: map[string]string{}, Files: map[string]string{}},
	}
}

// Path returns the absolute entries of the caller's PATH.
func Path() (dirs []string) {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(dir) {
			dirs = append(dirs, filepath.Clean(dir))
		}
	}
	return dirs
}

// AddPath adds the programs of each directory, with what they need.
func (s *Search) AddPath(dirs []string) {
	s.addManagers(dirs)
	var writable, ofProjects []string
	for _, dir := range dirs {
		switch real, ok := s.follow(dir); {
		case !ok:
			writable = append(writable, dir)
		case s.sandbox.ProjectOf(real) != "":
			ofProjects = append(ofProjects, dir)
		default:
			s.addDir(dir, real)
		}
	}
	s.addHomes()
	for _, dir := range ofProjects { // they can lead only to what the others have brought
		s.addDir(dir, s.real(dir))
	}
	for _, dir := range writable {
		s.checkWritableDir(dir)
	}
}

// View ends the search.
func (s *Search) View() View {
	v := &s.view
	all := slices.Clone(v.Paths)
	v.Paths = slices.DeleteFunc(v.Paths, func(path string) bool {
		return slices.ContainsFunc(all, func(outer string) bool { return outer != path && files.Within(path, outer) })
	})
	for _, name := range s.names {
		if s.real(name) != name && s.first("links", name) {
			s.recreateLinks(name)
		}
	}
	maps.DeleteFunc(v.Files, func(path, _ string) bool { return s.shows(path) })
	return *v
}

// resolve is [files.Follow]. A file that is no link costs one system call, once its directory is known.
func (s *Search) resolve(path string) route {
	r, isKnown := s.routes[path]
	if isKnown {
		return r
	}
	if _, isLink := readLink(path); isLink || !filepath.IsAbs(path) || path != filepath.Clean(path) {
		r.real, r.turns = files.Follow(path)
	} else {
		r = s.resolve(filepath.Dir(path))
		r.real = filepath.Join(r.real, filepath.Base(path))
	}
	s.routes[path] = r
	return r
}

func (s *Search) real(path string) string { return s.resolve(path).real }

// list is readDir, once for each directory.
func (s *Search) list(dir string) []fs.DirEntry {
	entries, isKnown := s.listings[dir]
	if !isKnown {
		entries = readDir(dir)
		s.listings[dir] = entries
	}
	return entries
}

// follow resolves a path, unless a sandbox could have chosen where it leads.
func (s *Search) follow(path string) (real string, ok bool) {
	r := s.resolve(path)
	return r.real, !s.sandbox.CanWrite(r.real) && !slices.ContainsFunc(r.turns, func(turn string) bool {
		return s.sandbox.CanWrite(turn) || s.sandbox.InProject(turn) || s.leavesProject(turn, r.real)
	})
}

// leavesProject reports whether a file, which another project's sandbox could have written, leads to more of the host.
func (s *Search) leavesProject(file, target string) bool {
	project := s.sandbox.ProjectOf(filepath.Dir(file))
	return project != "" && !files.Within(target, project) && !s.shows(target)
}

func (s *Search) shows(path string) bool {
	return files.WithinAny(path, s.view.Paths) || s.sandbox.Has(path)
}

// first reports whether this is the first time that a kind of work is done for a path.
func (s *Search) first(work, path string) bool {
	seen := s.seen[work+path]
	s.seen[work+path] = true
	return !seen
}

func (s *Search) leaveOut(what string, why error) {
	s.view.LeftOut = append(s.view.LeftOut, fmt.Sprintf("%q is left out: %v", what, why))
}

// show adds a path with no link in it.
func (s *Search) show(path string) {
	if s.shows(path) || files.Within(s.sandbox.Dir, path) {
		return
	}
	if err := s.sandbox.CanMount(path); err != nil {
		s.leaveOut(path, err)
		return
	}
	s.view.Paths = append(s.view.Paths, path)
}

// showWhole shows a directory with one mount, if all its entries are wanted.
func (s *Search) showWhole(dir string, wanted func(fs.DirEntry) bool) {
	entries := s.list(dir)
	needsOwn := func(e fs.DirEntry) bool { return !wanted(e) || isRootsAlone(e) }
	if len(entries) > 0 && !slices.ContainsFunc(entries, needsOwn) && s.isSelfContained(dir) &&
		s.sandbox.CanMount(dir) == nil {
		s.show(dir)
	}
}

// showOnly shows the wanted entries of a directory one by one, so that what is added during the run stays out.
func (s *Search) showOnly(dir string, wanted func(fs.DirEntry) bool) {
	for _, entry := range s.list(dir) {
		if !wanted(entry) {
			continue
		}
		if path := filepath.Join(dir, entry.Name()); entry.Type() == fs.ModeSymlink {
			s.names = append(s.names, path)
		} else {
			s.show(path)
		}
	}
}

// isRootsAlone reports whether a file needs a mount of its own, which maps root to the sandbox's user.
func isRootsAlone(e fs.DirEntry) bool {
	if os.Geteuid() != 0 || !e.Type().IsRegular() {
		return false
	}
	info, err := e.Info()
	return err == nil && info.Mode()&0o004 == 0
}

// isSelfContained reports whether a directory can be a toolchain's own, which those around the user's files cannot.
func (s *Search) isSelfContained(dir string) bool {
	return !files.Within(s.real(filepath.Join(s.sandbox.Home, ".local/share")), dir) &&
		!files.Within(s.real(s.sandbox.Home), dir) && !files.Within(s.sandbox.Dir, dir)
}

// recreateLinks makes a name lead inside to the file that it leads to outside.
func (s *Search) recreateLinks(name string) {
	const maxLinks = 40 // as in the kernel
	at, rest, diverted := "/", name, false
	for links := 0; rest != "" && links < maxLinks; {
		var part string
		part, rest, _ = strings.Cut(strings.TrimPrefix(rest, "/"), "/")
		at = filepath.Join(at, part)
		if !diverted && s.real(at) == at {
			continue
		}
		next, isLink := readLink(at)
		switch {
		case s.shows(at) && isLink: // it is there as it is
		case s.sandbox.CanLink(at):
			next = s.real(at)
			s.view.Links[at] = next
		default: // such as a /home that is a link, where the sandbox has its own: a link further down will do
			diverted = true
			continue
		}
		at, rest, diverted, links = "/", filepath.Join(next, rest), false, links+1
	}
	if real := s.real(at); diverted && s.shows(real) && !s.shows(at) && s.sandbox.CanMount(at) == nil {
		s.view.Aliases[at] = real
	}
}

// readLink returns the absolute path that a link holds.
func readLink(path string) (target string, ok bool) {
	text, err := os.Readlink(path)
	return absolute(filepath.Dir(path), text), err == nil
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// readDir lists a directory in no order, which saves time in /usr/bin. What cannot be read holds no program for us.
func readDir(dir string) []fs.DirEntry {
	f, err := os.Open(dir + "/.") // not a FIFO
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(-1)
	return entries
}
