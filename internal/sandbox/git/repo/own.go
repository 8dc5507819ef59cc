package repo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// OwnNames are the files and directories of which a sandbox has its own, starting from the host's.
var OwnNames = []string{gitdir.Config, gitdir.WorktreeConfig, gitdir.Hooks, "info", "description"}

// Refresh brings into the sandbox's own copy of one of [OwnNames] what the host has
// changed since the last time. Where both have changed a setting or a file, the host wins.
func (t *Tree) Refresh(d Dir, name string) error {
	// The host's are read by their paths, and once it has moved the repository the sandbox can fill those.
	if id, _ := Identify(unix.AT_FDCWD, t.Path); id != t.ID {
		return nil
	}
	// Runs of one project share these files.
	if err := files.Flock(t.given.dir, unix.LOCK_EX); err != nil {
		return err
	}
	defer files.Flock(t.given.dir, unix.LOCK_UN) //nolint:errcheck // closing the directory unlocks it too
	switch {
	case name == gitdir.WorktreeConfig || name == gitdir.Config && !d.IsWorktree():
		return t.refreshConfig(d, name)
	case name != gitdir.Config:
		return t.refreshFiles(d.At(name).Path)
	}
	return nil
}

func (t *Tree) refreshConfig(d Dir, name string) error {
	file := d.At(name).Path
	host, err := gitconfig.Load(t.Home, t.Abs(file))
	if err != nil {
		return err
	}
	if hooks := host.Settings.Get(gitconfig.HooksPath); hooks != "" {
		dir := path.Clean(gitconfig.Expand(hooks, t.Home, t.WorkTreeOf(d)))
		if inner, ok := strings.CutPrefix(dir, t.Path+"/"); ok && t.Locate(inner).DirClass == gitdir.Private {
			if err := t.refreshFiles(inner); err != nil {
				return err
			}
		}
	}
	for name, latest := range host.Map(t.Translator().Local).Files(name) {
		if err := t.giveConfig(d.At(name), latest); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) giveConfig(p Place, latest []byte) error {
	given, _ := t.given.ReadFile(p.Path) // without one, all of the host's settings are new
	own, err := readSettings(t.Kept, p.Path)
	if bytes.Equal(given, latest) && (err == nil || p.Name != gitdir.Config) {
		return nil
	}
	merged := latest
	switch {
	case err == nil:
		base, _ := gitconfig.Parse(given) // we wrote these two
		hosts, _ := gitconfig.Parse(latest)
		merged = gitconfig.Merge(base, hosts, own).Format()
	case !errors.Is(err, fs.ErrNotExist):
		broken := p.Path + ".broken"
		if err := errors.Join(t.Kept.RemoveAll(broken), t.Kept.Rename(p.Path, t.Kept, broken)); err != nil {
			return err
		}
		t.Notify("the sandbox's own " + t.Describe(p.Path) + " could not be read, and starts again from the host's\n" +
			"hint: inside, the old one is " + t.Describe(broken))
	}
	if err := t.Kept.WriteFile(p.Path, merged, 0o644); err != nil {
		return err
	}
	return t.given.WriteFile(p.Path, latest, 0o644)
}

// Original is a file of the host's of which a sandbox gets a copy, or a link to a file that it has.
type Original struct {
	Source string
	IsLink bool
	Mode   uint32
	stamp  string
}

// Originals lists a file, or a directory such as one of hooks, by paths below name.
// A link that leads out of the project is followed only to a program, or at the top.
func (c *Context) Originals(source, name string) map[string]Original {
	found := map[string]Original{}
	var add func(source, name string, isTop bool)
	add = func(source, name string, isTop bool) {
		var st unix.Stat_t
		if unix.Lstat(source, &st) != nil || strings.HasSuffix(name, ".sample") {
			return
		}
		if st.Mode&unix.S_IFMT == unix.S_IFLNK {
			if source = files.Real(source); files.Within(source, c.Project) {
				found[name] = Original{Source: source, IsLink: true, stamp: source}
				return
			}
			if unix.Stat(source, &st) != nil || !isTop && (st.Mode&unix.S_IFMT != unix.S_IFREG || st.Mode&0o100 == 0) {
				return
			}
		}
		switch st.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			found[name] = Original{Source: source, Mode: st.Mode&0o111 | 0o644, stamp: fmt.Sprint(StampOf(st))}
		case unix.S_IFDIR:
			entries, _ := os.ReadDir(source) // git could not run them either
			for _, entry := range entries {
				if entry.Name() != ".git" {
					add(source+"/"+entry.Name(), name+"/"+entry.Name(), false)
				}
			}
		}
	}
	add(source, name, true)
	return found
}

// CopyTo puts the file, without its keys, in a layer of ours, in the place of whatever is there.
func (o Original) CopyTo(l Layer, name string, notify func(string)) error {
	for parent := path.Dir(name); parent != "."; parent = path.Dir(parent) {
		if l.Has(parent, unix.S_IFLNK) || l.Has(parent, unix.S_IFREG) {
			_ = l.Unlink(parent) // the write below fails in its place
		}
	}
	if err := l.RemoveAll(name); err != nil {
		return err
	}
	if o.IsLink {
		return l.Symlink(o.Source, name)
	}
	f, err := os.Open(o.Source)
	if err != nil {
		return IfPresent(err)
	}
	defer f.Close()
	text, err := ReadHook(f)
	switch {
	case err != nil:
		return err
	case text == nil:
		return l.Write(name, f, o.Mode, nil)
	}
	return l.WriteFile(name, new(KeySearch).WithoutKeys(o.Source, text, notify), o.Mode)
}

var infoNames = []string{"exclude", "attributes", "sparse-checkout", "grafts"}

func (t *Tree) refreshFiles(top string) error {
	originals := t.Originals(t.Abs(top), top)
	if path.Base(top) == "info" {
		maps.DeleteFunc(originals, func(name string, _ Original) bool {
			return !slices.Contains(infoNames, path.Base(name))
		})
	}
	forget := func(name string, kind fs.FileMode) error {
		if _, stays := originals[name]; stays || kind.IsDir() {
			return nil
		}
		if own := t.ownLines(name); own != "" {
			return errors.Join(t.Kept.WriteFile(name, []byte(own), 0o644), t.given.Unlink(name))
		}
		return errors.Join(t.Kept.RemoveAll(name), t.given.Unlink(name))
	}
	if t.given.Has(top, unix.S_IFREG) {
		if err := forget(top, 0); err != nil {
			return err
		}
	} else if err := t.given.Walk(top, forget); err != nil {
		return err
	}
	for name, o := range originals {
		if err := t.giveFile(name, o); err != nil {
			return err
		}
	}
	// An installer of hooks expects the directory. Given once, it is the sandbox's to remove.
	if _, err := t.given.Stat(top); safefs.IsAbsent(err) && t.Host.Has(top, unix.S_IFDIR) {
		if err := t.Kept.Mkdir(top); err != nil && !errors.Is(err, unix.EEXIST) {
			return err
		}
		return t.given.Mkdir(top)
	}
	return nil
}

// giveFile renews the sandbox's copy of a file that the host has changed.
func (t *Tree) giveFile(name string, o Original) error {
	given, _ := t.given.ReadFile(name) // then it is new
	if stamp, _, _ := strings.Cut(string(given), "\x00"); stamp == o.stamp {
		return nil
	}
	own := t.ownLines(name)
	if err := errors.Join(o.CopyTo(t.Kept, name, t.Notify), t.given.RemoveAll(name)); err != nil {
		return err
	}
	var latest []byte
	if !o.IsLink && t.isList(name) {
		latest, _ = t.Kept.ReadFile(name) // the host may just have removed it
		// The last line that matches decides, and that is to be the host's.
		merged := linesNotIn(own, string(latest)) + string(latest)
		if err := t.Kept.WriteFile(name, []byte(merged), 0o644); err != nil {
			return err
		}
	}
	return t.given.WriteFile(name, append([]byte(o.stamp+"\x00"), latest...), 0o644)
}

func (t *Tree) isList(name string) bool {
	return slices.Contains([]string{"info/exclude", "info/attributes"}, t.Locate(name).Name)
}

// ownLines returns what sandboxes have added to a list of patterns. That stays whatever
// the host does to its own file, or a sandbox would commit what it had set out to ignore.
func (t *Tree) ownLines(name string) string {
	if !t.isList(name) {
		return ""
	}
	own, _ := t.Kept.ReadFile(name)    // then they have added none
	given, _ := t.given.ReadFile(name) // then all are theirs
	_, hosts, _ := strings.Cut(string(given), "\x00")
	return linesNotIn(string(own), hosts)
}

func linesNotIn(text, other string) string {
	known := map[string]bool{"": true}
	for line := range strings.SplitSeq(other, "\n") {
		known[line] = true
	}
	var lines strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		if !known[line] {
			lines.WriteString(line + "\n")
		}
	}
	return lines.String()
}

// Forget drops the sandbox's own files of a submodule or a worktree, if the host had
// that and has removed it. It reports whether there were any.
func (t *Tree) Forget(dir string) bool {
	wasGiven := slices.ContainsFunc([]string{gitdir.Config, gitdir.WorktreeConfig}, func(name string) bool {
		return t.given.Has(dir+"/"+name, unix.S_IFREG)
	})
	return wasGiven && !t.Host.Has(dir, unix.S_IFDIR) && t.Kept.RemoveAll(dir) == nil && t.given.RemoveAll(dir) == nil
}
