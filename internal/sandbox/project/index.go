// Package project finds what matters among a project's files: repositories, what the
// host may execute, hard links, sockets, likely secrets, and what a mask matches at any depth.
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

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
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
	// files has the names of all that is no directory, between slashes. It is seldom taken apart.
	files string
	// names are its subdirectories, each with a slash, and its files that matter.
	// A file with several links is there with a slash in front, and a socket with two.
	names []string
}

// header has the version of the format, which also changes with what matters.
func header() string { return "aisb project index 3 " + startupDigest() + secretsDigest() + "\n" }

// Load reads the index of a project from a file. It is only a cache, so without one it is empty.
func Load(root, file string) *Index {
	x := &Index{root: root, dirs: map[string]directory{}}
	data, _ := os.ReadFile(file) // see above
	body, ok := strings.CutPrefix(string(data), header())
	if !ok || !strings.HasSuffix(body, "\x00\x00") {
		return x
	}
	for record := range strings.SplitSeq(strings.TrimSuffix(body, "\x00\x00"), "\x00\x00") {
		if fields := strings.Split(record, "\x00"); len(fields) >= 3 {
			x.dirs[fields[0]] = directory{fields[1], fields[2], fields[3:]}
		}
	}
	return x
}

// encode returns what Load reads, or nil if that is what it read.
func (x *Index) encode() []byte {
	if !x.stale {
		return nil
	}
	data := bytes.NewBufferString(header())
	for name, d := range x.dirs {
		if d.stamp != "" {
			data.WriteString(strings.Join(slices.Concat([]string{name, d.stamp, d.files}, d.names), "\x00") + "\x00\x00")
		}
	}
	return data.Bytes()
}

// Save writes the index for the next run, if it has changed. It is only a cache, so it is not synced.
func (x *Index) Save(file string) {
	data := x.encode()
	if data == nil || os.MkdirAll(path.Dir(file), 0o700) != nil {
		return
	}
	if dir, err := os.OpenRoot(path.Dir(file)); err == nil {
		defer dir.Close()
		err = safefs.Replace(dir, path.Base(file), func(f *os.File) error {
			_, err := f.Write(data)
			return err
		})
		x.stale = err != nil
	}
}

// Found is what a project holds. The paths are absolute, outer ones first.
type Found struct {
	// DotGits are named .git, whatever their type. Bare are other directories that git would take for its own.
	DotGits, Bare []string
	// Startup are the files that the host may execute.
	Startup []string
	// Linked had several links when their directories were read, and Secrets have the names of secrets.
	Linked, Secrets []string
	Sockets         []string
	// Staged are what a killed undo or apply left.
	Staged []string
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
		s.found.Bare = append(s.found.Bare, s.abs(name))
		if name != "." && s.skip(s.abs(name)) {
			return nil
		}
	}
	for _, entry := range d.names {
		s.note(name, entry)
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

// note adds one of a directory's names to what was found.
func (s *search) note(dir, entry string) {
	base, isDir := strings.CutSuffix(entry, "/")
	add := func(list *[]string) { *list = append(*list, s.abs(dir+"/"+base)) }
	switch {
	case strings.HasPrefix(entry, "//"):
		add(&s.found.Sockets)
	case entry[0] == '/':
		add(&s.found.Linked)
	case isDotGit(base):
		add(&s.found.DotGits)
	case base == safefs.Staged:
		add(&s.found.Staged)
	case !isDir:
		if MayExecute(dir + "/" + base) {
			add(&s.found.Startup)
		}
		if hasSecretName(dir, base) {
			add(&s.found.Secrets)
		}
	}
}

func matters(dir, base string) bool {
	return isDotGit(base) || slices.Contains(gitNames, base) || base == safefs.Staged ||
		MayExecute(dir+"/"+base) || hasSecretName(dir, base)
}

var gitNames = []string{"HEAD", "objects", "refs", "commondir"}

func isDotGit(name string) bool { return strings.EqualFold(name, ".git") }

func isGitDir(names []string) bool {
	has := func(name string) bool { return slices.Contains(names, name) || slices.Contains(names, name+"/") }
	return slices.Contains(names, "HEAD") && (has("objects") && has("refs") || has("commondir"))
}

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
	if safefs.IsRacy(st.Ctim, time.Now()) {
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
	files := []byte{'/'}
	for _, entry := range entries {
		base := entry.Name()
		if entry.IsDir() {
			d.names = append(d.names, base+"/")
			continue
		}
		files = append(append(files, base...), '/')
		if matters(name, base) {
			d.names = append(d.names, base)
		}
		if entry.Type() == fs.ModeSocket {
			d.names = append(d.names, "//"+base)
		}
		if entry.Type().IsRegular() && unix.Fstatat(fd, base, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Nlink > 1 {
			d.names = append(d.names, "/"+base)
		}
	}
	d.files = string(files)
	slices.Sort(d.names)
	s.stale = s.stale || d.stamp != old.stamp
	return d, nil
}
