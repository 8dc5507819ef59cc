package project

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/progress"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Resource acts on what the plan found in a project: it separates hard links, and names secrets.
type Resource struct {
	store.Base
	Index *Index `json:"-"`
	Found Found  `json:"-"`
	// IsRepository says which directories the sandbox does not write itself.
	IsRepository func(dir string) bool `json:"-"`
	// IndexFile is where the index is kept. Hidden has patterns for what the sandbox cannot read.
	IndexFile string   `json:"-"`
	Hidden    []string `json:"-"`
	// InPlace says that the sandbox writes the project itself.
	InPlace bool `json:"-"`
}

// Kind implements [store.Resource].
func (*Resource) Kind() string { return "project" }

// Prepare comes before any mount, since one on a file would come loose with the copy.
func (res *Resource) Prepare(ctx context.Context, r *store.Run) error {
	if err := res.separateIfShared(ctx, r); err != nil {
		return err
	}
	res.nameSecrets(r)
	return nil
}

// HandleFindings takes up what the checkpoint has seen.
func (res *Resource) HandleFindings(ctx context.Context, r *store.Run, seen checkpoint.Findings) error {
	if res.InPlace {
		res.nameOwners(r, seen.Owners)
	}
	return res.separateMore(ctx, r, seen.Linked)
}

// separateMore deals with linked files that the index has missed: a link that is made elsewhere,
// as by cp -al, changes no directory of the project.
func (res *Resource) separateMore(ctx context.Context, r *store.Run, linked []string) error {
	known := res.Found.Linked
	linked = slices.DeleteFunc(linked, func(file string) bool {
		return slices.ContainsFunc(res.Found.Bare, func(dir string) bool {
			return files.Within(file, dir) && res.IsRepository(dir)
		})
	})
	res.Found.Linked = slices.Compact(slices.Sorted(slices.Values(slices.Concat(known, linked))))
	if len(res.Found.Linked) == len(known) {
		return nil
	}
	return res.separateIfShared(ctx, r)
}

func (res *Resource) separateIfShared(ctx context.Context, r *store.Run) error {
	if res.InPlace && len(res.Found.Staged)+len(sharedFiles(res.Index.root, res.Found.Linked)) > 0 {
		if err := res.separateLinks(ctx, r); err != nil {
			return fmt.Errorf("%w\nhint: mend that, or run with --review, which writes to no file of the project", err)
		}
	}
	res.Index.Save(res.IndexFile)
	return nil
}

func (res *Resource) separateLinks(ctx context.Context, r *store.Run) error {
	root := res.Index.root
	lock, err := checkpoint.Lock(root)
	if err != nil {
		return err
	}
	defer lock.Close()
	project, err := os.OpenRoot(root)
	if err != nil {
		return err
	}
	defer project.Close()
	for _, file := range res.Found.Staged {
		_ = safefs.In(project, file[len(root)+1:], (*os.Root).Remove) // it does no harm where it is
	}
	meter := progress.Start("copying hard links", r.Inform)
	defer meter.Stop()
	// The other link may be in the project too, in a directory that has not changed.
	clear(res.Index.dirs)
	found, err := res.Index.Search(res.IsRepository)
	if err != nil {
		return err
	}
	shared := sharedFiles(root, found.Linked)
	if len(shared) == 0 {
		return nil
	}
	var s separator
	if err := s.separate(ctx, project, shared, meter); err != nil {
		return err
	}
	what := shared[0][len(root)+1:] + " was a hard link to a file outside the project, and is now a copy"
	if len(shared) > 1 {
		what = fmt.Sprintf("%d files were hard links to files outside the project, and are now copies", len(shared))
	}
	r.Inform(strings.ReplaceAll(what, "\n", `\n`))
	if s.regrouped > 0 {
		r.Warn(fmt.Sprintf("of those copies, %d could not keep their group or their access list\n"+
			"hint: if others need them, set that again with chgrp and chmod, or setfacl", s.regrouped))
	}
	return nil
}

// named is a file of the paths that the user has been told of.
type named struct {
	Version int      `json:"version"`
	Paths   []string `json:"paths"`
}

// nameSecrets names each likely secret once. What is too much for one start waits for the next.
func (res *Resource) nameSecrets(r *store.Run) {
	const most = 20
	if len(res.Found.Secrets) == 0 {
		return
	}
	root, file := res.Index.root, filepath.Join(filepath.Dir(res.IndexFile), "secrets.json")
	told, _ := files.ReadJSON[named](file) // or else they are named again
	var fresh, flags []string
	for _, secret := range res.Found.Secrets {
		name := secret[len(root)+1:]
		isNew := len(fresh) < most && !slices.Contains(told.Paths, name)
		if isNew && !spec.Masked(res.Hidden, name) && isSecret(root, secret) {
			fresh, flags = append(fresh, name), append(flags, "--mask", asMask.Replace(name))
		}
	}
	if len(fresh) == 0 {
		return
	}
	r.Warn("the sandbox can read what looks like secrets (this is said once for each): " +
		strings.ReplaceAll(strings.Join(fresh, ", "), "\n", `\n`) +
		"\nhint: to hide them, add " + shellquote.Join(flags...))
	_ = files.WriteJSON(file, named{1, append(told.Paths, fresh...)}) // see above
}

// asMask turns a path into a mask that matches it. A comma would end the mask.
var asMask = strings.NewReplacer(",", "?", "\n", "?", "*", `\*`, "[", `\[`, `\`, `\\`)
