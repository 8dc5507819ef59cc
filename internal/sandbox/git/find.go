// Package git gives a sandbox the project's repositories and the user's settings,
// and keeps from the host's git whatever is not known to be safe.
package git

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
)

// NewContext returns what is needed to work on the repositories of a project, from any process.
func NewContext(dir, home string) (repo.Context, error) {
	var st unix.Stat_t
	if err := unix.Stat(dir, &st); err != nil {
		return repo.Context{}, &os.PathError{Op: "stat", Path: dir, Err: err}
	}
	c := repo.Context{
		Project: dir, Writable: []string{dir}, Home: home, Program: repo.FindProgram(dir),
		Store: Store(dir),
		Owner: gitdir.Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())},
	}
	if host.Privileged() {
		c.Owner = gitdir.Owner{UID: st.Uid, GID: st.Gid}
	}
	c.Inside, c.Globals = c.Owner, globalFiles(home, c.Program)
	return c, nil
}

// Project is what git has to do with a project. Its paths are the host's.
type Project struct {
	Context      repo.Context
	Repositories []repo.Repository
	// Outside is the git directory of a project that is a linked worktree or a submodule.
	Outside string
	// Protected are the files that the host's git obeys or runs. They may be links, or not exist.
	Protected []string
	// DotGits are those of them that lead to a submodule's repository.
	DotGits []DotGit
	// HookDirs are where it would look for hooks among the project's files, and finds no directory.
	HookDirs []string
	// Stubs are the directories of hooks that a package's install script writes anew each time.
	Stubs []string
	// Borrowed are the directories of objects that the repositories' alternates name.
	Borrowed []string
	Warnings []string
	// Index is up to date, and Found is what it has outside the repositories.
	Index *project.Index
	Found project.Found

	global gitconfig.Config
	// locals are the repositories' own settings.
	locals gitconfig.Settings
	// nestedMasks match the masked files of nested repositories, from the top of those.
	nestedMasks []string
	// stores has the paths in each repository of the directories that hold objects.
	stores map[string][]string
}

// Find examines a project, and changes nothing. otherHomes are those of other
// users whose git may come here.
func Find(c repo.Context, otherHomes []string) (*Project, error) {
	p := &Project{Context: c, stores: map[string][]string{}}
	if err := p.findRepositories(); err != nil {
		return nil, err
	}
	if err := p.readGlobals(otherHomes); err != nil {
		return nil, unreadable(err)
	}
	for _, r := range p.Repositories {
		if err := p.examine(r); err != nil && !r.ReadOnly {
			return nil, unreadable(err)
		}
	}
	if !p.HasTop() { // git init may yet make one
		p.protectNamed(p.global, c.Project)
	}
	return p, nil
}

func unreadable(err error) error {
	return fmt.Errorf("git's configuration cannot be read, so the files that it names cannot be protected: %w\n"+
		"hint: mend or remove that file", err)
}

// HasTop reports whether the project is the top of a repository.
func (p *Project) HasTop() bool {
	_, err := os.Lstat(p.Context.Project + "/.git")
	return err == nil
}

func (p *Project) findRepositories() error {
	top := p.Context.Project
	isTracked := func(dir string) bool { return repo.Tracked(filepath.Dir(dir), top)(dir) }
	p.Index = project.Load(top, p.Context.IndexFile())
	var skipped []string
	found, err := p.Index.Search(func(dir string) bool {
		skipped = append(skipped, dir)
		return true
	})
	if err != nil {
		return err
	}
	workTrees := map[string]string{}
	for _, dotGit := range found.DotGits {
		dir := repo.Resolve(dotGit)
		if workTrees[dir] == "" || dir == dotGit {
			workTrees[dir] = filepath.Dir(dotGit)
		}
		if info, err := os.Lstat(dotGit); err == nil && info.IsDir() {
			p.add(dotGit, filepath.Dir(dotGit))
		}
	}
	for _, dir := range found.Bare {
		if dir == top && !p.HasTop() && files.Exists(top+"/"+gitdir.Config) {
			return fmt.Errorf("the project %s is refused: it is a git directory\n"+
				"hint: work in a checkout, such as one from git worktree add", top)
		}
		// One that is tracked is a test's fixture, and its files are like any other.
		if dir != top && repo.CommonOf(dir) == dir && (workTrees[dir] != "" || !isTracked(dir)) {
			p.add(dir, workTrees[dir])
		}
	}
	p.findOutside()
	p.Repositories = slices.DeleteFunc(p.Repositories, func(r repo.Repository) bool {
		return isUnchecked(&p.Context, r)
	})
	// With a submodule's gitlink in the index, git status obeys what its .git leads to.
	for _, dotGit := range found.DotGits {
		dir := repo.Resolve(dotGit)
		if dir != dotGit && (filepath.Dir(dotGit) == top || repo.CommonOf(dir) == dir) {
			p.Protected = append(p.Protected, dotGit)
			if filepath.Dir(dotGit) != top {
				p.noteDotGit(dotGit)
			}
		}
	}
	p.Found = found
	if slices.ContainsFunc(skipped, func(dir string) bool { return !p.IsRepository(dir) }) {
		p.Found, err = p.Index.Search(p.IsRepository)
	}
	return err
}

// Leading returns where each .git of the project leads, if that is into one of some directories.
func (p *Project) Leading(into []string) map[string]string {
	found := map[string]string{}
	for _, dotGit := range p.Found.DotGits {
		if dir := repo.Resolve(dotGit); files.WithinAny(dir, into) {
			found[dotGit] = dir
		}
	}
	return found
}

// IsRepository reports whether a directory is one of the repositories.
func (p *Project) IsRepository(dir string) bool {
	return slices.ContainsFunc(p.Repositories, func(r repo.Repository) bool { return r.Path == dir })
}

func (p *Project) findOutside() {
	top := p.Context.Project
	own := repo.Resolve(top + "/.git")
	common := repo.CommonOf(own)
	switch {
	case files.Within(common, top):
	case !repo.PointsBack(own, top) && (own != common || !p.Context.Shows(common)): // a writable mount vouches for it
		mend := "git worktree repair"
		if own == common { // as after git init --separate-git-dir
			mend = shellquote.Join("git", "config", "core.worktree", top)
		}
		p.Warnings = append(p.Warnings, "git will not work in the sandbox: .git leads to "+common+
			", which does not point back at this project\nhint: if that is its repository, run "+mend)
	case own == common:
		p.Outside = common
		p.add(common, top)
	default:
		p.Outside = common
		p.add(common, "")
	}
}

func (p *Project) add(dir, workTree string) {
	var st unix.Stat_t
	id, err := repo.Identify(unix.AT_FDCWD, dir)
	// One that we cannot enter, the sandbox cannot either.
	if errors.Join(err, unix.Stat(dir, &st), unix.Access(dir, unix.R_OK|unix.X_OK)) != nil {
		return
	}
	p.Repositories = append(p.Repositories, repo.Repository{
		Path: dir, ID: id, WorkTree: workTree, ReadOnly: host.Privileged() && st.Uid != p.Context.Owner.UID,
	})
}

// examine notes what each git directory of a repository names.
func (p *Project) examine(r repo.Repository) error {
	t, err := repo.Peek(&p.Context, r)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer t.Close()
	dirs, err := t.Dirs()
	if err != nil {
		return err
	}
	for _, d := range dirs {
		own := []string{t.Abs(filepath.Join(d.Common, gitdir.Config)), t.Abs(d.At(gitdir.WorktreeConfig).Path)}
		local, err := gitconfig.Load(p.Context.Home, own...)
		if err != nil {
			return err
		}
		p.Protected = append(p.Protected, local.Sources...)
		p.protectNamed(p.global.Then(local), t.WorkTreeOf(d))
		// The settings of a stray bare repository must not cause files of the host to be shown.
		isUsed := r.WorkTree != "" || r.Path == p.Outside
		if isUsed {
			p.locals = append(p.locals, local.Possible()...)
		}
		if t.WorkTreeOf(d) == p.Context.Project && p.global.Then(local).Signs() {
			p.Warnings = append(p.Warnings, "you sign your commits, and those made in the sandbox will not be signed\n"+
				"hint: sign them afterwards with git rebase --force-rebase --gpg-sign BASE")
		}
		if d.IsWorktree() {
			continue
		}
		p.protectLinks(t.Abs(d.At(gitdir.Hooks).Path))
		p.protectLinks(t.Abs(d.Path))
		for _, name := range []string{"objects", "lfs/objects"} {
			if files.Exists(t.Abs(d.At(name).Path)) {
				p.stores[r.ID] = append(p.stores[r.ID], d.At(name).Path)
			}
		}
		if isUsed {
			p.borrow(r, t.Abs(d.At("objects").Path))
		}
	}
	return nil
}

// borrow notes the objects that a repository has from others.
func (p *Project) borrow(r repo.Repository, objects string) {
	for _, dir := range repo.Alternates(objects) {
		target, turns := files.Follow(dir)
		switch {
		case p.Context.Shows(target):
			p.Protected = append(p.Protected, dir)
		case files.Exists(p.Context.DistrustFile(r.ID)) || slices.ContainsFunc(turns, p.Context.Shows):
			p.Warnings = append(p.Warnings, r.Path+" borrows objects from "+dir+", which is not shown, "+
				"since a sandbox may have chosen it\nhint: if you mean it, add --mount "+dir)
		case files.Exists(dir) && !slices.Contains(p.Borrowed, dir):
			p.Borrowed = append(p.Borrowed, dir)
		}
	}
}

// Above returns the top of a repository that lies around a directory, or "".
func Above(dir string, homes []string) string {
	// A repository of dotfiles is no project.
	for dir = filepath.Dir(dir); dir != "/" && !slices.Contains(homes, dir); dir = filepath.Dir(dir) {
		if files.Exists(dir + "/.git") {
			return dir
		}
	}
	return ""
}
