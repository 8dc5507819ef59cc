package held

import (
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// CatchUp readies the repository for another run. It takes from the host whatever the
// sandbox has not changed, or the next commit would revert what the host has committed meanwhile.
func (r *Repository) CatchUp() error {
	changes, err := r.Changes()
	if err != nil {
		return err
	}
	if len(changes) == 0 || !r.files.Has(gitdir.Head, unix.S_IFREG) {
		return r.Reset()
	}
	if err := r.followMasks(); err != nil {
		return err
	}
	for _, dir := range slices.Sorted(maps.Keys(r.base.Dirs)) {
		p := r.host.Locate(dir)
		if p.Name != "" || !r.files.Has(path.Join(dir, gitdir.Head), unix.S_IFREG) {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Place.Dir.Path != dir })
		for _, step := range []func(repo.Dir, []Change) error{r.followRefs, r.followIndex} {
			if err := step(p.Dir, own); err != nil {
				return err
			}
		}
		if err := r.connect(p.Dir); err != nil {
			return err
		}
	}
	if err := r.followOwn(changes); err != nil {
		return err
	}
	return r.save()
}

func (r *Repository) followRefs(d repo.Dir, own []Change) error {
	host, err := readDir(r.host.Host, d.Path)
	if err != nil {
		return err
	}
	if tables := d.At("reftable").Path; r.files.Has(tables, unix.S_IFDIR) {
		// We write no table, so the host's come all together or not at all.
		if slices.ContainsFunc(own, func(c Change) bool { return c.Kind == Ref || c.Kind == Stash }) {
			return nil
		}
		r.base.Dirs[d.Path] = host
		return r.host.Host.Walk(tables, func(name string, _ fs.FileMode) error {
			if r.host.Locate(name).Class == gitdir.Lock {
				return nil
			}
			return repo.IfPresent(r.host.Host.Copy(name, r.files, name))
		})
	}
	base := r.base.Dirs[d.Path].Refs
	for _, name := range changedKeys(base, host.Refs) {
		p, value := d.At(name), host.Refs[name]
		isOwn := slices.ContainsFunc(own, func(c Change) bool { return c.Place.Path == p.Path })
		if value == "" || name == stash || isOwn {
			continue
		}
		// A ref of the sandbox's may be in the way, which only leaves this one behind.
		if r.files.WriteFile(p.Path, []byte(value+"\n"), 0o644) == nil {
			base[name] = value
		}
	}
	return nil
}

// followIndex gives a sandbox that is on the host's commit the host's index, with what
// it had staged at other paths. What it had staged at the same ones would revert the host's.
func (r *Repository) followIndex(d repo.Dir, own []Change) error {
	p := d.At(gitdir.Index)
	if slices.ContainsFunc(own, func(c Change) bool { return c.whole }) {
		return nil
	}
	ours, ourErr := headOf(r.files, d)
	theirs, theirErr := headOf(r.host.Host, d)
	if err := errors.Join(ourErr, theirErr); err != nil || ours != theirs || !r.host.Host.Has(p.Path, unix.S_IFREG) {
		return err
	}
	if err := r.top.RemoveAll(nextIndex + gitdir.LockSuffix); err != nil {
		return err
	}
	if err := r.host.Host.Copy(p.Path, r.top, nextIndex); err != nil {
		return err
	}
	if err := r.top.Copy(nextIndex, r.top, path.Join(indexes, p.Path)); err != nil {
		return err
	}
	for _, c := range own {
		if c.Kind != Index {
			continue
		}
		maps.DeleteFunc(c.staged, func(name string, _ gitdir.PathState) bool { return slices.Contains(c.Contested, name) })
		if err := r.host.StageIn(d, r.top, nextIndex, c.staged); err != nil {
			return err
		}
	}
	var err error
	if r.base.Digests[p.Path], err = digest(r.top, path.Join(indexes, p.Path), false); err != nil {
		return err
	}
	return r.giveIndex(d, nextIndex)
}

// followOwn renews the settings and hooks that the sandbox has not changed.
func (r *Repository) followOwn(changes []Change) error {
	return r.host.Kept.Walk("", func(name string, kind fs.FileMode) (err error) {
		p := r.host.Locate(name)
		if !kind.IsRegular() || !p.IsKept() || r.base.Dirs[p.Dir.Path] == nil || strings.HasPrefix(p.Name, "modules/") {
			return nil
		}
		i := slices.IndexFunc(changes, func(c Change) bool { return c.Place.Path == name })
		// A copy fails where a file of the sandbox's is in the way.
		if i < 0 && copyAny(r.host.Kept, r.files, name, kind) != nil || i >= 0 && !isConfig(p) {
			return nil
		}
		if isConfig(p) {
			if r.base.Configs[name], err = r.host.Kept.ReadFile(name); err != nil {
				return err
			}
		}
		if r.base.Digests[name], err = digest(r.host.Kept, name, true); err != nil || i < 0 {
			return err
		}
		return r.files.WriteFile(name, changes[i].onto(r.base.Configs[name]), 0o644)
	})
}

// onto returns a configuration with the settings that a change makes. If the sandbox's is gone or broken, it makes none.
func (c Change) onto(config []byte) []byte {
	before, _ := gitconfig.Parse([]byte(c.Before)) // we wrote it, or it is empty
	after, err := gitconfig.Parse([]byte(c.After))
	if err != nil || c.After == "" {
		return config
	}
	now, _ := gitconfig.Parse(config) // then the sandbox's changes are all there is
	return gitconfig.Merge(before, after, now).Format()
}
