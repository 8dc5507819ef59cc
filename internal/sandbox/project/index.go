// Package project finds what matters among a project's files: repositories, and
// what the host may execute.
package project

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Index remembers a project's directories between runs, so that a run reads only
// those whose change time differs. No program can set that time.
type Index struct {
	root string
	dirs map[string]directory
	// stale says that the stored index differs.
	stale bool
}

type directory struct {
	// stamp is empty if the directory must be read again.
	stamp string
	// names are its subdirectories, each with a slash, and its files that matter.
	names []string
}

// header has the version of the format, which also changes with what matters.
func header() string { return "aisb project index 1 " + startupDigest() + "\n" }

// Load reads the index of a project from a file. It is only a cache, so without one it is empty.
func Load(root, file string) *Index {
	x := &Index{root: root, dirs: map[string]directory{}}
	data, _ := os.ReadFile(file) // see above
	body, ok := strings.CutPrefix(string(data), header())
	if !ok || !strings.HasSuffix(body, "\x00\x00") {
		return x
	}
	for record := range strings.SplitSeq(strings.TrimSuffix(body, "\x00\x00"), "\x00\x00") {
		if fields := strings.Split(record, "\x00"); len(fields) >= 2 {
			x.dirs[fields[0]] = directory{fields[1], fields[2:]}
		}
	}
	return x
}

// Encode returns what Load reads, or nil if that is what it read.
func (x *Index) Encode() []byte {
	if !x.stale {
		return nil
	}
	data := bytes.NewBufferString(header())
	for name, d := range x.dirs {
		if d.stamp != "" {
			data.WriteString(strings.Join(slices.Concat([]string{name, d.stamp}, d.names), "\x00") + "\x00\x00")
		}
	}
	return data.Bytes()
}

// Found is what a project holds. The paths are absolute, outer ones first.
type Found struct {
	// DotGits are named .git, whatever their type. Bare are other directories that git would take for its own.
	DotGits, Bare []string
	// Startup are the files that the host may execute.
	Startup []string
	// Closed are the directories that could not be read.
	Closed []string
}

// Search brings the index up to date. It stays out of each git directory for which skip is true.
func (x *Index) Search(skip func(gitDir string) bool) (found Found, err error) {
	top, err := os.OpenFile(x.root, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return found, err
	}
	defer top.Close()
	s := search{Index: x, top: int(top.Fd()), skip: skip, seen: make(map[string]directory, len(x.dirs))}
	err = s.visit(".")
	x.stale, x.dirs = x.stale || len(s.seen) != len(x.dirs), s.seen
	return s.found, err
}

type search struct {
	*Index
	top   int
	skip  func(gitDir string) bool
	seen  map[string]directory
	found Found
}

func (s *search) abs(name string) string { return path.Join(s.root, name) }

func (s *search) visit(name string) error {
	d, err := s.read(name)
	switch {
	case errors.Is(err, fs.ErrPermission):
		s.found.Closed = append(s.found.Closed, s.abs(name))
		return nil
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
		return nil // it has just been replaced
	case errors.Is(err, unix.ENAMETOOLONG), errors.Is(err, unix.ENOTCONN):
		return nil // git cannot get there either
	case err != nil:
		return &os.PathError{Op: "search", Path: s.abs(name), Err: err}
	}
	s.seen[name] = d
	if isGitDir(d.names) && !isDotGit(path.Base(name)) {
		if s.found.Bare = append(s.found.Bare, s.abs(name)); name != "." && s.skip(s.abs(name)) {
			return nil
		}
	}
	for _, entry := range d.names {
		base, isDir := strings.CutSuffix(entry, "/")
		if isDotGit(base) {
			s.found.DotGits = append(s.found.DotGits, s.abs(name+"/"+base))
		} else if !isDir && !slices.Contains(gitNames, base) {
			s.found.Startup = append(s.found.Startup, s.abs(name+"/"+base))
		}
	}
	for _, entry := range d.names {
		base, isDir := strings.CutSuffix(entry, "/")
		if !isDir || isDotGit(base) && s.skip(s.abs(name+"/"+base)) {
			continue
		}
		if err := s.visit(strings.TrimPrefix(name+"/"+base, "./")); err != nil {
			return err
		}
	}
	return nil
}

var gitNames = []string{"HEAD", "objects", "refs", "commondir"}

func isDotGit(name string) bool { return strings.EqualFold(name, ".git") }

func isGitDir(names []string) bool {
	has := func(name string) bool { return slices.Contains(names, name) || slices.Contains(names, name+"/") }
	return slices.Contains(names, "HEAD") && (has("objects") && has("refs") || has("commondir"))
}

// settled is how long ago a directory must have changed for its time to show the
// next change, on a file system that counts whole seconds too.
const settled = 2 * time.Second

func (s *search) read(name string) (directory, error) {
	var st unix.Stat_t
	if err := unix.Fstatat(s.top, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return directory{}, err
	}
	d := directory{stamp: strconv.FormatUint(st.Ino, 36) + "." + strconv.FormatInt(st.Ctim.Nano(), 36)}
	old := s.dirs[name]
	if old.stamp == d.stamp {
		return old, nil
	}
	if time.Since(time.Unix(st.Ctim.Unix())) < settled {
		d.stamp = ""
	}
	fd, err := unix.Openat2(s.top, name, &unix.OpenHow{
		Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return d, err
	}
	dir := os.NewFile(uintptr(fd), s.abs(name))
	defer dir.Close()
	entries, err := dir.ReadDir(-1)
	if err != nil {
		return d, fmt.Errorf("read: %w", err)
	}
	for _, entry := range entries {
		if base := entry.Name(); entry.IsDir() {
			d.names = append(d.names, base+"/")
		} else if isDotGit(base) || slices.Contains(gitNames, base) || MayExecute(name+"/"+base) {
			d.names = append(d.names, base)
		}
	}
	slices.Sort(d.names)
	s.stale = s.stale || d.stamp != old.stamp
	return d, nil
}
