package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Kind says how a path is held in place.
type Kind string

// The kinds of fixed path.
const (
	// Pinned is a directory that is a mount point, and so cannot be renamed.
	Pinned Kind = "pinned"
	// Frozen is read-only.
	Frozen Kind = "frozen"
	// Link is a link that is mounted on itself, which libcontainer cannot do.
	Link Kind = "link"
	// Absent must stay so.
	Absent Kind = "absent"
)

// Fixed is a path that the sandbox must not replace.
type Fixed struct {
	Path string `json:"path"`
	Kind Kind   `json:"kind"`
	// Covered is the file that has the mount.
	Covered identity `json:"covered"`
	Target  string   `json:"target,omitempty"`
}

// identity tells a file from a later one that was given its inode.
type identity struct {
	Inode uint64              `json:"inode"`
	Born  unix.StatxTimestamp `json:"born"`
}

// identify returns the zero identity where there is no file.
func identify(path string) identity {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &st) != nil {
		return identity{}
	}
	return identity{st.Ino, st.Btime}
}

// Fix holds a path in place, with each link and directory on the way to it, as
// far as they lie in the job's trees.
func (j *Job) Fix(path string) {
	target, turns := files.Follow(path)
	for _, turn := range turns {
		if link, err := os.Readlink(turn); err == nil {
			j.fix(Fixed{Path: turn, Kind: Link, Target: link})
		} else {
			j.fix(Fixed{Path: turn, Kind: Pinned})
		}
	}
	j.fix(Fixed{Path: target, Kind: Frozen})
}

// Pin keeps a directory from being renamed.
func (j *Job) Pin(dir string) { j.fix(Fixed{Path: dir, Kind: Pinned}) }

func (j *Job) fix(f Fixed) {
	if top := j.treeOf(f.Path); top == "" || top == f.Path {
		return
	}
	if f.Covered = identify(f.Path); f.Covered == (identity{}) {
		f.Kind = Absent
	}
	// A .git that is a link leads to a directory that must stay writable.
	if f.Kind == Frozen && slices.Contains(j.GitDirs, f.Path) {
		f.Kind = Pinned
	}
	j.Pin(filepath.Dir(f.Path))
	for i, old := range j.Fixed {
		if old.Path == f.Path && f.Kind == Frozen {
			j.Fixed = slices.DeleteFunc(j.Fixed, func(o Fixed) bool { return strings.HasPrefix(o.Path, f.Path+"/") })
			j.Fixed[i] = f
		}
		if old.Path == f.Path || (old.Kind == Frozen || old.Kind == Absent) && files.Within(f.Path, old.Path) {
			return
		}
	}
	j.Fixed = append(j.Fixed, f)
}

func (g *Guard) isFixed(path string) bool {
	return slices.ContainsFunc(g.Fixed, func(f Fixed) bool { return f.Path == path })
}

// hold puts a fixed path right if its mount has come loose.
func (g *Guard) hold(f *Fixed) error {
	g.watcher.add(filepath.Dir(f.Path), filepath.Base(f.Path))
	_, isConfig := g.Configs[f.Path]
	var config []byte
	if isConfig {
		config = gitdir.Read(f.Path)
	}
	if identify(f.Path) == f.Covered {
		if isConfig { // it was read under cover, so any change is the host's
			g.Configs[f.Path] = config
		}
		return nil
	}
	switch f.Kind {
	case Absent:
		return g.setAside(f.Path, "appeared where git would look for hooks or settings")
	case Link:
		if target, _ := os.Readlink(f.Path); target != f.Target {
			err := g.setAside(f.Path, "took the place of a link")
			if err = errors.Join(err, g.in(f.Path, func(dir *os.Root, name string) error { return dir.Symlink(f.Target, name) })); err != nil {
				return err
			}
		}
	}
	return g.coverAgain(f, isConfig)
}

// coverAgain has its last check after the mount, so that what it finds stays so.
func (g *Guard) coverAgain(f *Fixed, isConfig bool) error {
	const maxTampered = 50
	for g.tampered < maxTampered {
		// This is quicker than a mount, and the host's git may run at any moment.
		if isConfig {
			if err := g.checkConfig(f.Path, true); err != nil {
				return err
			}
		}
		before := identify(f.Path)
		info, err := os.Lstat(f.Path)
		if errors.Is(err, fs.ErrNotExist) && isConfig && g.sandbox == nil && isGitDir(filepath.Dir(f.Path)) {
			g.say("%s was removed during the run, and is back", g.name(f.Path))
			return g.replace(f.Path, g.Configs[f.Path])
		} else if errors.Is(err, fs.ErrNotExist) {
			return nil // until it is back
		}
		if err == nil && info.Mode()&fs.ModeSymlink != 0 && f.Kind != Link {
			return g.setAside(f.Path, "has become a link")
		}
		if err == nil {
			err = g.sandbox.cover(g.covers(f.Path, f.Kind))
		}
		if err != nil {
			return err
		}
		if identify(f.Path) != before {
			return nil // that change brings another round
		}
		if isConfig && !g.isSettled(f.Path, before) {
			g.tampered++
			continue
		}
		if f.Covered = before; info.IsDir() && f.Kind == Frozen {
			err = g.checkHooks(f.Path, false)
		}
		if f.Kind == Frozen {
			g.say("%s was replaced during the run, and could be written for a moment until it was read-only again", g.name(f.Path))
		}
		return err
	}
	return fmt.Errorf("%s keeps being tampered with", g.name(f.Path))
}

func (g *Guard) covers(path string, kind Kind) (covers []cover) {
	for _, inside := range g.inside(path) {
		covers = append(covers, cover{Path: inside, Writable: kind == Pinned})
	}
	return covers
}

// isSettled reports whether a covered configuration is harmless, and beyond the
// reach of a descriptor or a hard link that the sandbox got hold of before. If
// not, it puts a copy in its place.
func (g *Guard) isSettled(path string, covered identity) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	var st unix.Stat_t
	_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK) // fails thus while it has a writer
	alone := !errors.Is(err, unix.EAGAIN) && unix.Fstat(int(f.Fd()), &st) == nil && st.Nlink <= 1
	f.Close()
	config := gitdir.Read(path)
	if identify(path) != covered {
		return true // of this one there is no more to say
	}
	if _, dropped := g.sift(path, config); len(dropped) > 0 {
		return false
	}
	if !alone {
		_ = g.replace(path, config) // the caller tries again
		return false
	}
	g.Configs[path] = config
	return true
}
