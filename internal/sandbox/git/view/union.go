// Package view shows a sandbox the host's git directories through FUSE. Three
// layers make up each: the host's listed files, the sandbox's own that are kept
// for the project, and what it has staged in this run. A staged file reaches the
// host when it is renamed into place or closed, through package repo.
package view

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// union is the view of one repository.
type union struct {
	*repo.Tree
	staged repo.Layer
	// standIns are the staged files that show in place of the host's, for as long as that has the stamp.
	standIns map[string]repo.Stamp
	// locks are those that the sandbox has taken.
	locks map[string]bool
	// unpacked are the sandbox's replace refs that git believes it has packed.
	unpacked map[string]bool
}

// own returns the layer for what the sandbox writes at a place.
func (u *union) own(p repo.Place) repo.Layer {
	if p.IsKept() {
		return u.Kept
	}
	return u.staged
}

func isDir(st unix.Stat_t) bool     { return st.Mode&unix.S_IFMT == unix.S_IFDIR }
func isRegular(st unix.Stat_t) bool { return st.Mode&unix.S_IFMT == unix.S_IFREG }

// isShown reports whether the sandbox sees a file of the host's. A link is shown as one.
func isShown(p repo.Place, kind fs.FileMode) bool {
	switch kind {
	case 0:
		return p.Class != gitdir.Private
	case fs.ModeDir:
		return p.DirClass != gitdir.Private
	}
	return kind == fs.ModeSymlink && (p.Class != gitdir.Private || p.DirClass != gitdir.Private)
}

func kindOf(st unix.Stat_t) fs.FileMode {
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return 0
	case unix.S_IFDIR:
		return fs.ModeDir
	case unix.S_IFLNK:
		return fs.ModeSymlink
	}
	return fs.ModeIrregular
}

// find returns the layer that has what the sandbox sees at a place.
func (u *union) find(p repo.Place) (repo.Layer, unix.Stat_t, error) {
	if slices.Contains(repo.OwnNames, p.Name) && !p.Masked {
		if err := u.Refresh(p.Dir, p.Name); err != nil {
			u.Notify("the sandbox could not be given " + u.Describe(p.Path) + ": " + err.Error())
			if safefs.IsAbsent(err) { // git would go on without it
				err = unix.EIO
			}
			return u.Host, unix.Stat_t{}, err
		}
	}
	own := u.own(p)
	st, err := own.Stat(p.Path)
	if err == nil && u.stands(p, st) {
		return own, st, nil
	}
	if p.Class == gitdir.Private && p.DirClass == gitdir.Private {
		return own, st, unix.ENOENT
	}
	st, err = u.Host.Stat(p.Path)
	switch {
	case p.Name == "locked" && safefs.IsAbsent(err) && p.Dir.IsWorktree() && u.IsForeign(p.Dir):
		return u.standIn(p, []byte(repo.LockReason), unix.Stat_t{})
	case safefs.IsAbsent(err), err == nil && !isShown(p, kindOf(st)):
		return own, st, unix.ENOENT
	case err == nil && p.Name == gitdir.Index && isRegular(st):
		return u.translateIndex(p)
	}
	return u.Host, st, err
}

// stands reports whether a file in the sandbox's own layer is still to be shown.
func (u *union) stands(p repo.Place, st unix.Stat_t) bool {
	if isDir(st) { // the host's directories are in our layers only as parents
		return p.DirClass != gitdir.Data && (!strings.Contains(p.Name, "/") || !u.Forget(p.Path))
	}
	stamp, isStandIn := u.standIns[p.Path]
	if !isStandIn {
		return true
	}
	if host, _ := u.Host.Stat(p.Path); repo.StampOf(host) == stamp { // no file has the zero stamp
		return true
	}
	u.unstage(p)
	return false
}

func (u *union) unstage(p repo.Place) {
	delete(u.standIns, p.Path)
	_ = u.staged.Unlink(p.Path) // there may be none
}

func (u *union) standIn(p repo.Place, content []byte, host unix.Stat_t) (repo.Layer, unix.Stat_t, error) {
	if err := u.staged.Write(p.Path, bytes.NewReader(content), 0o644, &host); err != nil {
		return u.staged, host, err
	}
	u.standIns[p.Path] = repo.StampOf(host)
	st, err := u.staged.Stat(p.Path)
	return u.staged, st, err
}

// translateIndex shows the host's index as [repo.Tree.IndexForSandbox] has it. Without marks
// that only saves time, so where it fails, as on a full disk, the index is shown as it is.
func (u *union) translateIndex(p repo.Place) (repo.Layer, unix.Stat_t, error) {
	var host unix.Stat_t
	f, err := u.Host.Open(p.Path, os.O_RDONLY)
	if err != nil {
		return u.Host, host, err
	}
	defer f.Close()
	if err := unix.Fstat(int(f.Fd()), &host); err != nil || u.Owner == u.Inside && !u.HasMarks() {
		return u.Host, host, err
	}
	data, err := repo.ReadAll(f)
	var own unix.Stat_t
	if err == nil {
		_, own, err = u.standIn(p, u.IndexForSandbox(p.Dir, data), host)
	}
	if err == nil || u.HasMarks() {
		return u.staged, own, err
	}
	return u.Host, host, nil
}

// list returns the names and types in a directory.
func (u *union) list(dir repo.Place) (map[string]fs.FileMode, error) {
	found := map[string]fs.FileMode{}
	if dir.Name == "" {
		for _, name := range append(slices.Clone(repo.OwnNames), "locked") {
			_, _, _ = u.find(u.Locate(path.Join(dir.Path, name))) // which makes it, if there is to be one
		}
	}
	for _, layer := range []repo.Layer{u.Host, u.Kept, u.staged} {
		if layer == u.Host && dir.DirClass == gitdir.Private {
			continue
		}
		entries, err := layer.List(dir.Path)
		if repo.IfPresent(err) != nil {
			return nil, err
		}
		for _, entry := range entries {
			p := u.Locate(path.Join(dir.Path, entry.Name()))
			if layer == u.Host && isShown(p, entry.Type()) {
				found[entry.Name()] = entry.Type()
			} else if layer == u.own(p) {
				if st, err := layer.Stat(p.Path); err == nil && u.stands(p, st) {
					found[entry.Name()] = entry.Type()
				}
			}
		}
	}
	return found, nil
}

// close releases the locks of a git that was killed, and says what the host did not get.
func (u *union) close() (err error) {
	for lock := range u.locks {
		err = errors.Join(err, u.Unlock(lock))
	}
	for _, name := range slices.Sorted(maps.Keys(u.standIns)) {
		p := u.Locate(name)
		if layer, _, _ := u.find(p); layer == u.staged && slices.Contains(gitdir.Sequences(), p.Name) &&
			u.Host.Has(name, unix.S_IFREG) {
			u.NoteFiltered(p)
		}
	}
	return err
}
