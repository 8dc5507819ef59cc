// Package held gives a sandbox a private repository over the host's objects, where
// it cannot have a view. What that gains comes back as git data: objects, then refs
// by compare-and-swap, then the entries of the index.
//
//	base.json   what the host had when the sandbox got it
//	indexes/    the indexes that the host had
//	files/      the git directory that the sandbox has
package held

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

const (
	version  = 1
	baseName = "base.json"
	// Files is the directory that the sandbox gets.
	Files   = "files"
	indexes = "indexes"
	// nextIndex is one on its way to either side.
	nextIndex = "next-index"
	stash     = repo.Stash
)

// Repository is a held repository. Its methods must be called as the project's owner.
type Repository struct {
	host       *repo.Tree
	top, files repo.Layer
	base       base
}

type base struct {
	Version int `json:"version"`
	// Dirs has the git directories, by their paths in the tree.
	Dirs map[string]*dirBase `json:"dirs"`
	// Digests has the files that come back whole, and each index.
	Digests map[string]string `json:"digests"`
	// Configs has the sandbox's own configuration files.
	Configs map[string][]byte `json:"configs"`
	// Dropped are the new git directories that are not to come back.
	Dropped []string `json:"dropped,omitempty"`
	// Masks are those whose files are marked in the sandbox's indexes.
	Masks []string `json:"masks,omitempty"`
}

type dirBase struct {
	Refs  gitdir.Refs `json:"refs"`
	Stash []string    `json:"stash,omitempty"`
	// Logged is the size of HEAD's log.
	Logged int64 `json:"logged,omitempty"`
}

// Open opens the held repository in a directory, which may not have been made yet.
func Open(host *repo.Tree, top repo.Layer) (*Repository, error) {
	r := &Repository{host: host, top: top}
	data, err := top.ReadFile(baseName)
	if err != nil {
		return r, repo.IfPresent(err)
	}
	if err := bytejson.Unmarshal(data, &r.base); err != nil {
		return nil, fmt.Errorf("the held repository of %s: %w", host.Path, err)
	}
	if r.base.Version != version {
		return nil, fmt.Errorf("the held repository of %s has version %d, and this release reads %d\n"+
			"hint: use the release that made it", host.Path, r.base.Version, version)
	}
	r.files, err = top.Sub(Files)
	return r, err
}

// IsMade reports whether the repository has been made.
func (r *Repository) IsMade() bool { return r.base.Version != 0 }

// Close closes what Open opened.
func (r *Repository) Close() { r.files.Close() }

func (r *Repository) save() error {
	data, err := bytejson.Marshal(r.base)
	if err != nil {
		return err
	}
	return r.top.WriteFile(baseName, data, 0o600)
}

// Borrowed returns where a sandbox must have the objects of the host's repository, below their paths in that.
func Borrowed(id string) string { return "/run/aisb/objects/" + id }

// Reset makes the repository anew from the host's.
func (r *Repository) Reset() (err error) {
	r.Close()
	// Without the base it is no repository, whatever else a kill leaves.
	for _, name := range []string{baseName, Files, indexes} {
		if err := r.top.RemoveAll(name); err != nil {
			return err
		}
	}
	if err := r.top.Mkdir(Files); err != nil {
		return err
	}
	if r.files, err = r.top.Sub(Files); err != nil {
		return err
	}
	dirs, err := r.host.Dirs()
	if err != nil {
		return err
	}
	if err := r.copyHosts(); err != nil {
		return err
	}
	r.base = base{Version: version, Dirs: map[string]*dirBase{}, Configs: map[string][]byte{}, Masks: r.host.Masks}
	for _, d := range dirs {
		if err := r.connect(d); err != nil {
			return err
		}
		if r.base.Dirs[d.Path], err = readDir(r.files, d.Path); err != nil {
			return err
		}
	}
	if err := r.copyOwn(); err != nil {
		return err
	}
	if r.base.Digests, err = r.digests(); err != nil {
		return err
	}
	return r.save()
}

// copyHosts copies the listed files, but for the objects.
func (r *Repository) copyHosts() error {
	return r.host.Host.Walk("", func(name string, kind fs.FileMode) error {
		p := r.host.Locate(name)
		switch {
		case kind.IsDir() && (p.DirClass == gitdir.Private || p.Name == "objects" || p.Name == "lfs"):
			return fs.SkipDir
		case kind.IsDir():
			return r.files.Mkdir(name)
		case !kind.IsRegular() || p.Class == gitdir.Private || p.Class == gitdir.Lock:
			return nil
		case p.Name == gitdir.Index:
			if err := r.host.Host.Copy(name, r.top, path.Join(indexes, name)); err != nil {
				return repo.IfPresent(err)
			}
			return r.giveIndex(p.Dir, path.Join(indexes, name))
		case strings.HasPrefix(p.Name, "logs/"):
			return r.rewrite(r.host.Host, name, name, repo.Redact)
		}
		return repo.IfPresent(r.host.Host.Copy(name, r.files, name))
	})
}

// giveIndex gives the sandbox an index that lies in the top directory.
func (r *Repository) giveIndex(d repo.Dir, source string) error {
	return r.rewrite(r.top, source, d.At(gitdir.Index).Path, func(data []byte) []byte {
		return r.host.IndexForSandbox(d, data)
	})
}

func (r *Repository) rewrite(from repo.Layer, source, name string, change func([]byte) []byte) error {
	st, err := from.Stat(source)
	if err != nil {
		return repo.IfPresent(err)
	}
	data, err := from.ReadFile(source)
	if err != nil {
		return repo.IfPresent(err)
	}
	return r.files.Write(name, bytes.NewReader(change(data)), 0o644, &st)
}

// connect adds what one git directory needs besides the host's files.
func (r *Repository) connect(d repo.Dir) (err error) {
	for _, name := range repo.OwnNames {
		if err := r.host.Refresh(d, name); err != nil {
			return err
		}
	}
	switch {
	case !d.IsWorktree():
		alternates := path.Join(Borrowed(r.host.ID), d.Path, "objects") + "\n"
		err = r.files.WriteFile(d.At(gitdir.Alternates).Path, []byte(alternates), 0o644)
		_ = r.files.Mkdir(d.At("objects/pack").Path) // it may be there
	case r.host.IsForeign(d):
		err = r.files.WriteFile(d.At("locked").Path, []byte(repo.LockReason), 0o644)
	}
	return err
}

func readDir(l repo.Layer, dir string) (*dirBase, error) {
	refs, err := repo.ReadRefs(l, dir)
	if err != nil {
		return nil, err
	}
	headLog, _ := l.Stat(path.Join(dir, "logs", gitdir.Head)) // then it is empty
	state := &dirBase{Refs: refs, Logged: headLog.Size}
	log, err := repo.ReadLog(l, dir, stash)
	for _, entry := range log {
		state.Stash = append(state.Stash, entry.ID)
	}
	return state, err
}

func (r *Repository) copyOwn() error {
	return r.host.Kept.Walk("", func(name string, kind fs.FileMode) error {
		p := r.host.Locate(name)
		// What is left of a submodule that the host has removed would stop git submodule add.
		if kind.IsDir() && strings.Contains(p.Name, "/") && r.host.Forget(name) {
			return fs.SkipDir
		}
		if !p.IsKept() {
			return nil
		}
		if isConfig(p) {
			r.base.Configs[name], _ = r.host.Kept.ReadFile(name) // then all of it will be new
		}
		return copyAny(r.host.Kept, r.files, name, kind)
	})
}

func isConfig(p repo.Place) bool { return p.Name == gitdir.Config || p.Name == gitdir.WorktreeConfig }

// copyAny copies a file or a link between layers of ours, or makes a directory.
func copyAny(from, to repo.Layer, name string, kind fs.FileMode) error {
	if kind.IsDir() && to.Has(name, unix.S_IFDIR) {
		return nil
	}
	if err := to.RemoveAll(name); err != nil {
		return err
	}
	switch kind {
	case fs.ModeDir:
		return to.Mkdir(name)
	case fs.ModeSymlink:
		target, err := from.Readlink(name)
		if err != nil {
			return err
		}
		return to.Symlink(target, name)
	}
	return from.Copy(name, to, name)
}

// transient are the files that do not come back, since no unfinished command depends on them.
var transient = []string{
	"FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "TAG_EDITMSG", "NOTES_EDITMSG",
	"locked", gitdir.CommonDir,
}

// isState reports whether a place has the state of a merge or the like.
func isState(p repo.Place) bool {
	isFile := p.Class == gitdir.Data || p.Class == gitdir.Checked
	return isFile && (p.Name == "shallow" || !gitdir.IsHistory(p.Name)) && p.Name != gitdir.Index &&
		!slices.Contains(transient, p.Name)
}

// digests reads the files that come back whole, and each index.
func (r *Repository) digests() (map[string]string, error) {
	digests := map[string]string{}
	return digests, r.files.Walk("", func(name string, kind fs.FileMode) (err error) {
		p := r.host.Locate(name)
		switch {
		case kind.IsDir() && (p.Name == "objects" || p.Name == "lfs" || p.Name == "logs" ||
			r.host.CanAdopt(r.files, name)):
			return fs.SkipDir
		case kind == fs.ModeSymlink && p.IsKept():
			digests[name], err = r.files.Readlink(name)
		case kind.IsRegular() && (p.IsKept() || isState(p) || p.Name == gitdir.Index):
			digests[name], err = digest(r.files, name, p.IsKept())
		}
		return err
	})
}

// digest returns "" where there is no file.
func digest(l repo.Layer, name string, withMode bool) (string, error) {
	f, err := l.Open(name, os.O_RDONLY)
	if err != nil {
		return "", repo.IfPresent(err)
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return fmt.Sprintf("%x %v", sum.Sum(nil), withMode && info.Mode()&0o100 != 0), err
}
