package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// isUsers reports whether a file is known not to be the sandbox's work.
func (a *Auditor) isUsers(file string) bool {
	info, err := os.Lstat(file)
	var system unix.Sysinfo_t
	if err != nil || unix.Sysinfo(&system) != nil {
		return false
	}
	// A run that a reboot ended is audited at some time after it.
	booted := time.Now().Add(-time.Duration(system.Uptime) * time.Second).UnixNano()
	return a.Boot != BootID() && safefs.Changed(info) > booted || a.Accepted != nil && !a.isNew(file)
}

// openUp gives us back access to a directory that was closed during the run.
func (a *Auditor) openUp(dir string) bool { return safefs.OpenUp(dir, a.Started) }

// setAside takes a file out of git's way, writes its safe part in its place, and says why.
func (a *Auditor) setAside(f finding) error {
	if a.isUsers(f.path) {
		return nil
	}
	dir, err := a.openDir(filepath.Dir(f.path))
	if err != nil {
		return repo.IfPresent(err)
	}
	defer dir.Close()
	if f.isSafe != nil && a.blankSettings(dir, f) {
		return nil
	}
	name, aside := filepath.Base(f.path), asidePath(cmp.Or(f.moveTo, filepath.Dir(f.path)), f.path)
	to, err := a.openDir(filepath.Dir(aside))
	if err != nil {
		return repo.IfPresent(err)
	}
	defer to.Close()
	if err := dir.Rename(name, to, filepath.Base(aside)); err != nil {
		return repo.IfPresent(err)
	}
	if f.isSafe != nil {
		a.noteSettings(f, aside)
	} else {
		a.notify(AsideNotice(a.Context.Project, f.path, f.why, aside))
	}
	if f.safe == nil {
		return nil
	}
	if err := create(dir, name, f.safe, 0o644); !errors.Is(err, fs.ErrExist) { // the next check sees a newer one
		return repo.IfPresent(err)
	}
	return nil
}

// AsideNotice says why a file of a project was moved, and how to put it back.
func AsideNotice(project, file, why, aside string) string {
	return fmt.Sprintf("%s %s, and is now %s\nhint: if it is yours, read it, and after the run put it back with %s",
		strings.TrimPrefix(file, project+"/"), why, strings.TrimPrefix(aside, project+"/"),
		shellquote.Join("mv", "-T", aside, file))
}

// noteSettings does not offer to move the file back, since the configuration may have gained more by then.
func (a *Auditor) noteSettings(f finding, aside string) {
	a.notify(fmt.Sprintf("%s %s, which was taken out\nhint: if that is yours, copy it back from %s after the run",
		a.name(f.path), f.why, a.name(aside)))
}

// blankSettings saves a copy of a configuration, and overwrites its unsafe settings with spaces. It
// reports whether it could. A new file in its place would undo what a git has written since we read it,
// and with git's lock taken that git would fail. Git replaces the file whole, so this does neither.
func (a *Auditor) blankSettings(dir repo.Layer, f finding) bool {
	file, err := dir.Open(filepath.Base(f.path), os.O_RDWR)
	if err != nil {
		return false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || safefs.Stat(info).Nlink > 1 || info.Size() > gitconfig.MaxSize {
		return false
	}
	text, err := repo.ReadAll(file)
	if err != nil {
		return false
	}
	blanked, ok := gitconfig.Blank(text, f.isSafe)
	if !ok || bytes.Equal(blanked, text) {
		return ok
	}
	aside := asidePath(filepath.Dir(f.path), f.path)
	if create(dir, filepath.Base(aside), text, info.Mode()) != nil {
		return false
	}
	a.noteSettings(f, aside)
	_, err = file.WriteAt(blanked, 0)
	return err == nil
}

// asidePath returns a new name for a file in a directory.
func asidePath(dir, file string) string {
	return filepath.Join(dir, safefs.AsideName(filepath.Base(file)))
}

// isAside reports whether a name in a git directory is one that git does not use and we may have given.
// Anywhere else it could be that of a branch or a submodule.
func isAside(name string) bool {
	dir := filepath.Dir(name)
	return (dir == "." || dir == gitdir.Hooks) && strings.HasPrefix(filepath.Ext(name), safefs.AsideMark)
}

// openDir opens a directory of the project, and follows no link.
func (a *Auditor) openDir(dir string) (repo.Layer, error) {
	a.openUp(dir)
	top, err := repo.OpenLayer(a.Context.Project)
	if err != nil {
		return top, err
	}
	defer top.Close()
	return top.Sub(strings.TrimPrefix(dir, a.Context.Project))
}

// create makes a file for the owner of its directory.
func create(dir repo.Layer, name string, data []byte, mode fs.FileMode) error {
	st, err := dir.Stat("")
	if err != nil {
		return err
	}
	f, err := dir.Create(name, os.O_WRONLY, st.Mode&uint32(mode&0o644))
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && os.Geteuid() == 0 {
		err = f.Chown(int(st.Uid), int(st.Gid))
	}
	return errors.Join(err, f.Close())
}
