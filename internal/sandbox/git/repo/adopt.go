package repo

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// Adopt gives the host a worktree's or a submodule's git directory that a sandbox
// has made in a layer, once it is complete and its files lie in the project. The
// host gets the listed files, and a configuration that we write. It returns the
// names that the host got.
func (t *Tree) Adopt(from Layer, dir string) (adopted []string, err error) {
	d, config, ok := t.candidate(from, dir)
	if !ok {
		return nil, nil
	}
	// It is built under another name, so that a kill leaves no half of it.
	building := t.temp() + ".d"
	defer func() { err = errors.Join(err, t.Host.RemoveAll(building)) }()
	if err := t.Host.Mkdir(building); err != nil {
		return nil, err
	}
	var places []Place
	err = from.Walk(dir, func(name string, kind fs.FileMode) error {
		p := d.At(name[len(dir)+1:])
		p.Path = path.Join(building, p.Name)
		switch {
		case kind.IsDir() && p.DirClass == gitdir.Data:
			return t.Host.Mkdir(p.Path)
		case kind.IsDir():
			return fs.SkipDir
		case kind.IsRegular() && p.Class.IsShared() && p.Class != gitdir.Lock:
			places = append(places, p)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(places, func(a, b Place) int { return int(b.Class - a.Class) }) // objects first
	for _, p := range places {
		if err := t.PublishFrom(from, dir+"/"+p.Name, p); err != nil {
			return nil, err
		}
		adopted = append(adopted, dir+"/"+p.Name)
	}
	if config != nil {
		if err := t.Host.WriteFile(path.Join(building, gitdir.Config), config.Format(), t.mode); err != nil {
			return nil, err
		}
	}
	if err := t.Host.Rename(building, t.Host, dir); err != nil {
		return nil, err
	}
	t.logAddition(Write{Dir: t.Abs(dir), Name: AddedDir})
	return adopted, nil
}

// PublishFrom is Publish for a file in a layer.
func (t *Tree) PublishFrom(from Layer, name string, p Place) error {
	f, err := from.Open(name, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	filtered, err := t.Publish(p, f, false)
	if filtered {
		t.NoteFiltered(p)
	}
	return err
}

// NoteFiltered says that the host has only the safe part of a file.
func (t *Tree) NoteFiltered(p Place) {
	t.Notify(t.Describe(path.Join(p.Dir.Path, p.Name)) +
		" is left without the steps that would run a program on the host\n" +
		"hint: read it before you continue; a rebase with exec lines runs them only in the sandbox that began it")
}

// CanAdopt reports whether Adopt would take a directory.
func (t *Tree) CanAdopt(from Layer, dir string) bool {
	_, _, ok := t.candidate(from, dir)
	return ok
}

// candidate describes the git directory that dir would be, and for a submodule the host's configuration.
func (t *Tree) candidate(from Layer, dir string) (d Dir, config gitconfig.Settings, ok bool) {
	outer := t.Locate(dir)
	kind, name, _ := strings.Cut(outer.Name, "/")
	if _, err := t.Host.Stat(dir); !errors.Is(err, unix.ENOENT) || t.ReadOnly ||
		!gitdir.IsWorkTreePath(name, false) || !from.Has(dir+"/"+gitdir.Head, unix.S_IFREG) {
		return d, nil, false
	}
	if kind == "worktrees" {
		text, _ := from.ReadFile(dir + "/" + gitdir.Backlink) // then it has no work tree
		d = Dir{Path: dir, Common: outer.Dir.Path, workTree: backlinked(t.Abs(dir), text)}
		ok = !outer.Dir.IsWorktree() && !strings.Contains(name, "/") && from.Has(dir+"/"+gitdir.CommonDir, unix.S_IFREG)
		return d, nil, ok && t.checkWorkTree(d.workTree, true) == nil
	}
	own, _ := readSettings(from, dir+"/"+gitdir.Config) // then it has no work tree
	value := own.Get("core.worktree")
	d = Dir{Path: dir, Common: dir, workTree: path.Clean(gitconfig.Expand(value, "~", t.Abs(dir))), hash: hashOf(own)}
	relative, err := filepath.Rel(t.Abs(dir), d.workTree)
	if kind != "modules" || value == "" || err != nil || t.IsForeign(outer.Dir) ||
		t.checkWorkTree(d.workTree, true) != nil {
		return d, nil, false
	}
	config = slices.DeleteFunc(own, func(s gitconfig.Setting) bool { return !slices.Contains(formatKeys, s.Key) })
	return d, append(config, gitconfig.Setting{Key: "core.worktree", Value: relative}), true
}

// formatKeys say how a repository is stored.
var formatKeys = []string{
	"core.repositoryformatversion", "core.filemode", "core.logallrefupdates",
	"extensions.objectformat", "extensions.refstorage",
}

// Candidates returns the git directories in a layer that the host could be given, outer ones first.
func (t *Tree) Candidates(from Layer) (dirs []string, err error) {
	err = from.Walk("", func(name string, kind fs.FileMode) error {
		if !kind.IsDir() {
			return nil
		}
		p := t.Locate(name)
		if top, _, _ := strings.Cut(p.Name, "/"); top != "" && top != "modules" && top != "worktrees" {
			return fs.SkipDir
		}
		if t.CanAdopt(from, name) {
			dirs = append(dirs, name)
			return fs.SkipDir
		}
		return nil
	})
	return dirs, err
}
