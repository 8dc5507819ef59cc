package repo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// Publish gives the host a file of class Data, Checked or Object, in one step.
// With durable, it is on the disk first. It reports whether a part was left out.
func (t *Tree) Publish(p Place, source *os.File, durable bool) (filtered bool, err error) {
	if p.Class == gitdir.Object {
		return false, t.AddObject(p, source)
	}
	if err := t.MayChange(p); err != nil {
		return false, err
	}
	if p.Class == gitdir.Data {
		return false, t.replace(p, source, Whole(source), durable)
	}
	data, err := ReadAll(source)
	if err != nil {
		return false, err
	}
	err = t.Locked(p, func() error {
		safe, err := t.check(p, data)
		if err != nil {
			return t.refuse(p, err)
		}
		filtered = p.Name != gitdir.Index && !bytes.Equal(safe, data)
		return t.replace(p, source, bytes.NewReader(safe), durable)
	})
	return filtered, err
}

// replace keeps the time of the source, by which git knows which entries of an
// index it must not trust.
func (t *Tree) replace(p Place, source *os.File, content io.Reader, durable bool) error {
	var st unix.Stat_t
	if err := unix.Fstat(int(source.Fd()), &st); err != nil {
		return err
	}
	return t.stage(t.mode, func(f *os.File) error {
		if _, err := io.Copy(f, content); err != nil {
			return err
		}
		if err := SetTimes(f, st.Atim, st.Mtim); err != nil || !durable {
			return err
		}
		return f.Sync()
	}, func() error {
		return t.Logged(p, func() error { return t.Host.Rename(t.temp(), t.Host, p.Path) })
	})
}

// CreateData makes a file of class Data.
func (t *Tree) CreateData(p Place, flags int) (*os.File, error) {
	if err := t.MayChange(p); err != nil {
		return nil, err
	}
	return t.createOnHost(p.Path, flags, t.mode)
}

// check returns what the host may get of a file of class Checked.
func (t *Tree) check(p Place, data []byte) (safe []byte, err error) {
	switch {
	case p.Name == gitdir.Index:
		return t.checkIndex(p, data)
	case p.Name == gitdir.PackedRefs:
		_, safe, err = gitdir.ReadPacked(data, t.hasRef(p.Dir))
		return safe, err
	case p.Name == gitdir.TableList:
		return data, t.checkTableList(p, data)
	case p.Name == gitdir.CommonDir && string(data) != "../..\n":
		return nil, errors.New("it would lead git to other hooks and settings")
	case p.Name == gitdir.CommonDir, p.Name == "refs/heads" && string(data) == gitdir.ReftableStub:
		return data, nil
	case p.Name == gitdir.Backlink:
		return data, t.checkWorkTree(backlinked(t.Abs(p.Dir.Path), data), bytes.HasSuffix(data, []byte("/.git\n")))
	case p.Name == "shallow":
		return data, gitdir.CheckShallow(data)
	case slices.Contains([]string{"BISECT_START", "BISECT_TERMS", "BISECT_NAMES"}, p.Name):
		return data, gitdir.CheckBisect(p.Name, data)
	case slices.Contains(gitdir.Sequences(), p.Name):
		host, _ := t.Host.ReadFile(p.Path) // then nothing is the user's own
		safe, _ = gitdir.FilterSequence(p.Name, data, host)
		return safe, nil
	}
	_, err = gitdir.CheckRef(data)
	return data, err
}

// checkWorkTree accepts a directory among the sandbox's files that is reached by no link.
func (t *Tree) checkWorkTree(dir string, wellFormed bool) error {
	if !wellFormed || !t.Shows(dir) || files.Real(dir) != dir || files.Within(dir, t.Path) ||
		slices.Contains(t.Writable, dir) || strings.ContainsAny(dir, "\x00\n") {
		return fmt.Errorf("%.200q is not a directory in the project", dir)
	}
	return nil
}

func (t *Tree) checkTableList(p Place, data []byte) error {
	tables, err := gitdir.ReadTableList(data)
	for _, table := range tables {
		if !t.Host.Has(path.Join(path.Dir(path.Dir(p.Path)), table), unix.S_IFREG) {
			return fmt.Errorf("it names %s, which the host does not have", table)
		}
	}
	return err
}

// hasRef returns a test of whether the host has a ref with a value.
func (t *Tree) hasRef(d Dir) func(name, value string) bool {
	refs := sync.OnceValue(func() gitdir.Refs {
		refs, _ := ReadRefs(t.Host, d.Path) // then none is known
		return refs
	})
	return func(name, value string) bool { return refs()[name] == value }
}

func (t *Tree) checkIndex(p Place, data []byte) ([]byte, error) {
	index, err := t.CheckIndex(p, data)
	if err != nil {
		return nil, err
	}
	return index.Translate(t.Inside, t.Owner)
}

// hostEntries returns a function that reads the host's index, once and only if it is called.
func (t *Tree) hostEntries(d Dir) func() []gitdir.Entry {
	return sync.OnceValue(func() []gitdir.Entry {
		entries, _ := t.Entries(d, t.Host, d.At(gitdir.Index).Path) // then all of the sandbox's are new
		return entries
	})
}

// hasEntry returns a test of whether an index has an entry of the same path and mode.
func hasEntry(entries func() []gitdir.Entry) func(gitdir.Entry) bool {
	modes := sync.OnceValue(func() map[string]uint32 {
		modes := map[string]uint32{}
		for _, e := range entries() {
			modes[e.Path] = e.Mode
		}
		return modes
	})
	return func(e gitdir.Entry) bool { return modes()[e.Path] == e.Mode && e.Mode != 0 }
}

// ReadIndex reads an index that a sandbox wrote, and refuses one that git would not have written.
func (t *Tree) ReadIndex(p Place, data []byte) (*gitdir.IndexFile, error) {
	return t.readIndex(p, data, hasEntry(t.hostEntries(p.Dir)))
}

func (t *Tree) readIndex(p Place, data []byte, known func(gitdir.Entry) bool) (*gitdir.IndexFile, error) {
	index, err := gitdir.ReadIndex(data, t.Hash(p.Dir))
	if err == nil {
		err = index.Check(known)
	}
	return index, t.refuse(p, err)
}

// CheckIndex is ReadIndex for one that is about to reach the host. With a gitlink in
// it, git status obeys the repository at that path, so a new one is audited first.
func (t *Tree) CheckIndex(p Place, data []byte) (*gitdir.IndexFile, error) {
	old := t.hostEntries(p.Dir)
	known := hasEntry(old)
	index, err := t.readIndex(p, data, known)
	if err != nil {
		return nil, err
	}
	t.Unmark(p.Dir, index.Entries, t.Masks, old)
	t.noteStale(p.Dir, old, index.Entries)
	t.noteMarks(p.Dir, old, index.Entries)
	for _, e := range index.Entries {
		if e.Mode != gitdir.ModeGitlink || known(e) {
			continue
		}
		if err := t.Audit(path.Join(t.WorkTreeOf(p.Dir), e.Path)); err != nil {
			return nil, t.refuse(p, fmt.Errorf("it adds the repository %.200q, which is not safe: %s", e.Path,
				err.Error()))
		}
	}
	return index, nil
}

// Remove removes a file of the host's that is not an object.
func (t *Tree) Remove(p Place) error {
	if err := t.MayRemove(p); err != nil {
		return err
	}
	return t.Logged(p, func() error { return t.Host.Unlink(p.Path) })
}

// MayRemove refuses to take from a repository what makes it one.
func (t *Tree) MayRemove(p Place) error {
	if err := t.MayChange(p); err != nil {
		return err
	}
	if p.Dir.IsWorktree() && !t.IsForeign(p.Dir) {
		// git worktree remove takes the files away first.
		if workTree := t.WorkTreeOf(p.Dir); workTree == "" || !files.Exists(workTree+"/.git") {
			return nil
		}
	}
	if gitdir.IsEssential(p.Name) {
		return t.RefuseRemoval(p.Dir)
	}
	if gitdir.IsTable(p.Name) {
		list, err := t.Host.ReadFile(p.Dir.At(gitdir.TableList).Path)
		if err != nil || strings.Contains(string(list), path.Base(p.Name)) {
			return unix.EPERM
		}
	}
	return nil
}

// RefuseRemoval says why a part of a repository stays.
func (t *Tree) RefuseRemoval(d Dir) error {
	hint := "git branch -D and git tag -d work inside; do more than that on the host"
	if workTree := t.WorkTreeOf(d); d.Path == "" && strings.HasPrefix(workTree, t.Project+"/") {
		hint = "if it is to go, as a build's clone of a dependency is, remove " + workTree + " on the host"
	}
	t.Notify("no sandbox can remove or convert the repository " + t.Describe(d.Path) +
		", so its history is still there\nhint: " + hint)
	return unix.EPERM
}
