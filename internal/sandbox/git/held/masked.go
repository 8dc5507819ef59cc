package held

import (
	"bytes"
	"path"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// readIndex reads an index of the sandbox's, without the marks that we gave its masked files.
func (r *Repository) readIndex(name string) ([]byte, error) {
	data, err := r.files.ReadFile(name)
	if err != nil || len(r.base.Masks) == 0 {
		return data, err
	}
	d := r.host.Locate(name).Dir
	base, err := r.host.Entries(d, r.top, path.Join(indexes, name))
	if err != nil {
		return nil, err
	}
	if index, err := gitdir.ReadIndex(data, r.host.Hash(d)); err == nil {
		r.host.Unmark(d, index.Entries, r.base.Masks, func() []gitdir.Entry { return base })
		if unmarked, err := index.Translate(r.host.Inside, r.host.Inside); err == nil {
			return unmarked, nil
		}
	}
	return data, nil // which its check refuses
}

// copyIndex copies what readIndex reads, with its times, to a name in the top directory.
func (r *Repository) copyIndex(name, to string) error {
	st, err := r.files.Stat(name)
	if err != nil {
		return err
	}
	data, err := r.readIndex(name)
	if err != nil {
		return err
	}
	return r.top.Write(to, bytes.NewReader(data), 0o644, &st)
}

// followMasks marks the files that the next run masks, and no others.
func (r *Repository) followMasks() error {
	// After a kill, the indexes may have the marks of either run.
	r.base.Masks = slices.Concat(r.base.Masks, r.host.Masks)
	if len(r.base.Masks) == 0 {
		return nil
	}
	if err := r.save(); err != nil {
		return err
	}
	for dir := range r.base.Dirs {
		d := r.host.Locate(dir).Dir
		name := d.At(gitdir.Index).Path
		err := r.copyIndex(name, nextIndex)
		if err == nil {
			err = r.giveIndex(d, nextIndex)
		}
		if repo.IfPresent(err) != nil {
			return err
		}
	}
	r.base.Masks = r.host.Masks
	return nil
}
