package record

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// layer reads the changes to an image from the layer over it, so that the cost is by what changed.
type layer struct {
	upper *os.Root
	rootfs.Base
}

func openLayer(l *rootfs.Layer) (opened layer, err error) {
	if opened.Base, err = l.Base(); err != nil {
		return opened, err
	}
	top, err := l.Open()
	if err != nil {
		return opened, err
	}
	defer top.Close()
	opened.upper, err = safefs.RootOf(top)
	return opened, err
}

func (l layer) stamp(info fs.FileInfo) stamp {
	s := stampOf(info)
	if ids := l.Image.IDs; ids.Many() {
		owner := ids.Inside(spec.User{UID: safefs.Stat(info).Uid, GID: safefs.Stat(info).Gid})
		s.Owner, s.HasOwner = owner, true
	}
	return s
}

// survey returns the stamps of the layer's files, and of the image's that those replace or delete.
func (l layer) survey() (upper, lower stamps, unread []string) {
	upper, lower = stamps{}, stamps{}
	noteLower := func(name string, f image.File) { lower[files.Name{Path: name}] = l.stamp(f.FileInfo) }
	below := map[string]image.Dir{".": l.Root}
	err := safefs.Walk(l.upper, func(e safefs.Entry) error {
		info, err := e.Dir.Lstat(e.Name)
		if err != nil || e.Err != nil {
			unread = append(unread, e.Path)
			return nil
		}
		if !image.IsWhiteout(info) {
			upper[files.Name{Path: e.Path}] = l.stamp(info)
		}
		old, err := below[path.Dir(e.Path)].Lookup(e.Name)
		if err == nil {
			noteLower(e.Path, old)
			below[e.Path] = old.Dir
			if len(old.Dir) > 0 && (!info.IsDir() || isOpaque(e)) {
				err = old.Dir.Walk(e.Path+"/", noteLower)
			}
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			unread = append(unread, e.Path)
		}
		return nil
	})
	if err != nil {
		unread = append(unread, ".")
	}
	return upper, lower, unread
}

func isOpaque(e safefs.Entry) bool {
	dir, err := e.Dir.Open(e.Name + "/.")
	if err != nil {
		return false // the walk reports it
	}
	defer dir.Close()
	var mark [1]byte
	n, _ := unix.Fgetxattr(int(dir.Fd()), safefs.OpaqueAttribute, mark[:]) // most have none
	return n == 1 && mark[0] == 'y'
}

// changes compares the layer with what it held at the start.
func (l layer) changes(start stamps) (found []Change, unread []string, now stamps) {
	now, before, unread := l.survey()
	maps.Copy(before, start)
	return compare(before, now, unread), unread, now
}

// addLayer adds the changes to an image: those in its workspace, if that lies in it, and the rest.
func (d Draft) addLayer(m *Manifest, s Start, room *budget) error {
	start, err := files.ReadJSON[stamps](d.layerPath())
	if err != nil {
		return err
	}
	l, err := openLayer(s.Layer)
	if err != nil {
		m.Incomplete = append(m.Incomplete, "the changes to the image are unknown: its layer is gone")
		return nil //nolint:nilerr // the record says so
	}
	defer l.upper.Close()
	changes, unread, now := l.changes(start)
	for _, dir := range unread {
		m.Incomplete = append(m.Incomplete, unreadNote(path.Join("/", dir)))
	}
	workspace := strings.TrimPrefix(s.InLayer+"/", "/")
	if s.InLayer == "/" {
		workspace = ""
	}
	inWorkspace := func(c Change) bool { return s.InLayer != "" && strings.HasPrefix(c.Path, workspace) }
	own := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return !inWorkspace(c) })
	k := keeper{from: l.upper, stamps: now, room: room, manifest: m}
	if s.InLayer != "" {
		// The workspace has the first claim on the room.
		if m.Changes, err = k.keep(own, d.content(changesName), workspace, ""); err != nil {
			return err
		}
	}
	m.RootChanges, err = k.keep(slices.DeleteFunc(changes, inWorkspace), d.content(rootName), "", "/")
	return err
}
