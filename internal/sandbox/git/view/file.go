package view

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// file is a file that the sandbox has open.
type file struct {
	*os.File
	place repo.Place
	layer repo.Layer
	inode uint64
	// inPlace says that it is written under a name that the host gets, and dirty that it has not got this content.
	inPlace, dirty bool
	// redacted says that it has less than the file that was looked up.
	redacted bool
}

// openFlags are those that we pass on.
const openFlags = unix.O_ACCMODE | unix.O_APPEND | unix.O_TRUNC

// open opens an existing file. The sandbox writes no file of the host's but one of class Data.
func (u *union) open(p repo.Place, flags int) (*file, error) {
	layer, st, err := u.find(p)
	if err != nil {
		return nil, err
	}
	f := &file{place: p, layer: layer, inode: st.Ino}
	if flags&(unix.O_ACCMODE|unix.O_TRUNC) == unix.O_RDONLY {
		f.File, err = layer.Open(p.Path, os.O_RDONLY)
		if err == nil && layer == u.Host && strings.HasPrefix(p.Name, "logs/") {
			err = f.redact()
		}
		return f, err
	}
	if p.Class.IsShared() {
		if err := u.MayChange(p); err != nil {
			return nil, err
		}
	}
	if layer == u.Host {
		switch p.Class {
		case gitdir.Data:
			f.File, err = layer.Open(p.Path, flags&openFlags)
			return f, err
		case gitdir.Object, gitdir.Lock:
			return nil, unix.EACCES
		}
		f.layer = u.own(p)
		if err := u.Host.Copy(p.Path, f.layer, p.Path); err != nil {
			return nil, err
		}
		if p.Class == gitdir.Checked {
			u.standIns[p.Path] = repo.StampOf(st)
		}
	}
	f.inPlace = p.Class == gitdir.Checked || p.Class == gitdir.Object
	f.dirty = flags&unix.O_TRUNC != 0
	f.File, err = f.layer.Open(p.Path, flags&openFlags&^unix.O_ACCMODE|os.O_RDWR)
	return f, err
}

// redact hides the credentials that git pull logs with a URL.
func (f *file) redact() error {
	text, err := repo.ReadAll(f.File)
	clean := repo.Redact(text)
	if err == nil && len(clean) == len(text) {
		return nil
	}
	f.Close()
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("log", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	f.File, f.redacted = os.NewFile(uintptr(fd), "log"), true
	if _, err = f.Write(clean); err != nil {
		f.Close()
	}
	return err
}

// create makes a file that did not exist when the kernel looked.
func (u *union) create(p repo.Place, flags int, mode uint32) (f *file, err error) {
	f = &file{place: p, layer: u.own(p)}
	switch p.Class {
	case gitdir.Data:
		f.layer = u.Host
		f.File, err = u.CreateData(p, flags&openFlags)
		return f, err
	case gitdir.Lock:
		err = u.lock(p)
	case gitdir.Checked, gitdir.Object:
		f.inPlace, f.dirty, err = true, true, u.MayChange(p)
	}
	if err != nil {
		return nil, err
	}
	f.File, err = f.layer.Create(p.Path, flags&unix.O_APPEND|os.O_RDWR, mode&0o777|0o600)
	if err != nil && p.Class == gitdir.Lock {
		_ = u.unlock(p) // the first error says more
	}
	return f, err
}

func (u *union) lock(p repo.Place) error {
	if err := u.MayChange(p); err != nil {
		return err
	}
	if err := u.Lock(p.Path); err != nil {
		return err
	}
	u.locks[p.Path] = true
	return nil
}

func (u *union) unlock(p repo.Place) error {
	delete(u.locks, p.Path)
	return u.Unlock(p.Path)
}

// flush is for each close of a file that is written in place.
func (u *union) flush(f *file, durable bool) error {
	if !f.dirty {
		return nil
	}
	if !f.inPlace {
		return u.adoptAround(f.place)
	}
	// A shell closes a file once before it writes to it.
	if info, err := f.Stat(); err != nil || info.Size() == 0 && !mayBeEmpty(f.place) {
		return err
	}
	f.dirty = false
	return u.publish(f.place, f.File, durable)
}

func mayBeEmpty(p repo.Place) bool {
	return !gitdir.IsHistory(p.Name) && strings.Contains(p.Name, "/") || p.Name == "BISECT_NAMES" ||
		p.Name == gitdir.PackedRefs
}

// release drops what was written in place and could not be published.
func (u *union) release(f *file) {
	if f.inPlace && f.dirty {
		u.report(u.publish(f.place, f.File, false))
	}
	f.Close()
}

// publish gives the host a file, and shows the host's from then on, unless that has less.
func (u *union) publish(p repo.Place, source *os.File, durable bool) error {
	filtered, err := u.Publish(p, source, durable)
	if err == nil && gitdir.IsPack(p.Name) {
		u.unstage(u.Locate(repo.PackIndex(p.Path)))
	}
	isEarlyIndex := strings.HasSuffix(p.Name, ".idx") && !u.Host.Has(p.Path, unix.S_IFREG)
	u.unstage(p)
	if err != nil || !filtered && !isEarlyIndex {
		return err
	}
	whole, err := repo.ReadAll(source)
	if err != nil {
		return err
	}
	if p.Name == gitdir.PackedRefs {
		u.keepUnpacked(p, whole)
		return nil
	}
	host, _ := u.Host.Stat(p.Path) // a pack's index may come before the pack
	_, _, err = u.standIn(p, whole, host)
	return err
}

// keepUnpacked notes the replace refs that the host's packed-refs did not take. Git
// removes their files next.
func (u *union) keepUnpacked(p repo.Place, packed []byte) {
	refs, _, _ := gitdir.ReadPacked(packed, func(string, string) bool { return true }) // it has just been read
	for name := range refs {
		if !gitdir.IsRef(name) {
			u.unpacked[p.Dir.At(name).Path] = true
		}
	}
}
