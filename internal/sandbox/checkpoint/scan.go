package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/ignore"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// scan is one look at a project. It compares each file's inode and change time with
// those in an earlier tree, and takes the digests from there where it can.
type scan struct {
	*Store
	ctx   context.Context
	masks []string
	// atEnd says that the earlier tree is that of the run's start. What that kept or
	// left out is then treated the same, whatever the run did to the rules.
	atEnd bool
	// afterBoot says that the store may lack some of the earlier tree.
	afterBoot bool
	// indexes are those that were stored with the earlier tree.
	indexes []entry

	began time.Time
	top   *os.File
	spare chan struct{}

	mu sync.Mutex
	// unread are the files that need a digest, and size is what the others take up.
	unread []unreadFile
	size   int64
	// missed are the paths that the user would expect to be kept. workTrees has each by its git directory.
	missed    map[Omission][]string
	workTrees map[string]string
	findings  Findings
}

// Findings are what a checkpoint has noticed in passing, as only it looks at each file. The paths are absolute.
type Findings struct {
	// Linked are the files with several links.
	Linked []string
	// Owners has a file of each owner. For the project's own, that is its directory.
	Owners map[spec.User]string
}

type unreadFile struct {
	path string
	*entry
}

// place is a directory that a scan has come to.
type place struct {
	fd int
	// path is absolute.
	path string
	ignore.Scope
	// hasSameIndex says that git tracks what it did at the last start, which spares reading the index.
	hasSameIndex bool
}

func (s *scan) relative(path string) string { return path[len(s.Project)+1:] }

// run returns the project's tree. What differs from old has no digest yet. The caller must close s.top.
func (s *scan) run(old *entry) (_ *entry, err error) {
	s.began, s.missed, s.workTrees = time.Now(), map[Omission][]string{}, map[string]string{}
	s.spare = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	if s.top, err = os.OpenFile(s.Project, os.O_RDONLY|unix.O_DIRECTORY, 0); err != nil {
		return nil, err
	}
	top, err := s.stat(int(s.top.Fd()), ".")
	if err != nil {
		return nil, err
	}
	s.findings.Owners = map[spec.User]string{top.owner: s.Project}
	scope := ignore.Around(s.Project)
	return &top, s.directory(place{fd: int(s.top.Fd()), path: s.Project, Scope: scope}, &top, old)
}

func (s *scan) stat(dir int, name string) (entry, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return entry{}, err
	}
	state := stateOfStat(st.Mode, st.Size, st.Ino, st.Ctim.Nano())
	linked := state.Kind == File && st.Nlink > 1
	owner := spec.User{UID: st.Uid, GID: st.Gid}
	return entry{name: name, State: state, racy: safefs.IsRacy(st.Ctim, s.began), linked: linked, owner: owner}, nil
}

func (e *entry) isUnchangedSince(old *entry) bool { return !old.racy && e.hasStampOf(old.State) }

// nothing stands for a name that a directory lacks. It is never changed.
var nothing = &entry{}

// scratch has listings to fill. Most turn out as they were, and then the old one is used.
var scratch = sync.Pool{New: func() any { return new([]entry) }}

func find(entries []entry, name string) *entry {
	i, found := slices.BinarySearchFunc(entries, name, func(e entry, name string) int {
		return strings.Compare(e.name, name)
	})
	if !found {
		return nothing
	}
	return &entries[i]
}

// directory fills in dir, which is open.
func (s *scan) directory(at place, dir, old *entry) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	before, err := s.list(old)
	if err != nil && s.atEnd {
		return err
	}
	listing := scratch.Get().(*[]entry)
	if *listing, err = s.entries((*listing)[:0], at, dir, old); err != nil {
		return err
	}
	entries := *listing
	if find(entries, ".git").Kind != None {
		at.Scope = ignore.Of(at.path)
		s.locked(func() { s.workTrees[at.GitDir()] = at.path })
		at.hasSameIndex = !s.storedIndex(at.GitDir()).Sum.IsZero()
	}
	if find(entries, ignore.File).Kind == File {
		at.Scope = at.Enter(at.path)
	}
	if err := s.visit(at, dir, entries, before); err != nil {
		return err
	}
	dir.listing = listing
	isSame := func(a, b entry) bool {
		return a.name == b.name && a.State == b.State && a.racy == b.racy && a.partial == b.partial &&
			(!a.Sum.IsZero() || a.omitted != kept)
	}
	if old.listing != nil && slices.EqualFunc(entries, before, isSame) {
		dir.Sum, dir.listing = old.Sum, old.listing
		scratch.Put(listing)
	}
	return nil
}

// entries looks at each name in a directory. It reads the names only if they may have changed.
func (s *scan) entries(entries []entry, at place, dir, old *entry) (_ []entry, err error) {
	var names []string
	if old.listing != nil && dir.isUnchangedSince(old) {
		names = make([]string, len(*old.listing))
		for i := range names {
			names[i] = (*old.listing)[i].name
		}
	} else if names, err = readNames(at.fd); err != nil {
		return nil, &os.PathError{Op: "read", Path: at.path, Err: err}
	}
	entries = slices.Grow(entries, len(names))
	for _, name := range names {
		e, err := s.stat(at.fd, name)
		switch {
		case errors.Is(err, unix.ENOENT), e.Kind == Other, name == safefs.Staged:
		case err != nil:
			return nil, &os.PathError{Op: "stat", Path: at.path + "/" + name, Err: err}
		default:
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func readNames(dir int) (names []string, err error) {
	buf := make([]byte, 8<<10)
	for {
		n, err := unix.ReadDirent(dir, buf)
		if n <= 0 {
			slices.Sort(names)
			if errors.Is(err, unix.ENOENT) { // it has just been removed
				err = nil
			}
			return slices.Compact(names), err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// visit decides what becomes of each entry, and scans the directories among them.
func (s *scan) visit(at place, dir *entry, entries, before []entry) error {
	var below errgroup.Group
	var err error
	var size int64
	for i := 0; i < len(entries) && err == nil; i++ {
		e := &entries[i]
		for len(before) > 0 && before[0].name < e.name {
			before = before[1:]
		}
		old := nothing
		if len(before) > 0 && before[0].name == e.name {
			old = &before[0]
		}
		if e.linked {
			s.locked(func() { s.findings.Linked = append(s.findings.Linked, at.path+"/"+e.name) })
		}
		if e.owner != dir.owner && e.Kind != Link {
			s.locked(func() { s.findings.Owners[e.owner] = cmp.Or(s.findings.Owners[e.owner], at.path+"/"+e.name) })
		}
		s.classify(at, dir, e, old)
		switch {
		case e.omitted != kept:
		case e.Kind == Directory:
			select {
			case s.spare <- struct{}{}:
				below.Go(func() error {
					defer func() { <-s.spare }()
					return s.descend(at, e, old)
				})
			default:
				err = s.descend(at, e, old)
			}
		case e.isUnchangedSince(old) && old.omitted == kept && (!s.afterBoot || s.has(old.Sum, old.Size)):
			e.Sum, size = old.Sum, size+e.Size
		case s.atEnd && old.omitted != kept && e.hasStampOf(old.State):
			e.omitted = old.omitted
		default:
			s.locked(func() { s.unread = append(s.unread, unreadFile{s.relative(at.path + "/" + e.name), e}) })
		}
	}
	s.locked(func() { s.size += size })
	return errors.Join(err, below.Wait())
}

// classify marks an entry that is not to be kept, or only in part.
func (s *scan) classify(at place, dir, e, old *entry) {
	isDir := e.Kind == Directory
	switch {
	case isDir && e.name == ".git", len(s.masks) > 0 && spec.Masked(s.masks, s.relative(at.path+"/"+e.name)):
		e.omit(foreign)
	case s.atEnd && old.Kind == e.Kind && old.omitted == ignored:
		e.omit(ignored)
	case s.atEnd && old.Kind != None && old.omitted == kept:
		e.partial = old.partial && isDir
	case !dir.partial && !isDir && e.Size <= maxIgnoredFile:
	case !dir.partial && !at.Match(at.path+"/"+e.name, isDir):
	case (!at.hasSameIndex || old.omitted != ignored) && at.Tracks(at.path+"/"+e.name):
		e.partial = isDir
	default:
		e.omit(ignored)
	}
}

func (e *entry) omit(why Omission) {
	e.omitted = why
	if e.Kind == Directory { // its time would only make each listing differ from the last
		e.changed, e.racy, e.listing = 0, false, nil
	}
}

func (s *scan) descend(parent place, dir, old *entry) error {
	at := place{path: parent.path + "/" + dir.name, Scope: parent.Scope, hasSameIndex: parent.hasSameIndex}
	var err error = unix.ENAMETOOLONG
	if len(at.path) < unix.PathMax-unix.NAME_MAX-1 {
		at.fd, err = unix.Openat(parent.fd, dir.name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	}
	if err == nil {
		defer unix.Close(at.fd)
		err = s.directory(at, dir, old)
	}
	return s.omitOnError(s.relative(at.path), dir, err)
}

// omitOnError leaves out an entry that is gone or cannot be read, and returns any other error.
func (s *scan) omitOnError(path string, e *entry, err error) error {
	switch {
	case safefs.IsAbsent(err): // it has just been replaced
		e.omit(unreadable)
	case errors.Is(err, fs.ErrPermission), errors.Is(err, unix.ENAMETOOLONG), errors.Is(err, unix.ENOTCONN):
		s.miss(path, e, unreadable)
	default:
		return err
	}
	return nil
}

func (s *scan) miss(path string, e *entry, why Omission) {
	e.omit(why)
	s.locked(func() { s.missed[why] = append(s.missed[why], path) })
}

// locked makes a change to the fields that mu guards.
func (s *scan) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}
