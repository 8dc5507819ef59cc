// Package audit checks the repositories that appear in a project during a run. No
// view stands between those and the sandbox, so what is not known to be safe for
// the host's git is set aside afterwards. Nothing is deleted, and no tracked file is touched.
package audit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
)

// Job is what to audit. Its paths are the host's, absolute and without links.
type Job struct {
	Context repo.Context `json:"context"`
	// Repositories were there at the start, and the sandbox does not write them itself.
	Repositories []repo.Repository `json:"repositories,omitempty"`
	// Unguarded are the directories besides the project in which it does write.
	Unguarded []string `json:"unguarded,omitempty"`
	// Mounted has each .git that led into a writable mount at the start, with its git directory. That is the user's choice.
	Mounted map[string]string `json:"mounted,omitempty"`
	// HookDirs are where the host's git would look for hooks, and found no directory at the start.
	HookDirs []string `json:"hookDirs,omitempty"`
	// HookPaths are where it would look for them in any work tree.
	HookPaths []string `json:"hookPaths,omitempty"`
	// Started is the time of the start, as [safefs.Changed] has it.
	Started int64 `json:"started"`
	// Boot is the [BootID] at the start.
	Boot string `json:"boot"`
	// Accepted is set for a run of state version 1, which wrote every repository itself.
	// It has the configurations as they were at the start. What has not changed since is the user's.
	Accepted map[string][]byte `json:"-"`
}

// BootID tells this boot of the machine from every other.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, no reboot is noticed
	return string(id)
}

// Auditor is a job in progress.
type Auditor struct {
	Job
	// Watch asks for a call of Recheck when one of some names in a directory changes, or with none any.
	Watch func(dir string, names ...string)

	// notify is note, up to a limit.
	note, notify func(notice string)
	index        *project.Index
	// appeared are the git directories that have been found.
	appeared map[string]bool
	depth    depth
}

// depth is how much a check looks at.
type depth int

const (
	// quick covers what any git command obeys.
	quick depth = iota
	// full covers what git writes through or checks out.
	full
	// last also covers what the sandbox may use while it runs.
	last
)

// mu keeps the view's checks of new gitlinks apart from the searches.
var mu sync.Mutex

// New returns an auditor that tells note what it does.
func New(j Job, note func(notice string)) *Auditor {
	return &Auditor{
		Job: j, Watch: func(string, ...string) {}, note: note, notify: repo.Limit(note), appeared: map[string]bool{},
	}
}

func (a *Auditor) begin(d depth) (end func()) {
	mu.Lock()
	a.depth = d
	return mu.Unlock
}

// WorkTree checks the repository of a directory, if it has one.
func (a *Auditor) WorkTree(dir string) error {
	defer a.begin(full)()
	if _, err := os.Lstat(dir + "/.git"); err != nil {
		return repo.IfPresent(err)
	}
	if !a.inProject(files.Real(dir)) {
		return errors.New("it lies outside the project")
	}
	return a.dotGit(files.Real(dir) + "/.git")
}

// Recheck looks again at the top of the project, and at the repositories that have appeared.
func (a *Auditor) Recheck() error {
	defer a.begin(quick)()
	top := a.Context.Project
	a.Watch(top, ".git", gitdir.Head, "objects", "refs", gitdir.CommonDir)
	err := errors.Join(a.dotGit(top+"/.git"), a.hookDirs())
	if looksBare(top) { // which git takes for the repository once .git is none
		err = errors.Join(err, a.gitDir(top))
	}
	for dir := range a.appeared {
		err = errors.Join(err, a.gitDir(dir))
	}
	return err
}

// Search checks the whole project.
func (a *Auditor) Search() (project.Found, error) { return a.search(full) }

// Finish makes the final check, once the sandbox's processes are gone.
func (a *Auditor) Finish() {
	found, err := a.search(last)
	if err != nil {
		a.note("the project could not be made safe for the host's git: " + err.Error() +
			"\nhint: look at that before you run git here")
	}
	for _, dir := range a.HookDirs {
		hooks, _ := os.ReadDir(dir) // there may still be none
		for _, hook := range hooks {
			found.Startup = append(found.Startup, filepath.Join(dir, hook.Name()))
		}
	}
	var listed []string
	for _, file := range slices.Compact(slices.Sorted(slices.Values(found.Startup))) {
		if a.isNew(file) {
			listed = append(listed, a.name(file))
		}
	}
	if len(listed) > 0 {
		a.note(project.ListExecutables(listed))
	}
	a.index.Save(a.Context.IndexFile())
}

func (a *Auditor) search(d depth) (found project.Found, err error) {
	if a.index == nil {
		a.index = project.Load(a.Context.Project, a.Context.IndexFile())
	}
	a.openUp(a.Context.Project)
	for again := true; again; {
		if found, err = a.index.Search(a.isKnown); err != nil {
			return found, repo.IfPresent(err) // the host may have removed the project
		}
		again = false
		for _, dir := range found.Closed { // git can pass through a directory that cannot be listed
			if a.openUp(dir) {
				a.notify(a.name(dir) + " was made unreadable during the run, and is readable again")
				again = true
			}
		}
	}
	defer a.begin(d)()
	clear(a.appeared)
	for _, dotGit := range found.DotGits {
		err = errors.Join(err, a.dotGit(dotGit))
	}
	for _, dir := range found.Bare {
		err = errors.Join(err, a.gitDir(dir))
	}
	return found, errors.Join(err, a.hookDirs())
}

func looksBare(dir string) bool {
	return files.Exists(dir+"/"+gitdir.Head) &&
		(files.Exists(dir+"/objects") && files.Exists(dir+"/refs") || files.Exists(dir+"/"+gitdir.CommonDir))
}

func (a *Auditor) isKnown(dir string) bool {
	r, ok := a.repositoryOf(dir)
	return ok && r.Path == dir
}

// repositoryOf returns the repository from the start that holds a path.
func (a *Auditor) repositoryOf(file string) (repo.Repository, bool) {
	for _, r := range a.Repositories {
		if files.Within(file, r.Path) {
			id, err := repo.Identify(unix.AT_FDCWD, r.Path)
			return r, err == nil && id == r.ID
		}
	}
	return repo.Repository{}, false
}

func (a *Auditor) inProject(file string) bool { return files.Within(file, a.Context.Project) }

// dotGit checks a .git of any type.
func (a *Auditor) dotGit(file string) error {
	info, err := os.Lstat(file)
	if err != nil {
		return nil //nolint:nilerr // git cannot look there either
	}
	if err := a.treeHooks(filepath.Dir(file)); err != nil {
		return err
	}
	if info.IsDir() {
		return a.gitDir(file)
	}
	dir := repo.Resolve(file)
	if dir == file { // git is still writing it
		return nil
	}
	if why := a.whyUnsafe(dir, file); why != "" {
		return a.setAside(finding{path: file, why: why})
	}
	if a.inProject(dir) {
		return a.gitDir(dir)
	}
	return nil
}

// whyUnsafe judges the git directory to which a .git leads.
func (a *Auditor) whyUnsafe(dir, dotGit string) string {
	if r, ok := a.repositoryOf(dir); ok {
		t, err := repo.Peek(&a.Context, r)
		if err != nil {
			return "leads git to a directory that cannot be read"
		}
		defer t.Close()
		// The sandbox can fill a directory of logs, say, with whatever it likes.
		if p := t.Locate(strings.TrimPrefix(dir[len(r.Path):], "/")); p.Name != "" && p.DirClass == gitdir.Data {
			return "leads git to files that the sandbox can write"
		}
		return ""
	}
	if a.inProject(dir) {
		if !strings.Contains(dir+"/", "/.git/") && repo.Tracked(dir, a.Context.Project)(dir) &&
			len(a.findings(dir)) > 0 {
			return "leads git to tracked files that are not known to be harmless"
		}
		return ""
	}
	if a.Mounted[dotGit] == dir {
		return ""
	}
	if a.isOutOfReach(dir) && (!a.isNew(dotGit) || repo.PointsBack(dir, filepath.Dir(dotGit))) {
		return "" // the host has added a worktree of another repository
	}
	return "leads git out of the project"
}

// isOutOfReach reports whether the sandbox has no say in where a path leads, or
// in what is there but for what we search.
func (a *Auditor) isOutOfReach(file string) bool {
	target, turns := files.Follow(file)
	unguarded := func(at string) bool {
		return files.WithinAny(at, a.Unguarded)
	}
	return !unguarded(target) && !slices.ContainsFunc(turns, func(turn string) bool {
		return files.Real(turn) != turn && (a.inProject(turn) || unguarded(turn) || files.Within(turn, "/proc"))
	})
}

// gitDir checks a git directory, and puts right what it finds.
func (a *Auditor) gitDir(dir string) (err error) {
	if _, ok := a.repositoryOf(dir); ok {
		return nil
	}
	a.appeared[dir] = true
	a.Watch(dir, gitdir.Head, gitdir.Config, gitdir.WorktreeConfig, gitdir.CommonDir, gitdir.Hooks)
	a.Watch(dir + "/" + gitdir.Hooks)
	if a.depth == last {
		a.distrustAlternates(dir)
	}
	found := a.findings(dir)
	if len(found) > 0 && !strings.Contains(dir+"/", "/.git/") {
		found = a.spareTracked(dir, found)
	}
	for _, f := range found {
		err = errors.Join(err, a.setAside(f))
	}
	return err
}

// spareTracked returns what to do about a bare repository, whose files another may track.
func (a *Auditor) spareTracked(dir string, found []finding) []finding {
	isTracked := repo.Tracked(dir, a.Context.Project)
	head := dir + "/" + gitdir.Head
	if !slices.ContainsFunc(found, func(f finding) bool { return isTracked(f.path) }) && !isTracked(head) {
		return found
	}
	if !isTracked(head) {
		return []finding{{path: head, why: "made a repository of tracked files that are not known to be harmless"}}
	}
	for _, f := range found {
		if a.depth == last && a.isNew(f.path) {
			a.notify(a.name(f.path) + " " + f.why + ", and is left as it is, since it is tracked\n" +
				"hint: read it before you run git in " + a.name(dir))
		}
	}
	return nil
}

func (a *Auditor) distrustAlternates(dir string) {
	id, err := repo.Identify(unix.AT_FDCWD, dir)
	if err != nil || !files.Exists(dir+"/"+gitdir.Alternates) {
		return
	}
	mark := a.Context.DistrustFile(id)
	if errors.Join(os.MkdirAll(filepath.Dir(mark), 0o700), os.WriteFile(mark, nil, 0o600)) != nil {
		// Nothing else is left to try.
		_ = a.setAside(finding{path: dir + "/" + gitdir.Alternates, why: "borrows objects"})
	}
}

// name words a path for a notice.
func (a *Auditor) name(file string) string { return strings.TrimPrefix(file, a.Context.Project+"/") }

func (a *Auditor) isNew(file string) bool {
	info, err := os.Lstat(file)
	return err == nil && safefs.Changed(info) >= a.Started
}
