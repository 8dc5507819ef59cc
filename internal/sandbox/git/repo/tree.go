// Package repo is the only way from a sandbox into a git directory of the host's.
// What goes in is copied and then checked, so the sandbox has no hold on it.
package repo

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Repository is a git directory of the host's, with those of its worktrees and submodules.
type Repository struct {
	Path string `json:"path"`
	// ID tells it from a later directory at the same path.
	ID string `json:"id"`
	// WorkTree is empty if the sandbox does not have it.
	WorkTree string `json:"workTree,omitempty"`
	// ReadOnly says that it belongs to another user than the project does.
	ReadOnly bool `json:"readOnly,omitempty"`
}

// Identify returns the ID of a directory.
func Identify(dir int, name string) (string, error) {
	var st unix.Statx_t
	err := unix.Statx(dir, name, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &st)
	return fmt.Sprintf("%x-%x-%x", st.Ino, st.Btime.Sec, st.Btime.Nsec), os.NewSyscallError("statx", err)
}

// Context is what the repositories of one run have in common.
type Context struct {
	// Run names the run in its locks.
	Run     string `json:"run"`
	Project string `json:"project"`
	// Writable are the directories that the sandbox writes, at their host paths.
	Writable []string `json:"writable"`
	// Masks hide paths of the project.
	Masks []string `json:"masks,omitempty"`
	// Frozen are the files and directories of the project that are read-only.
	Frozen []string `json:"frozen,omitempty"`
	// Store keeps the sandbox's own files of this project.
	Store string `json:"store"`
	// Log, if set, is the file for each [Write].
	Log string `json:"log,omitempty"`
	// Program is the host's git, and Globals are its system and user configuration.
	Program string   `json:"program,omitempty"`
	Home    string   `json:"home"`
	Globals []string `json:"globals,omitempty"`
	// Owner owns the project on the host, and Inside is who that is in the sandbox.
	Owner  gitdir.Owner `json:"owner"`
	Inside gitdir.Owner `json:"inside"`

	// Notify is told what the user should know when the run ends.
	Notify func(notice string) `json:"-"`
	// Audit makes the repository in a directory safe for the host's git, if there is one.
	Audit func(workTree string) error `json:"-"`
	// CouldNotWrite, if set, reports whether the git inside has failed to write a path, given from its work tree.
	CouldNotWrite func(name string) bool `json:"-"`
}

// Translator turns the host's settings into the sandbox's.
func (c *Context) Translator() gitconfig.Translator {
	return gitconfig.Translator{Home: c.Home, Project: c.Project}
}

// Shows reports whether the sandbox writes a host path.
func (c *Context) Shows(file string) bool {
	return files.WithinAny(file, c.Writable)
}

// Tree is an open repository. Its methods must be called as the project's owner,
// and one at a time.
type Tree struct {
	Repository
	*Context
	// Host is the git directory. Kept has the sandbox's own files at the same paths.
	Host, Kept Layer
	// Added has the settings and git directories that the host has been given.
	Added []Write
	// given has what Kept was last given of the host's files.
	given   Layer
	mode    uint32
	objects gitdir.Checker
	log     *os.File
	// logged has the lines of the log that need not be repeated, and written the names whose old value was replaced.
	logged, written map[Write]bool
	// stale has the absolute paths of the read-only files that a checkout has passed over.
	stale map[string]bool
}

// Peek opens a repository only to be read.
func Peek(c *Context, r Repository) (*Tree, error) {
	host, err := OpenLayer(r.Path)
	if err != nil {
		return nil, err
	}
	st, err := host.Stat("")
	if id, idErr := Identify(int(host.dir.Fd()), ""); err != nil || idErr != nil || id != r.ID {
		host.Close()
		return nil, fmt.Errorf("%s was replaced: %w", r.Path, fs.ErrNotExist)
	}
	return &Tree{Repository: r, Context: c, Host: host, mode: st.Mode&0o666 | 0o600, stale: map[string]bool{}}, nil
}

// OwnDir returns where the sandbox's own files of a repository are kept.
func (c *Context) OwnDir(id string) string { return path.Join(c.Store, "own", id) }

// IndexFile returns where the project's index is kept.
func (c *Context) IndexFile() string { return path.Join(c.Store, "index") }

// DistrustFile exists for a repository whose alternates a sandbox may have written.
// A later run, in any project, must not show the directories that they name.
func (c *Context) DistrustFile(id string) string {
	return path.Join(path.Dir(c.Store), "distrusted", id)
}

// Open opens a repository, and makes the place for the sandbox's own files.
func Open(c *Context, r Repository) (*Tree, error) {
	t, err := Peek(c, r)
	if err != nil {
		return nil, err
	}
	if t.Kept, err = c.MakeLayer(c.OwnDir(r.ID) + "/files"); err == nil {
		t.given, err = c.MakeLayer(c.OwnDir(r.ID) + "/given")
	}
	if err == nil {
		err = t.openLog()
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// MakeLayer opens a directory of ours that the project's owner can write, and makes it if need be.
func (c *Context) MakeLayer(dir string) (Layer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Layer{}, err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, int(c.Owner.UID), int(c.Owner.GID)); err != nil {
			return Layer{}, err
		}
	}
	return OpenLayer(dir)
}

// Close closes the tree.
func (t *Tree) Close() {
	t.Host.Close()
	t.Kept.Close()
	t.given.Close()
	t.log.Close()
}

// Dir is one git directory in a tree.
type Dir struct {
	// Path is empty for the tree's top. Common differs from it in a linked worktree's.
	Path, Common string

	// These are set only while the directory is on its way to the host.
	workTree string
	hash     gitdir.Hash
}

// IsWorktree reports whether the directory is a linked worktree's.
func (d Dir) IsWorktree() bool { return d.Path != d.Common }

// Place is a path in a tree.
type Place struct {
	Path string
	// Dir is the innermost git directory that the host has around it, and Name its path in that.
	Dir  Dir
	Name string
	// Class holds for a regular file there, and DirClass for a directory.
	Class, DirClass gitdir.Class
	// Masked says that the sandbox starts each run with nothing there.
	Masked bool
}

// IsKept reports whether what the sandbox writes at the place is its own, and outlasts the run.
// A lock does not, or one that a killed git left would stop every later run's.
func (p Place) IsKept() bool {
	return !p.Class.IsShared() && !p.Masked && gitdir.IsKept(p.Name) && !strings.HasSuffix(p.Name, gitdir.LockSuffix)
}

// At returns the place of a name in the directory.
func (d Dir) At(name string) Place {
	p := Place{Path: path.Join(d.Path, name), Dir: d, Name: name}
	p.Class, p.DirClass = gitdir.Classify(name), gitdir.ClassifyDir(name)
	switch top, _, _ := strings.Cut(name, "/"); {
	case !d.IsWorktree():
	case name == gitdir.CommonDir || name == gitdir.Backlink:
		p.Class = gitdir.Checked
	case top == "objects" || top == "lfs" || top == "worktrees":
		p.Class, p.DirClass = gitdir.Private, gitdir.Private
	}
	return p
}

// Locate says what a path in the tree is.
func (t *Tree) Locate(name string) Place {
	var d Dir
	for {
		inner, ok := t.enter(d, name)
		if !ok {
			break
		}
		d, name = inner, strings.TrimPrefix(path.Join(d.Path, name)[len(inner.Path):], "/")
	}
	p := d.At(name)
	if len(t.Masks) > 0 && spec.Masked(t.Masks, t.Describe(p.Path)) {
		p.Class, p.DirClass, p.Masked = gitdir.Private, gitdir.Private, true
	}
	return p
}

// enter returns the git directory in d that holds name.
func (t *Tree) enter(d Dir, name string) (inner Dir, ok bool) {
	top, rest, _ := strings.Cut(name, "/")
	if rest == "" || top != "modules" && (top != "worktrees" || d.IsWorktree()) {
		return d, false
	}
	at := path.Join(d.Path, top)
	for part := range strings.SplitSeq(rest, "/") { // a submodule's name may have slashes
		at += "/" + part
		switch {
		case !t.Host.Has(at, unix.S_IFDIR):
			return d, false
		case top == "worktrees":
			return Dir{Path: at, Common: d.Path}, true
		case t.Host.Has(at+"/"+gitdir.Head, unix.S_IFREG):
			return Dir{Path: at, Common: at}, true
		}
	}
	return d, false
}

// Dirs returns the host's git directories in the tree, outer ones first.
func (t *Tree) Dirs() ([]Dir, error) {
	dirs := []Dir{{}}
	for i := 0; i < len(dirs); i++ {
		outer := dirs[i]
		for _, nested := range []string{"modules", "worktrees"} {
			err := t.Host.Walk(path.Join(outer.Path, nested), func(name string, kind fs.FileMode) error {
				if p := t.Locate(name); kind.IsDir() && p.Name == "" {
					dirs = append(dirs, p.Dir)
					return fs.SkipDir
				}
				return nil
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return dirs, nil
}

// Abs returns the host's path of a name in the tree.
func (t *Tree) Abs(name string) string { return path.Join(t.Path, name) }

// Describe words a name in the tree for a notice.
func (t *Tree) Describe(name string) string { return strings.TrimPrefix(t.Abs(name), t.Project+"/") }

func (t *Tree) settings(d Dir) gitconfig.Settings {
	settings, _ := gitconfig.ReadFile(t.Abs(path.Join(d.Common, gitdir.Config))) // then the host's git is broken too
	return settings
}

// Hash returns how a git directory names its objects.
func (t *Tree) Hash(d Dir) gitdir.Hash {
	if d.hash != "" {
		return d.hash
	}
	return hashOf(t.settings(d))
}

func hashOf(settings gitconfig.Settings) gitdir.Hash {
	if gitdir.Hash(settings.Get("extensions.objectformat")) == gitdir.SHA256 {
		return gitdir.SHA256
	}
	return gitdir.SHA1
}

// WorkTreeOf returns where a git directory has its files, or "" if it does not say.
func (t *Tree) WorkTreeOf(d Dir) string {
	switch {
	case d.workTree != "":
		return d.workTree
	case d.Path == "":
		return t.WorkTree
	case d.IsWorktree():
		text, _ := t.Host.ReadFile(path.Join(d.Path, gitdir.Backlink)) // then it has none
		return backlinked(t.Abs(d.Path), text)
	}
	value := t.settings(d).Get("core.worktree")
	// After git submodule deinit only the sandbox's own configuration may say.
	if value == "" && t.Kept != (Layer{}) {
		own, _ := readSettings(t.Kept, path.Join(d.Path, gitdir.Config))
		value = own.Get("core.worktree")
	}
	if value != "" {
		return files.Real(gitconfig.Expand(value, t.Home, t.Abs(d.Path)))
	}
	return ""
}

// backlinked returns the work tree that the gitdir file in dir names.
func backlinked(dir string, text []byte) string {
	if pointer := strings.TrimRight(string(text), "\r\n"); pointer != "" {
		return path.Dir(path.Clean(gitconfig.Expand(pointer, "~", dir)))
	}
	return ""
}

// IsForeign reports whether a git directory is that of files which the sandbox does not have.
func (t *Tree) IsForeign(d Dir) bool {
	workTree := t.WorkTreeOf(d)
	return workTree == "" && d.Path == "" || workTree != "" && !t.Shows(workTree)
}

// MayChange refuses a write to the state of files that the sandbox does not have.
func (t *Tree) MayChange(p Place) error {
	if t.ReadOnly || !gitdir.IsHistory(p.Name) && t.IsForeign(p.Dir) {
		return unix.EROFS
	}
	return nil
}

// Refusal is content that must not reach the host.
type Refusal struct {
	Path string
	Why  error
}

func (r *Refusal) Error() string { return fmt.Sprintf("%s was kept from the host: %v", r.Path, r.Why) }

// Unwrap gives a refusal its errno.
func (r *Refusal) Unwrap() error { return unix.EPERM }

// refuse makes a refusal of the result of a check, unless that failed for want of a resource.
func (t *Tree) refuse(p Place, why error) error {
	if errno := unix.Errno(0); why == nil || errors.As(why, &errno) {
		return why
	}
	return &Refusal{t.Describe(path.Join(p.Dir.Path, p.Name)), why}
}

// AsOwner calls f on a thread that uses files as the project's owner.
func (c *Context) AsOwner(f func() error) error {
	return safefs.As(spec.User{UID: c.Owner.UID, GID: c.Owner.GID}, f)
}
