package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/scratch"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// showTemp lays out a fresh workspace: a directory, or under a quota a file
// system of its own.
func (w *Workspace) showTemp() error {
	switch {
	case !w.Policy.Temp:
	case w.Policy.DiskInMemory(w.Host):
		w.Layout.InMemory = w.Policy.Limits.Disk
	case w.Policy.Limits.Disk != 0:
		w.Staging = append(w.Staging, scratch.Disk(w.Scratch))
		w.temp = filepath.Join(scratch.Disk(w.Scratch), "workspace")
	default:
		w.temp = filepath.Join(w.Scratch, "workspace")
		w.OnHost = w.temp
	}
	if w.temp != "" {
		w.Layout.Binds = append(w.Layout.Binds, spec.Bind{Source: w.temp, Destination: spec.TempWorkspace, Writable: true})
	}
	return nil
}

func (w *Workspace) checkFrom() error {
	if w.Policy.From == "" {
		return nil
	}
	from := files.Real(w.Policy.From)
	if _, err := os.Stat(from + "/."); err != nil {
		return fmt.Errorf("from %s: %w\nhint: name a directory", w.Policy.From, errors.Unwrap(err))
	}
	for _, dir := range slices.Concat(w.private(), realPaths(host.SecretDirs())) {
		if files.Within(from, dir) || files.Within(dir, from) && files.Exists(dir) {
			return fmt.Errorf("from %s is refused: it overlaps this runtime's own data in %s\nhint: name the task's own directory", from, dir)
		}
	}
	return nil
}

func (w *Workspace) makeTemp() error {
	if w.temp == "" {
		return nil
	}
	if size := w.Policy.Limits.Disk; size != 0 {
		image := filepath.Join(w.Scratch, "disk.img")
		if err := disk.Make(image, size, false); err != nil {
			return err
		}
		top, err := disk.Open(image)
		if err != nil {
			return err
		}
		defer top.Close()
		if err := disk.Show(top, scratch.Disk(w.Scratch)); err != nil {
			return err
		}
	}
	return errors.Join(os.Mkdir(w.temp, 0o755), w.hand(w.temp))
}

// fill copies from into the workspace, which may exist only inside the sandbox.
func (w *Workspace) fill(pid int) error {
	if w.Policy.From == "" {
		return nil
	}
	from, err := os.OpenRoot(w.Policy.From)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.OpenRoot(pid1.Workspace(pid))
	if err != nil {
		return err
	}
	defer to.Close()
	skipped := w.Unrecorded()
	omitted, err := safefs.Copy(safefs.Source{Root: from, Path: ".", Skip: func(path string) bool { return spec.Masked(skipped, path) }}, to, ".", w.Layout.User)
	for _, o := range omitted {
		logrus.Warnf("from: %s was not copied: it is a FIFO, a socket or a device", o.Path)
	}
	if err != nil && w.Policy.Limits.Disk != 0 && errors.Is(err, unix.ENOSPC) {
		return fmt.Errorf("%s does not fit in the workspace\nhint: raise --disk", w.Policy.From)
	} else if err != nil {
		return fmt.Errorf("copy %s: %w", w.Policy.From, err)
	}
	return nil
}

// Unrecorded returns patterns for what is not part of the workspace, though it
// lies there: what is masked or hidden, and other mounts.
func (w *Workspace) Unrecorded() []string {
	paths := slices.Clone(w.Layout.Hidden)
	for _, m := range w.Policy.Mounts {
		paths = append(paths, m.Destination)
	}
	for _, mask := range w.Policy.Masks {
		paths = append(paths, w.Guard.Matches(mask)...)
	}
	patterns := slices.Clone(w.Policy.Masks)
	for _, path := range paths {
		if relative, _ := filepath.Rel(w.Layout.Dir, path); filepath.IsLocal(relative) {
			patterns = append(patterns, relative)
		}
	}
	return patterns
}
