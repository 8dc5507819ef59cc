package view

import (
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// The root has a directory for each repository, named by its number. Their nodes
// are fixed, because one process mounts them and another serves them.
const firstTop = fuse.FUSE_ROOT_ID + 1

// maxHandles leaves the monitor descriptors for its other work.
const maxHandles = 2048

// node is a path that the kernel knows.
type node struct {
	key
	id, lookups uint64
	kind        uint32
	open        []*file
	// cached is the state of the file that the kernel has pages of.
	cached repo.Stamp
	// durable says that the sandbox has synced it.
	durable bool
}

type key struct {
	union *union
	path  string
}

func (n *node) place() repo.Place { return n.union.Locate(n.path) }

// fileSystem speaks FUSE for the unions. One thread calls it.
type fileSystem struct {
	fuse.RawFileSystem
	owner fuse.Owner
	tops  int

	nodes  map[uint64]*node
	byPath map[key]*node
	files  map[uint64]*file
	dirs   map[uint64][]fuse.DirEntry
	last   uint64
}

// newFileSystem returns one in which the tops are empty where unions has nil.
func newFileSystem(owner fuse.Owner, unions []*union) *fileSystem {
	s := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(), owner: owner, tops: len(unions),
		last:  firstTop + uint64(len(unions)),
		nodes: map[uint64]*node{}, byPath: map[key]*node{}, files: map[uint64]*file{},
		dirs: map[uint64][]fuse.DirEntry{},
	}
	for i, u := range unions {
		if u != nil {
			id := firstTop + uint64(i)
			s.nodes[id] = &node{key: key{union: u}, id: id, kind: unix.S_IFDIR}
		}
	}
	return s
}

func (s *fileSystem) next() uint64 {
	s.last++
	return s.last
}

// report tells the user of a refusal, which git can only call EPERM.
func (u *union) report(err error) {
	if refusal := (*repo.Refusal)(nil); errors.As(err, &refusal) {
		u.Notify(refusal.Error())
	}
}

// on calls f with a node, and turns its error into the kernel's.
func (s *fileSystem) on(id uint64, f func(n *node) error) fuse.Status {
	n := s.nodes[id]
	if n == nil {
		return fuse.ENOENT
	}
	err := f(n)
	if err == nil {
		return fuse.OK
	}
	n.union.report(err)
	errno := syscall.EIO
	errors.As(err, &errno)
	return fuse.Status(errno)
}

// in is on for a name in a directory.
func (s *fileSystem) in(dir uint64, name string, f func(u *union, p repo.Place) error) fuse.Status {
	return s.on(dir, func(n *node) error { return f(n.union, n.union.Locate(path.Join(n.path, name))) })
}

func (s *fileSystem) describe(name string, st unix.Stat_t, out *fuse.Attr) {
	*out = fuse.Attr{
		Ino: st.Ino, Size: uint64(st.Size), Blocks: uint64(st.Blocks), Mode: st.Mode, Nlink: 1, Owner: s.owner,
		Atime: uint64(st.Atim.Sec), Mtime: uint64(st.Mtim.Sec), Ctime: uint64(st.Ctim.Sec),
		Atimensec: uint32(st.Atim.Nsec), Mtimensec: uint32(st.Mtim.Nsec), Ctimensec: uint32(st.Ctim.Nsec),
	}
	if isDir(st) { // whose inodes, from several file systems, could look like a loop
		sum := fnv.New64a()
		_, _ = io.WriteString(sum, name) // a hash takes all
		out.Ino = sum.Sum64()
	}
}

// lifetime is how long the kernel may remember a name. The host changes the others at any time.
func lifetime(p repo.Place, st unix.Stat_t) time.Duration {
	inObjects := strings.HasPrefix(p.Name, "objects")
	isFixedDir := isDir(st) && p.DirClass == gitdir.Data && !p.Dir.IsWorktree() && (p.Name == "refs" || inObjects)
	isStaged := inObjects && isRegular(st) && p.Class == gitdir.Private
	if isFixedDir || isStaged {
		return time.Minute
	}
	return 0
}

// enter answers with the file at a place.
func (s *fileSystem) enter(u *union, p repo.Place, out *fuse.EntryOut) error {
	_, st, err := u.find(p)
	if err == nil {
		s.remember(u, p, st, out)
	}
	return err
}

func (s *fileSystem) remember(u *union, p repo.Place, st unix.Stat_t, out *fuse.EntryOut) *node {
	k := key{u, p.Path}
	n := s.byPath[k]
	// A file that is open keeps its node, and with it its pages, when another takes its name.
	if n == nil || n.kind != st.Mode&unix.S_IFMT || len(n.open) > 0 && n.open[0].inode != st.Ino {
		n = &node{key: k, id: s.next(), kind: st.Mode & unix.S_IFMT}
		s.nodes[n.id], s.byPath[k] = n, n
	}
	n.lookups++
	out.NodeId = n.id
	out.SetEntryTimeout(lifetime(p, st))
	s.describe(p.Path, st, &out.Attr)
	return n
}

var emptyDir = unix.Stat_t{Mode: unix.S_IFDIR | 0o755}

func (s *fileSystem) Lookup(_ <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if in.NodeId != fuse.FUSE_ROOT_ID {
		return s.in(in.NodeId, name, func(u *union, p repo.Place) error { return s.enter(u, p, out) })
	}
	i, err := strconv.Atoi(name)
	if err != nil || i < 0 || i >= s.tops || name != strconv.Itoa(i) {
		return fuse.ENOENT
	}
	out.NodeId = firstTop + uint64(i)
	s.describe("", emptyDir, &out.Attr)
	return fuse.OK
}

func (s *fileSystem) Forget(id, lookups uint64) {
	n := s.nodes[id]
	if n == nil || n.path == "" {
		return
	}
	n.lookups -= lookups
	if n.lookups > 0 {
		return
	}
	delete(s.nodes, id)
	if s.byPath[n.key] == n {
		delete(s.byPath, n.key)
	}
}

func (n *node) stat() (st unix.Stat_t, err error) {
	if len(n.open) > 0 {
		err = unix.Fstat(int(n.open[len(n.open)-1].Fd()), &st)
		return st, err
	}
	_, st, err = n.union.find(n.place())
	if err == nil && st.Mode&unix.S_IFMT != n.kind {
		err = unix.ESTALE
	}
	return st, err
}

func (s *fileSystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	if s.nodes[in.NodeId] == nil {
		s.describe("", emptyDir, &out.Attr)
		return fuse.OK
	}
	return s.on(in.NodeId, func(n *node) error { return s.answer(n, out) })
}

func (s *fileSystem) answer(n *node, out *fuse.AttrOut) error {
	st, err := n.stat()
	s.describe(n.path, st, &out.Attr)
	if len(n.open) > 0 && n.open[0].place.Class == gitdir.Object && !n.open[0].inPlace {
		out.SetTimeout(time.Second) // which spares a question after each read
	}
	return err
}

func (s *fileSystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	return s.on(in.NodeId, func(n *node) error {
		if size, ok := in.GetSize(); ok {
			if err := s.truncate(n, in, int64(size)); err != nil {
				return err
			}
		} else if n.kind == unix.S_IFREG {
			if err := n.union.setAttr(n.place(), in); repo.IfPresent(err) != nil {
				return err
			}
		}
		return s.answer(n, out)
	})
}

func (s *fileSystem) truncate(n *node, in *fuse.SetAttrIn, size int64) error {
	if handle, ok := in.GetFh(); ok {
		s.files[handle].dirty = true
		return s.files[handle].Truncate(size)
	}
	f, err := n.union.open(n.place(), os.O_WRONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Truncate(size); err != nil || !f.inPlace {
		return err
	}
	return n.union.publish(f.place, f.File, false)
}

// setAttr changes the mode and the times of the sandbox's own files. One of the
// host's can only be made fresh, as git does to save an object from being pruned.
func (u *union) setAttr(p repo.Place, in *fuse.SetAttrIn) error {
	layer, st, err := u.find(p)
	if err != nil {
		return err
	}
	modified, setsTime := in.GetMTime()
	if layer == u.Host {
		if !setsTime || u.ReadOnly || p.Class != gitdir.Object {
			return nil
		}
		return layer.Touch(p.Path)
	}
	f, err := layer.Open(p.Path, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	if mode, ok := in.GetMode(); ok {
		if err := f.Chmod(fs.FileMode(mode&0o777 | 0o600)); err != nil {
			return err
		}
	}
	if !setsTime {
		return nil
	}
	return repo.SetTimes(f, st.Atim, unix.NsecToTimespec(modified.UnixNano()))
}

// Access lets git tell a hook that is not executable.
func (s *fileSystem) Access(_ <-chan struct{}, in *fuse.AccessIn) fuse.Status {
	if n := s.nodes[in.NodeId]; n == nil || n.kind != unix.S_IFREG || in.Mask&unix.X_OK == 0 {
		return fuse.OK
	}
	return s.on(in.NodeId, func(n *node) error {
		st, err := n.stat()
		if err == nil && st.Mode&0o100 == 0 {
			return unix.EACCES
		}
		return err
	})
}

func (s *fileSystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, p repo.Place) error {
		if err := u.mkdir(p); err != nil {
			return err
		}
		return s.enter(u, p, out)
	})
}

// Mknod refuses sockets and FIFOs.
func (s *fileSystem) Mknod(<-chan struct{}, *fuse.MknodIn, string, *fuse.EntryOut) fuse.Status {
	return fuse.EPERM
}

func (s *fileSystem) Symlink(_ <-chan struct{}, in *fuse.InHeader, target, name string,
	out *fuse.EntryOut,
) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, p repo.Place) error {
		if err := u.own(p).Symlink(target, p.Path); err != nil {
			return err
		}
		return s.enter(u, p, out)
	})
}

func (s *fileSystem) Readlink(_ <-chan struct{}, in *fuse.InHeader) (target []byte, status fuse.Status) {
	status = s.on(in.NodeId, func(n *node) error {
		layer, _, err := n.union.find(n.place())
		if err != nil {
			return err
		}
		text, err := layer.Readlink(n.path)
		target = []byte(text)
		return err
	})
	return target, status
}

func (s *fileSystem) Unlink(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, p repo.Place) error {
		if err := u.mayDelete(p); err != nil {
			return err
		}
		return s.drop(u, p, u.unlink(p))
	})
}

func (s *fileSystem) Rmdir(_ <-chan struct{}, in *fuse.InHeader, name string) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, p repo.Place) error { return s.drop(u, p, u.rmdir(p)) })
}

// drop parts a node from its name once that is gone. The kernel takes it for dead.
func (s *fileSystem) drop(u *union, p repo.Place, err error) error {
	if n := s.byPath[key{u, p.Path}]; n != nil && err == nil {
		delete(s.byPath, n.key)
		for _, f := range n.open {
			f.inPlace = false
		}
	}
	return err
}

func (s *fileSystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, oldName, newName string) fuse.Status {
	if in.Flags&^unix.RENAME_NOREPLACE != 0 { // the kernel has just looked for the new name
		return fuse.EINVAL
	}
	return s.in(in.Newdir, newName, func(u *union, to repo.Place) error {
		dir := s.nodes[in.NodeId]
		if dir == nil || dir.union != u {
			return unix.EXDEV
		}
		from := u.Locate(path.Join(dir.path, oldName))
		moved := s.byPath[key{u, from.Path}]
		if err := s.drop(u, to, u.rename(from, to, moved != nil && moved.durable)); err != nil || moved == nil {
			return err
		}
		s.move(moved, to.Path)
		return nil
	})
}

func (s *fileSystem) move(top *node, to string) {
	from, moved := top.path, []*node{top}
	if top.kind == unix.S_IFDIR {
		for k, n := range s.byPath {
			if k.union == top.union && strings.HasPrefix(k.path, from+"/") {
				moved = append(moved, n)
			}
		}
	}
	for _, n := range moved {
		delete(s.byPath, n.key)
		n.path, n.durable = to+n.path[len(from):], false
		s.byPath[n.key] = n
		for _, f := range n.open {
			f.inPlace = false
		}
	}
}

func (s *fileSystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	return s.in(in.NodeId, name, func(u *union, to repo.Place) error {
		old := s.nodes[in.Oldnodeid]
		if old == nil || old.union != u {
			return unix.EXDEV
		}
		if err := u.link(old.place(), to, old.durable); err != nil {
			return err
		}
		return s.enter(u, to, out)
	})
}
