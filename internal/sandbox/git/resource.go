package git

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/audit"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/held"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/view"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	passedDevice = "git view"
	// ownFiles is the directory of the single files that are mounted in the sandbox.
	ownFiles = "files"
)

// Resource gives a run the repositories of a project that it writes in place.
type Resource struct {
	Job audit.Job `json:"job"`
	// Held says that the host has no FUSE, and so the run has held repositories in place of a view.
	Held bool `json:"held,omitempty"`
	// Owner is the sandbox's user, as the kernel knows it where the view is mounted.
	Owner spec.User `json:"owner"`
	// DotGits are the files of which the run has copies.
	DotGits []DotGit `json:"dotGits,omitempty"`

	// Points are where the view is mounted, and Stubs are as in [Project].
	Points []view.Point `json:"-"`
	Stubs  []string     `json:"-"`
}

func workDir(r *store.Run) string { return filepath.Join(r.Scratch(), "git") }

// HeldDir returns where a run has the held form of a repository.
func HeldDir(r *store.Run, id string) string { return filepath.Join(workDir(r), "held-"+id) }

// StubsDir returns where a run has its own copy of the nth of the stubs.
func StubsDir(r *store.Run, n int) string { return filepath.Join(workDir(r), "stubs-"+strconv.Itoa(n)) }

// servedPath is a file that says that the view ended in good order.
func servedPath(r *store.Run) string { return filepath.Join(workDir(r), "served") }

// ObjectMounts returns the host's directories that the held form of a repository borrows, by their paths inside.
func (p *Project) ObjectMounts(r repo.Repository) map[string]string {
	mounts := map[string]string{}
	for _, name := range p.stores[r.ID] {
		mounts[path.Join(held.Borrowed(r.ID), name)] = filepath.Join(r.Path, name)
	}
	return mounts
}

// Kind implements [store.Resource].
func (*Resource) Kind() string { return "git" }

func (res *Resource) context(r *store.Run) *repo.Context {
	c := res.Job.Context
	c.Notify, c.Audit = repo.Limit(r.Note), audit.New(res.Job, r.Note).WorkTree
	c.CouldNotWrite = func(name string) bool { return slices.Contains(failedOn(readErrors(TraceFile(r)), name), name) }
	return &c
}

func (res *Resource) owner() fuse.Owner { return fuse.Owner{Uid: res.Owner.UID, Gid: res.Owner.GID} }

// Prepare implements [store.Resource].
func (res *Resource) Prepare(_ context.Context, r *store.Run) error {
	c := res.context(r)
	if err := os.MkdirAll(workDir(r), 0o700); err != nil {
		return err
	}
	own := claim{Project: c.Project}
	for _, repository := range res.Job.Repositories {
		own.IDs = append(own.IDs, repository.ID)
	}
	data, err := bytejson.Marshal(own)
	if err != nil {
		return err
	}
	// No run needs it before our command starts, so it need not appear in one step.
	if err := os.WriteFile(filepath.Join(r.Scratch(), claimName), data, 0o600); err != nil {
		return err
	}
	for n, dir := range res.Stubs {
		if err := copyStubs(c, dir, StubsDir(r, n)); err != nil {
			return err
		}
	}
	if err := res.makeOwnFiles(c, r); err != nil {
		return err
	}
	if !res.Held {
		return nil
	}
	return res.eachHeld(r, func(_ string, h *held.Repository) error { return h.Reset() })
}

func (res *Resource) makeOwnFiles(c *repo.Context, r *store.Run) error {
	texts := map[string]string{}
	for n, d := range res.DotGits {
		texts[DotGitCopy(r, n)] = d.Text
	}
	if len(c.Frozen) > 0 {
		texts[TraceFile(r)] = ""
	}
	if len(texts) == 0 {
		return nil
	}
	l, err := c.MakeLayer(filepath.Join(workDir(r), ownFiles))
	if err != nil {
		return err
	}
	defer l.Close()
	return c.AsOwner(func() error {
		for file, text := range texts {
			if err := l.WriteFile(filepath.Base(file), []byte(text), 0o644); err != nil {
				return err
			}
		}
		return nil
	})
}

func copyStubs(c *repo.Context, source, copy string) error {
	l, err := c.MakeLayer(copy)
	if err != nil {
		return err
	}
	defer l.Close()
	return c.AsOwner(func() error {
		for name, o := range c.Originals(source, ".") {
			if err := o.CopyTo(l, path.Clean(name), c.Notify); err != nil {
				return err
			}
		}
		return nil
	})
}

// each calls f with every repository that is still there.
func (res *Resource) each(r *store.Run, f func(*repo.Tree) error) (err error) {
	c := res.context(r)
	for _, repository := range res.Job.Repositories {
		t, openErr := repo.Open(c, repository)
		if openErr == nil {
			err = errors.Join(err, f(t))
			t.Close()
		} else if !errors.Is(openErr, fs.ErrNotExist) {
			err = errors.Join(err, openErr)
		}
	}
	return err
}

func (res *Resource) eachHeld(r *store.Run, f func(dir string, h *held.Repository) error) error {
	return res.each(r, func(t *repo.Tree) error {
		dir := HeldDir(r, t.ID)
		top, err := t.MakeLayer(dir)
		if err != nil {
			return err
		}
		defer top.Close()
		return t.AsOwner(func() error {
			h, err := held.Open(t, top)
			if err != nil {
				return err
			}
			defer h.Close()
			return f(dir, h)
		})
	})
}

// Attach mounts the view.
func (res *Resource) Attach(_ context.Context, r *store.Run, pid int) error {
	if len(res.Points) == 0 {
		return nil
	}
	device, err := view.Mount(pid, len(res.Job.Repositories), res.Points, res.owner())
	if err != nil {
		return fmt.Errorf("show git's directory: %w", err)
	}
	r.Pass(passedDevice, device)
	return nil
}

// Watch serves the view.
func (res *Resource) Watch(ctx context.Context, r *store.Run, _ int) error {
	device := r.Take(passedDevice)
	if device == nil {
		return nil
	}
	err := view.Serve(device, res.context(r), res.Job.Repositories, res.owner(), workDir(r), ctx.Done())
	if err != nil {
		return fmt.Errorf("git's directory could not be served: %w", err)
	}
	_ = os.WriteFile(servedPath(r), nil, 0o600) // it only saves a search
	return nil
}

// Release gives the host what is still to come, and removes the locks of a monitor that was killed.
func (res *Resource) Release(r *store.Run, _ store.Outcome) error {
	r.Take(passedDevice).Close()
	defer res.noteOwnFiles(r)
	isClean := files.Exists(servedPath(r))
	err := res.each(r, func(t *repo.Tree) error {
		return t.AsOwner(func() error {
			if !isClean {
				if err := t.Recover(); err != nil {
					return err
				}
			}
			return t.ReturnSettings()
		})
	})
	if err != nil {
		r.Note("git's directory could not be tidied up: " + err.Error())
	}
	if !res.Held {
		return nil
	}
	failures := map[string]error{}
	err = res.eachHeld(r, func(dir string, h *held.Repository) error {
		failures[dir] = h.ReturnAll()
		return nil
	})
	for _, repository := range res.Job.Repositories {
		if failure := failures[HeldDir(r, repository.ID)]; failure != nil {
			err = errors.Join(err, res.rescue(r, repository, failure))
		}
	}
	return err
}

// noteOwnFiles says what the sandbox's own files show, unless the check of an index has said it.
func (res *Resource) noteOwnFiles(r *store.Run) {
	for _, notice := range append(res.changedDotGits(r), res.failedWrites(r)...) {
		if !slices.Contains(r.Notices(), notice) {
			r.Note(notice)
		}
	}
}

// rescue keeps a held repository that could not come back, where the host can fetch from it.
func (res *Resource) rescue(r *store.Run, repository repo.Repository, why error) error {
	kept := filepath.Join(res.Job.Context.Store, "held-"+r.ID()+"-"+repository.ID)
	if err := os.Rename(HeldDir(r, repository.ID), kept); err != nil {
		return errors.Join(why, err)
	}
	kept = filepath.Join(kept, held.Files)
	if l, err := repo.OpenLayer(kept); err == nil {
		// Or else the fetch says what it lacks.
		_ = l.WriteFile(gitdir.Alternates, []byte(repository.Path+"/objects\n"), 0o644)
		l.Close()
	}
	r.Note(fmt.Sprintf("what git did in the sandbox could not be brought back to %s: %v\n"+
		"hint: mend that, and run git fetch %s 'refs/heads/*:refs/remotes/sandbox/*'", repository.Path, why, kept))
	return nil
}
