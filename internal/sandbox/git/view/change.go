package view

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

func (u *union) mkdir(p repo.Place) error {
	if p.DirClass != gitdir.Data {
		return u.own(p).Mkdir(p.Path)
	}
	if err := u.MayChange(p); err != nil {
		return err
	}
	return u.Host.Mkdir(p.Path)
}

// mayDelete refuses to remove a branch, a tag or the stash, or its log, without its lock.
// Git takes that first, and rm -r, which could not remove the repository, would leave it empty.
func (u *union) mayDelete(p repo.Place) error {
	ref := strings.TrimPrefix(p.Name, "logs/")
	isWork := ref == repo.Stash || p.Name == "logs/HEAD" ||
		strings.HasPrefix(ref, "refs/heads/") || strings.HasPrefix(ref, "refs/tags/")
	if !isWork || p.Class == gitdir.Lock || p.Dir.IsWorktree() || !u.Host.Has(p.Path, unix.S_IFREG) ||
		u.locks[p.Dir.At(ref+gitdir.LockSuffix).Path] {
		return nil
	}
	return u.RefuseRemoval(p.Dir)
}

func (u *union) unlink(p repo.Place) error {
	layer, st, err := u.find(p)
	switch {
	case err != nil:
		return err
	case u.unpacked[p.Path]:
		delete(u.unpacked, p.Path)
		return nil
	case u.locks[p.Path]:
		u.unstage(p)
		return u.unlock(p)
	case layer != u.Host && (!isRegular(st) || !p.Class.IsShared()):
		return layer.Unlink(p.Path)
	case !isRegular(st) || strings.HasPrefix(p.Name, gitdir.Replacements):
		return unix.EPERM
	case u.stays(p):
		// To refuse would have git gc warn of each object.
		u.unstage(p)
		if p.Class == gitdir.Object {
			u.Notify("git in a sandbox removes no object, so gc and prune free nothing there\n" +
				"hint: run git gc on the host")
		}
		return nil
	}
	if err := u.Remove(p); err != nil && (layer == u.Host || !errors.Is(err, unix.ENOENT)) {
		return err
	}
	u.unstage(p)
	return nil
}

// stays reports whether the host keeps a file that the sandbox removes.
func (u *union) stays(p repo.Place) bool {
	if stem, ok := strings.CutSuffix(p.Path, ".promisor"); ok && p.Class == gitdir.Data {
		return u.Host.Has(stem+".pack", unix.S_IFREG)
	}
	return p.Class == gitdir.Borrowed || p.Class == gitdir.Object && !gitdir.IsTable(p.Name)
}

func (u *union) rmdir(p repo.Place) error {
	entries, err := u.list(p)
	if err != nil {
		return err
	}
	if len(entries) > 0 {
		return unix.ENOTEMPTY
	}
	if u.Host.Has(p.Path, unix.S_IFDIR) && (p.DirClass == gitdir.Data || p.Name == "worktrees") {
		if err := u.MayRemove(p); err != nil {
			return err
		}
		// The host may have unlisted files in a worktree's directory, or in a rebase's. They go with it.
		remove := u.Host.Rmdir
		if p.Name == "" || !gitdir.IsHistory(p.Name) && p.Name != "worktrees" {
			remove = u.Host.RemoveAll
		}
		if err := remove(p.Path); err != nil {
			return err
		}
		u.Forget(p.Path)
	}
	_ = u.staged.RemoveAll(p.Path) // it has only empty directories, which do no harm
	if p.Name == "" || u.own(p) == u.Kept {
		return u.Kept.RemoveAll(p.Path)
	}
	return nil
}

func (u *union) rename(from, to repo.Place, durable bool) error {
	layer, st, err := u.find(from)
	if err != nil {
		return err
	}
	if u.locks[from.Path] && !u.Holds(from.Path) {
		return unix.ENOENT // the user has removed the lock
	}
	if !isRegular(st) {
		return u.renameOwn(layer, st, from, to)
	}
	if from.Class.IsShared() && !u.locks[from.Path] {
		if err := u.MayRemove(from); err != nil {
			return err
		}
	}
	if layer != u.Host && !from.Class.IsShared() && !to.Class.IsShared() {
		if err := layer.Rename(from.Path, u.own(to), to.Path); err != nil {
			return err
		}
		return u.adoptAround(to)
	}
	if err := u.copy(layer, from, to, durable); err != nil {
		return err
	}
	if to.Name == gitdir.Index && from.Path == to.Path+gitdir.LockSuffix && u.locks[from.Path] {
		u.keepIndex(from, to)
		return u.unlock(from)
	}
	return u.unlink(from)
}

// keepIndex lets the index that the sandbox wrote stand in for the host's, which saves translating that back.
// With our marks it does not, since git may have dropped them.
func (u *union) keepIndex(lock, index repo.Place) {
	host, err := u.Host.Stat(index.Path)
	if err != nil || u.HasMarks() || u.staged.Rename(lock.Path, u.staged, index.Path) != nil {
		u.unstage(lock)
		return
	}
	u.standIns[index.Path] = repo.StampOf(host)
}

// renameOwn moves a directory or a link, which the host never gets. On EXDEV mv copies.
func (u *union) renameOwn(layer repo.Layer, st unix.Stat_t, from, to repo.Place) error {
	_, err := u.Host.Stat(from.Path)
	isHosts := layer == u.Host || isDir(st) && err == nil && from.DirClass != gitdir.Private
	if isHosts || isDir(st) && (to.DirClass == gitdir.Data || layer != u.own(to)) {
		return unix.EXDEV
	}
	delete(u.standIns, to.Path)
	return layer.Rename(from.Path, u.own(to), to.Path)
}

func (u *union) link(from, to repo.Place, durable bool) error {
	layer, st, err := u.find(from)
	switch {
	case err != nil:
		return err
	case layer != u.Host && !from.Class.IsShared() && !to.Class.IsShared():
		return layer.Link(from.Path, u.own(to), to.Path)
	case !isRegular(st):
		return unix.EPERM
	case layer == u.Host && from.Class == gitdir.Object && to.Class != gitdir.Object:
		return unix.EXDEV // a local clone then copies, where it would reject a link with another inode
	}
	return u.copy(layer, from, to, durable)
}

// copy puts a regular file's content at a place, as its class demands.
func (u *union) copy(layer repo.Layer, from, to repo.Place, durable bool) error {
	if to.Class == gitdir.Lock && !u.locks[to.Path] {
		if err := u.lock(to); err != nil {
			return err
		}
	}
	source := &file{place: from}
	var err error
	if source.File, err = layer.Open(from.Path, os.O_RDONLY); err != nil {
		return err
	}
	if layer == u.Host && strings.HasPrefix(from.Name, "logs/") {
		if err := source.redact(); err != nil {
			return err
		}
	}
	defer source.Close()
	if to.Class.IsShared() && to.Class != gitdir.Lock {
		return u.publish(to, source.File, durable)
	}
	var st unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &st); err != nil {
		return err
	}
	return u.own(to).Write(to.Path, repo.Whole(source.File), st.Mode&0o777|0o600, &st)
}

// completing are the files of which one is the last that git writes for a new worktree or submodule.
var completing = []string{gitdir.Head, gitdir.CommonDir, gitdir.Backlink, gitdir.Config}

// mayComplete reports whether a write at p may complete a git directory that the host lacks.
func mayComplete(p repo.Place) bool {
	return slices.Contains(completing, path.Base(p.Name)) &&
		(strings.HasPrefix(p.Name, "worktrees/") || strings.HasPrefix(p.Name, "modules/"))
}

// adoptAround gives the host the git directory that a write has completed, if it has.
func (u *union) adoptAround(p repo.Place) error {
	if !mayComplete(p) {
		return nil
	}
	dir := path.Dir(p.Path)
	adopted, err := u.Adopt(u.Kept, dir)
	if err != nil || len(adopted) == 0 {
		return err
	}
	for _, name := range adopted {
		if err := u.Kept.Unlink(name); err != nil {
			return err
		}
		for parent := path.Dir(name); parent != "." && u.Kept.Rmdir(parent) == nil; {
			parent = path.Dir(parent)
		}
	}
	return nil
}
