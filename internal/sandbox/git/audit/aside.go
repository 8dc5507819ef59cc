package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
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
	root, err := os.OpenRoot(a.Context.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	a.openUp(filepath.Dir(f.path))
	err = safefs.In(root, a.name(f.path), func(dir *os.Root, name string) error {
		aside, err := safefs.SetAside(dir, name)
		if err != nil {
			return err
		}
		if f.safe == nil {
			a.notify(fmt.Sprintf("%s %s, and is now %s", a.name(f.path), f.why, aside))
			return nil
		}
		a.notify(fmt.Sprintf("%s %s. It was written anew without that, and the whole is now %s", a.name(f.path), f.why,
			aside))
		return rewrite(dir, name, f.safe)
	})
	return repo.IfPresent(err)
}

// rewrite makes a file for the owner of its directory, unless another has just been put there.
func rewrite(dir *os.Root, name string, data []byte) error {
	info, err := dir.Stat(".")
	if err != nil {
		return err
	}
	f, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode()&0o644)
	if errors.Is(err, fs.ErrExist) {
		return nil // which the next check sees
	}
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && os.Geteuid() == 0 {
		err = f.Chown(int(safefs.Stat(info).Uid), int(safefs.Stat(info).Gid))
	}
	return errors.Join(err, f.Close())
}
