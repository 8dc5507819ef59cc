// Package temp is the workspace of --temp: a fresh directory that ends with the
// run, under a quota a file system of its own, or in an image its working directory.
package temp

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Workspace lies in the run's scratch directory, and is removed with that.
type Workspace struct {
	shape workspace.Shape
	// from is where shape.From led when it was planned.
	from  string
	quota spec.Size
	user  spec.User
	skip  []string
}

// mountPoint has the file system of a quota, until the sandbox has its own copy of the mount.
func mountPoint(r *store.Run) string { return filepath.Join(r.Scratch(), "disk") }

// Kind implements [store.Resource].
func (*Workspace) Kind() string { return "temp" }

// Suits implements [workspace.Workspace].
func (*Workspace) Suits(p spec.Policy) bool { return p.Temp }

// Shape implements [workspace.Workspace].
func (w *Workspace) Shape(r workspace.Request) (workspace.Shape, error) {
	w.quota, w.user = r.Policy.Limits.Disk, r.User
	w.shape = workspace.Shape{Dir: spec.TempWorkspace, From: r.Policy.From}
	switch {
	case r.ImageDir != "":
		w.shape.Dir = r.ImageDir
	case r.Policy.DiskInMemory(r.Host):
		w.shape.InMemory = w.quota
	case w.quota != 0:
		w.shape.Source = filepath.Join(mountPoint(r.Run), "workspace")
	default:
		w.shape.Source = filepath.Join(r.Run.Scratch(), "workspace")
		w.shape.OnHost = w.shape.Source
	}
	w.from = files.Real(r.Policy.From)
	return w.shape, checkFrom(r.Policy.From, w.from, r.Private)
}

func checkFrom(named, from string, private []string) error {
	if named == "" {
		return nil
	}
	if _, err := os.Stat(from + "/."); err != nil {
		return fmt.Errorf("from %s: %w\nhint: name a directory", named, errors.Unwrap(err))
	}
	for _, dir := range private {
		if files.Within(from, dir) || files.Within(dir, from) && files.Exists(dir) {
			return fmt.Errorf("from %s is refused: it overlaps this runtime's own data in %s\n"+
				"hint: name the task's own directory", from, dir)
		}
	}
	return nil
}

// Complete implements [workspace.Workspace].
func (w *Workspace) Complete(l workspace.Layout) error {
	w.skip = l.Foreign
	return nil
}

// Prepare implements [store.Resource].
func (w *Workspace) Prepare(_ context.Context, r *store.Run) error {
	if err := r.MakeScratch(); err != nil || w.shape.Source == "" {
		return err
	}
	if w.quota != 0 {
		image := filepath.Join(r.Scratch(), "disk.img")
		if err := disk.Make(image, w.quota, false); err != nil {
			return err
		}
		if err := disk.Mount(image, mountPoint(r)); err != nil {
			return err
		}
	}
	if err := os.Mkdir(w.shape.Source, 0o755); err != nil {
		return err
	}
	return os.Chown(w.shape.Source, int(w.user.UID), int(w.user.GID))
}

// Attach copies --from into the workspace, which may exist only inside the sandbox.
func (w *Workspace) Attach(_ context.Context, r *store.Run, pid int) error {
	files.Unmount(mountPoint(r))
	if w.shape.From == "" {
		return nil
	}
	top, err := os.OpenRoot("/")
	if err != nil {
		return err
	}
	defer top.Close()
	from, err := safefs.Sub(top, "."+w.from) // a sandbox in a directory above could have put a link there
	if err != nil {
		return fmt.Errorf("%s changed while the sandbox started, or cannot be read: %w", w.shape.From, err)
	}
	defer from.Close()
	to, err := os.OpenRoot(pid1.Workspace(pid))
	if err != nil {
		return err
	}
	defer to.Close()
	var ofGit []string
	source := safefs.Source{Root: from, Path: ".", Skip: func(path string) bool {
		isMasked := spec.Masked(w.skip, path)
		if !isMasked && git.MayHoldCredentials(path) {
			ofGit = append(ofGit, path)
		}
		return isMasked
	}}
	omitted, err := safefs.Copy(source, to, ".", w.user)
	for _, o := range omitted {
		r.Warn("from: " + o.Path + " was not copied: it is a FIFO, a socket or a device")
	}
	if w.quota != 0 && errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%s does not fit in the workspace\nhint: raise --disk", w.shape.From)
	} else if err != nil {
		return fmt.Errorf("copy %s: %w", w.shape.From, err)
	}
	return git.RemoveCredentials(to, w.user, ofGit, r.Warn)
}

// Release implements [store.Resource].
func (*Workspace) Release(r *store.Run, _ store.Outcome) error {
	files.Unmount(mountPoint(r))
	return nil
}
