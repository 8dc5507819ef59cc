package view

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

func (s *fileSystem) Create(_ <-chan struct{}, in *fuse.CreateIn, name string, out *fuse.CreateOut) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, p repo.Place) error {
		if len(s.files) >= maxHandles {
			return unix.ENFILE
		}
		f, err := u.create(p, int(in.Flags), in.Mode)
		if errors.Is(err, unix.EEXIST) && in.Flags&unix.O_EXCL == 0 { // the host was quicker
			f, err = u.open(p, int(in.Flags))
		}
		if err != nil {
			return err
		}
		var st unix.Stat_t
		if err := unix.Fstat(int(f.Fd()), &st); err != nil {
			f.Close()
			return err
		}
		s.addHandle(s.remember(u, p, st, &out.EntryOut), f, st, &out.OpenOut)
		return nil
	})
}

func (s *fileSystem) Open(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	return s.on(in.NodeId, func(n *node) error {
		if len(s.files) >= maxHandles {
			return unix.ENFILE
		}
		f, err := n.union.open(n.place(), int(in.Flags))
		if safefs.IsAbsent(err) {
			return unix.ESTALE // so the kernel looks again, and may create it
		}
		if err != nil {
			return err
		}
		var st unix.Stat_t
		err = unix.Fstat(int(f.Fd()), &st)
		isReader := in.Flags&unix.O_ACCMODE == unix.O_RDONLY
		if isReader && !f.redacted && len(n.open) > 0 && n.open[0].inode != st.Ino {
			err = unix.ESTALE
		}
		if err != nil {
			f.Close()
			return err
		}
		s.addHandle(n, f, st, out)
		return nil
	})
}

// addHandle gives the kernel a handle.
func (s *fileSystem) addHandle(n *node, f *file, st unix.Stat_t, out *fuse.OpenOut) {
	out.Fh = s.next()
	s.files[out.Fh], n.open = f, append(n.open, f)
	if f.redacted {
		out.OpenFlags |= fuse.FOPEN_DIRECT_IO
	} else {
		f.inode = st.Ino
	}
	// These are only ever replaced whole, so a stamp tells a change.
	isWhole := f.place.Class == gitdir.Object || f.place.Name == gitdir.Index || f.place.Name == gitdir.PackedRefs
	if isWhole && !f.inPlace && n.cached == repo.StampOf(st) {
		out.OpenFlags |= fuse.FOPEN_KEEP_CACHE
	}
	n.cached = repo.StampOf(st)
	if !f.inPlace && !mayComplete(f.place) {
		out.OpenFlags |= fuse.FOPEN_NOFLUSH
	}
}

func (s *fileSystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := unix.Pread(int(s.files[in.Fh].Fd()), buf, int64(in.Offset))
	return fuse.ReadResultData(buf[:max(n, 0)]), fuse.ToStatus(err)
}

func (s *fileSystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	f := s.files[in.Fh]
	n, err := unix.Pwrite(int(f.Fd()), data, int64(in.Offset))
	// Half a line in a log would spoil the next one.
	if n > 0 && n < len(data) && in.Flags&unix.O_APPEND != 0 {
		if info, err := f.Stat(); err == nil && f.Truncate(info.Size()-int64(n)) == nil {
			return 0, fuse.Status(unix.ENOSPC)
		}
	}
	f.dirty = true
	return uint32(max(n, 0)), fuse.ToStatus(err)
}

func (s *fileSystem) Flush(_ <-chan struct{}, in *fuse.FlushIn) fuse.Status {
	return s.on(in.NodeId, func(n *node) error { return n.union.flush(s.files[in.Fh], n.durable) })
}

// Fsync of a staged file waits until the host gets it.
func (s *fileSystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return s.on(in.NodeId, func(n *node) error {
		f := s.files[in.Fh]
		n.durable = true
		if f.layer == n.union.staged {
			return nil
		}
		return f.Sync()
	})
}

func (s *fileSystem) Release(_ <-chan struct{}, in *fuse.ReleaseIn) {
	n, f := s.nodes[in.NodeId], s.files[in.Fh]
	delete(s.files, in.Fh)
	n.open = slices.DeleteFunc(n.open, func(other *file) bool { return other == f })
	n.union.release(f)
}

var entryModes = map[fs.FileMode]uint32{0: unix.S_IFREG, fs.ModeDir: unix.S_IFDIR, fs.ModeSymlink: unix.S_IFLNK}

func (s *fileSystem) OpenDir(_ <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.Fh = s.next()
	if len(s.dirs) >= maxHandles {
		return fuse.Status(unix.ENFILE)
	}
	return fuse.OK
}

func (s *fileSystem) ReadDir(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	if s.nodes[in.NodeId] == nil {
		return fuse.OK
	}
	return s.on(in.NodeId, func(n *node) error {
		if in.Offset == 0 {
			found, err := n.union.list(n.place())
			if err != nil {
				return err
			}
			entries := []fuse.DirEntry{{Name: ".", Mode: unix.S_IFDIR}, {Name: "..", Mode: unix.S_IFDIR}}
			for _, name := range slices.Sorted(maps.Keys(found)) {
				entries = append(entries, fuse.DirEntry{Name: name, Mode: entryModes[found[name]]})
			}
			s.dirs[in.Fh] = entries
		}
		entries := s.dirs[in.Fh]
		for _, entry := range entries[min(in.Offset, uint64(len(entries))):] {
			if !out.AddDirEntry(entry) {
				break
			}
		}
		return nil
	})
}

func (s *fileSystem) ReleaseDir(in *fuse.ReleaseIn) { delete(s.dirs, in.Fh) }

func (s *fileSystem) StatFs(_ <-chan struct{}, in *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	var st syscall.Statfs_t
	if n := s.nodes[in.NodeId]; n != nil {
		_ = syscall.Statfs(n.union.Path, &st) // then it looks full
	}
	out.FromStatfsT(&st)
	return fuse.OK
}
