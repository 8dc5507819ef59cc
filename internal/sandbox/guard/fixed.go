package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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
	// Kept is read-only too, but a link that takes its place is not ours to move.
	Kept Kind = "kept"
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
// far as they lie in the project.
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

// Keep keeps a file read-only where it lies in a writable mount, in the project or not.
func (j *Job) Keep(path string, in View) {
	if j.inGitDir(path) || slices.Contains(j.GitDirs, path) {
		return
	}
	if !slices.Contains(j.Views, in) {
		j.Views = append(j.Views, in)
	}
	if !slices.ContainsFunc(j.Fixed, func(f Fixed) bool { return f.Path == path && f.Kind == Frozen }) {
		j.Fixed = append(j.Fixed, Fixed{Path: path, Kind: Kept, Covered: identify(path)})
	}
}

func (j *Job) fix(f Fixed) {
	if !strings.HasPrefix(f.Path, j.Project+"/") || j.inGitDir(f.Path) || slices.Contains(j.GitDirs, f.Path) {
		return
	}
	if f.Covered = identify(f.Path); f.Covered == (identity{}) {
		f.Kind = Absent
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

// hold puts a fixed path right if its mount has come loose.
func (g *Guard) hold(f *Fixed) error {
	g.watcher.add(filepath.Dir(f.Path), filepath.Base(f.Path))
	if identify(f.Path) == f.Covered {
		return nil
	}
	switch f.Kind {
	case Absent:
		return g.setAside(f.Path, "appeared where git would look for hooks or settings")
	case Link:
		if target, _ := os.Readlink(f.Path); target != f.Target {
			if err := g.setAside(f.Path, "took the place of a link"); err != nil {
				return err
			}
			relink := func(dir *os.Root, name string) error { return dir.Symlink(f.Target, name) }
			if err := g.in(f.Path, relink); err != nil {
				return err
			}
		}
	}
	return g.coverAgain(f)
}

// coverAgain mounts on what the host has put in the place of a fixed path.
func (g *Guard) coverAgain(f *Fixed) error {
	before := identify(f.Path)
	info, err := os.Lstat(f.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // until it is back
	} else if err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 && f.Kind != Link {
		if f.Kind == Kept {
			return fmt.Errorf("%s was read-only, and has become a link", g.name(f.Path))
		}
		return g.setAside(f.Path, "has become a link")
	}
	if err := g.sandbox.cover(g.covers(f.Path, f.Kind)); err != nil {
		return err
	}
	if identify(f.Path) != before {
		return nil // it has changed again, which the next round handles
	}
	f.Covered = before
	if f.Kind != Frozen && f.Kind != Kept {
		return nil
	}
	g.say("%s was replaced during the run, and could be written for a moment until it was read-only again\n"+
		"hint: read it before you rely on it", g.name(f.Path))
	if g.sandbox != nil && info.Mode().IsRegular() && !awaitAlone(f.Path) {
		return fmt.Errorf("%s has a writer or a hard link, which no mount stops", g.name(f.Path))
	}
	return nil
}

func (g *Guard) covers(path string, kind Kind) (covers []cover) {
	for _, inside := range g.inside(path) {
		covers = append(covers, cover{Path: inside, Writable: kind == Pinned})
	}
	return covers
}

// awaitAlone reports whether a file is beyond the reach of a descriptor or a hard
// link that the sandbox got hold of before the mount. It gives an editor time to finish.
func awaitAlone(path string) bool {
	for range 200 {
		f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err != nil {
			return true // it has changed again, which the next round handles
		}
		var st unix.Stat_t
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK) // EAGAIN means that it has a writer
		alone := !errors.Is(err, unix.EAGAIN) && unix.Fstat(int(f.Fd()), &st) == nil && st.Nlink <= 1
		f.Close()
		if alone {
			return true
		}
		time.Sleep(10 * time.Millisecond)
	}
	return false
}
