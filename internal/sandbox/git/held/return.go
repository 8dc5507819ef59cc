package held

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

const reason = "from a sandbox"

// Return gives the host some of the changes. No ref is forced. It can be run again after a kill.
func (r *Repository) Return(changes []Change) error {
	needsObjects := slices.ContainsFunc(changes, func(c Change) bool { return c.Kind < GoneDir })
	// What git lfs pull fetched belongs to commits that the host has.
	if err := r.returnObjects(func(name string) bool { return needsObjects || gitdir.IsLFSObject(name) }); err != nil {
		return err
	}
	// A ref may take the name of a directory that a deleted one leaves.
	isDeletion := func(c Change) bool { return c.Kind == Ref && c.After == "" }
	rest := slices.DeleteFunc(slices.Clone(changes), isDeletion)
	deletions := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return !isDeletion(c) })
	for _, c := range slices.Concat(deletions, rest) {
		// Commits that cannot come back must not count as returned.
		err := r.returnOne(c)
		if c.Kind != Ref && c.Kind != Stash {
			err = r.noteRefusal(err)
		}
		if err != nil {
			return fmt.Errorf("bring back %s: %w", r.host.Describe(c.Place.Path), err)
		}
	}
	if err := r.Drop(changes); err != nil {
		return err
	}
	return r.host.ReturnSettings()
}

// noteRefusal lets the rest come back where one file must not.
func (r *Repository) noteRefusal(err error) error {
	if refusal := (*repo.Refusal)(nil); errors.As(err, &refusal) {
		r.host.Notify(refusal.Error())
		return nil
	}
	return err
}

// returnObjects adds to the host's objects those that are wanted and pass their check.
func (r *Repository) returnObjects(wanted func(name string) bool) error {
	return r.files.Walk("", func(name string, kind fs.FileMode) error {
		p := r.host.Locate(name)
		isObject := p.Class == gitdir.Object && !gitdir.IsTable(p.Name) ||
			strings.HasSuffix(name, ".promisor") && p.Class.IsShared()
		if !kind.IsRegular() || !isObject || !wanted(p.Name) ||
			r.host.Host.Has(name, unix.S_IFREG) && !gitdir.IsPack(p.Name) {
			return nil
		}
		return r.noteRefusal(r.host.PublishFrom(r.files, name, p))
	})
}

func all(string) bool { return true }

func (r *Repository) returnOne(c Change) error {
	switch c.Kind {
	case NewDir:
		return r.returnDir(c.Place.Path)
	case State:
		return r.returnState(c)
	case Ref:
		return r.setRef(c.Place, c.Before, c.After)
	case Stash:
		return r.host.Logged(c.Place.Dir.At("logs/"+stash), func() error { return r.returnStash(c) })
	case Index:
		return r.returnIndex(c)
	case GoneDir:
		return r.removeWorktree(c.Place)
	}
	return r.keep(c)
}

func (r *Repository) returnDir(dir string) error {
	if _, err := r.host.Adopt(r.files, dir); err != nil {
		return err
	}
	return r.files.Walk(dir, func(name string, kind fs.FileMode) error {
		if kind.IsDir() && r.host.CanAdopt(r.files, name) {
			if err := r.returnDir(name); err != nil {
				return err
			}
			return fs.SkipDir
		}
		if p := r.host.Locate(name); isConfig(p) && kind.IsRegular() {
			return errors.Join(r.files.Copy(name, r.host.Kept, name), r.host.Refresh(p.Dir, p.Name))
		}
		return nil
	})
}

func (r *Repository) removeWorktree(p repo.Place) error {
	if r.host.MayRemove(p) != nil {
		return nil //nolint:nilerr // its files are still there, and the user has been told
	}
	defer r.host.Forget(p.Path)
	return r.host.Host.RemoveAll(p.Path)
}

func (r *Repository) returnState(c Change) error {
	p := c.Place
	if c.After != "" {
		return r.host.PublishFrom(r.files, p.Path, p)
	}
	// Git takes the directory itself for a rebase that is not finished.
	if top, _, ok := strings.Cut(p.Name, "/"); ok && !r.files.Has(p.Dir.At(top).Path, unix.S_IFDIR) {
		return r.host.Host.RemoveAll(p.Dir.At(top).Path)
	}
	return repo.IfPresent(r.host.Remove(p))
}

// setRef changes a ref of the host's from before to after, unless it has another value by now.
func (r *Repository) setRef(p repo.Place, before, after string) error {
	if gitdir.IsID(after) {
		if err := r.checkWhole(p, after); err != nil {
			return err
		}
	}
	return r.host.SetRef(p, before, after, reason)
}

// checkWhole refuses a commit of which the host lacks a part.
func (r *Repository) checkWhole(p repo.Place, ids ...string) error {
	_, err := r.host.Git(p.Dir, strings.Join(ids, "\n")+"\n",
		"rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
	if err != nil && r.host.Program != "" {
		return &repo.Refusal{
			Path: r.host.Describe(p.Path),
			Why:  fmt.Errorf("objects of %s are missing: %w", ids[0], err),
		}
	}
	return err
}

// Branch puts a commit of the sandbox's on a new ref of the host's.
func (r *Repository) Branch(d repo.Dir, ref, commit string) error {
	if !gitdir.IsRef(ref) {
		return fmt.Errorf("%q is not a name that git allows", strings.TrimPrefix(ref, "refs/heads/"))
	}
	if err := r.returnObjects(all); err != nil {
		return err
	}
	if refs, err := repo.ReadRefs(r.host.Host, d.Common); err != nil || refs[ref] == commit {
		return err
	}
	return r.setRef(d.At(ref), "", commit)
}

// returnStash drops the stashes that the sandbox dropped, and adds those that it made.
func (r *Repository) returnStash(c Change) error {
	d, before := c.Place.Dir, strings.Fields(c.Before)
	own, ownErr := repo.ReadLog(r.files, d.Path, stash)
	host, hostErr := readDir(r.host.Host, d.Path)
	if err := errors.Join(ownErr, hostErr); err != nil {
		return err
	}
	for _, entry := range own {
		if slices.Contains(before, entry.ID) || slices.Contains(host.Stash, entry.ID) {
			continue
		}
		if err := r.checkWhole(c.Place, entry.ID); err != nil {
			return err
		}
		_, err := r.host.Git(d, "", "update-ref", "--create-reflog", "-m", entry.Message+" ", stash, entry.ID)
		if err != nil {
			return err
		}
		host.Stash = append(host.Stash, entry.ID)
	}
	left := len(host.Stash)
	for i, id := range host.Stash { // the oldest first, which leaves the numbers of the others
		if !slices.Contains(before, id) || strings.Contains(c.After, id) {
			continue
		}
		args := []string{
			"reflog", "delete", "--updateref", "--rewrite",
			fmt.Sprintf("%s@{%d}", stash, len(host.Stash)-1-i),
		}
		left--
		if left == 0 {
			args = []string{"update-ref", "-d", stash, id}
		}
		if _, err := r.host.Git(d, "", args...); err != nil {
			return err
		}
	}
	return nil
}

func (r *Repository) returnIndex(c Change) error {
	if c.whole {
		if err := r.copyIndex(c.Place.Path, nextIndex); err != nil {
			return err
		}
		return r.host.Locked(c.Place, func() error {
			if r.sameStaged(r.host.Host.ReadFile, c.Place) {
				return r.host.PublishFrom(r.top, nextIndex, c.Place)
			}
			return errors.New("the host has just staged something")
		})
	}
	data, err := r.readIndex(c.Place.Path)
	if err != nil {
		return err
	}
	if _, err := r.host.CheckIndex(c.Place, data); err != nil {
		return err
	}
	return r.host.Stage(c.Place.Dir, c.staged)
}

// keep gives a file to the project's later sandboxes.
func (r *Repository) keep(c Change) error {
	p, kept := c.Place, r.host.Kept
	if isConfig(p) {
		text, _ := kept.ReadFile(p.Path) // another run may have changed it meanwhile
		return kept.WriteFile(p.Path, c.onto(text), 0o644)
	}
	for parent := path.Dir(p.Path); parent != "."; parent = path.Dir(parent) {
		if !kept.Has(parent, unix.S_IFDIR) {
			_ = kept.Unlink(parent) // the copy fails in its place
		}
	}
	switch {
	case r.files.Has(p.Path, unix.S_IFLNK):
		return copyAny(r.files, kept, p.Path, fs.ModeSymlink)
	case c.After == "":
		return kept.RemoveAll(p.Path)
	}
	return copyAny(r.files, kept, p.Path, 0)
}

// Drop makes some of the changes count as none from now on.
func (r *Repository) Drop(changes []Change) error {
	digests, err := r.digests()
	if err != nil {
		return err
	}
	for _, c := range changes {
		name, dir := c.Place.Path, r.base.Dirs[c.Place.Dir.Path]
		switch c.Kind {
		case NewDir:
			r.base.Dropped = append(r.base.Dropped, name)
		case GoneDir:
			delete(r.base.Dirs, name)
			maps.DeleteFunc(r.base.Digests, func(file, _ string) bool { return strings.HasPrefix(file, name+"/") })
		case Ref:
			dir.Refs[c.Place.Name] = c.After
		case Stash:
			dir.Stash = strings.Fields(c.After)
		case Index:
			if err := r.copyIndex(name, path.Join(indexes, name)); err != nil {
				return err
			}
			fallthrough
		case State, Own:
			r.base.Digests[name] = digests[name]
			if isConfig(c.Place) {
				r.base.Configs[name] = []byte(c.After)
			}
		}
	}
	return r.save()
}

// ReturnAll gives the host all that does not meet a change of its own. Where both
// sides moved a branch or a tag, the sandbox's goes to a new one.
func (r *Repository) ReturnAll() error {
	changes, err := r.Changes()
	if err != nil || r.base.Version == 0 || r.host.ReadOnly {
		return err
	}
	if err := r.returnObjects(all); err != nil {
		return err
	}
	for dir, base := range r.base.Dirs {
		r.returnLog(r.host.Locate(dir).Dir, base.Logged)
	}
	for _, c := range changes {
		if !c.Conflict {
			continue
		}
		name := r.host.Describe(c.Place.Path)
		if c.Kind != Ref || !gitdir.IsID(c.After) {
			r.host.Notify(name + " stays as the host has it, since both sides changed the repository")
			continue
		}
		ref := c.Place.Name + "-" + r.host.Run
		if !gitdir.IsRef(ref) {
			ref = "refs/heads/sandbox-" + r.host.Run
		}
		if err := r.Branch(c.Place.Dir, ref, c.After); err != nil {
			return err
		}
		r.host.Notify(fmt.Sprintf("both sides moved %s, so the sandbox's commits are on %s\nhint: git merge %s",
			name, ref, strings.TrimPrefix(ref, "refs/heads/")))
	}
	return r.Return(slices.DeleteFunc(changes, func(c Change) bool { return c.Conflict }))
}

// returnLog adds to the host's log of HEAD the lines from an offset on, by which commits that
// no branch has can be found again. It is best effort: errors are ignored.
func (r *Repository) returnLog(d repo.Dir, offset int64) {
	p := d.At("logs/" + gitdir.Head)
	log, _ := r.files.ReadFile(p.Path) // see above
	added := string(log[min(offset, int64(len(log))):])
	var ids []string
	for line := range strings.Lines(added) {
		fields := strings.Fields(line)
		if len(fields) < 2 || !gitdir.IsID(fields[0]) || !gitdir.IsID(fields[1]) || !strings.HasSuffix(line, "\n") {
			return
		}
		ids = append(ids, fields[:2]...)
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return strings.Trim(id, "0") == "" })
	if len(ids) == 0 || r.host.MayChange(p) != nil || r.checkWhole(p, ids...) != nil {
		return
	}
	if f, err := r.host.Host.Open(p.Path, os.O_WRONLY|os.O_APPEND); err == nil {
		_, _ = f.WriteString(added) // see above
		f.Close()
	}
}
