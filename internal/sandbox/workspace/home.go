package workspace

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// showAgents mounts the user's skills.
func (w *Workspace) showAgents() error {
	if !w.Policy.NoAgents {
		dir := w.Policy.AgentsSource(w.Host)
		_, err := os.Stat(dir + "/.")
		if err == nil {
			return w.bind(dir, spec.SandboxAgents, false)
		}
		if w.Policy.AgentsDir != "" || !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot show %s as ~/.agents: %w\nhint: name a directory with --agents-dir, or go without: --no-agents", dir, errors.Unwrap(err))
		}
	}
	// Removing a mount point unmounts it in every other sandbox of the same
	// home. So each has a mount there, be it an empty one, and none can.
	if w.Policy.Home() != "" {
		w.Layout.Hidden = append(w.Layout.Hidden, spec.SandboxAgents)
	}
	return nil
}

// showHome mounts the named home, the one part of our data that a sandbox sees.
func (w *Workspace) showHome() error {
	name := w.Policy.Home()
	if name == "" {
		return nil
	}
	b := spec.Bind{Source: files.Real(home.Dir(name)), Destination: spec.SandboxHome, Writable: true}
	// A new home is made for the sandbox's user, and needs no mapping.
	if info, err := os.Stat(b.Source); err == nil && host.Privileged() {
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != w.Layout.User.UID {
			b.Owner = &spec.User{UID: stat.Uid, GID: stat.Gid}
		}
	}
	w.homeOwner = *cmp.Or(b.Owner, &w.Layout.User)
	w.Layout.Binds = append(w.Layout.Binds, b)
	return nil
}

// enterHome makes the named home if need be, and the mount points in it.
func (w *Workspace) enterHome() (err error) {
	name := w.Policy.Home()
	if name == "" {
		return nil
	}
	if w.visit, err = home.Enter(name, w.Layout.Dir, w.homeOwner); err != nil {
		return err
	}
	isDir := map[string]bool{spec.SandboxAgents: true}
	for _, b := range w.Layout.Binds {
		if strings.HasPrefix(b.Destination, spec.SandboxHome+"/") {
			isDir[b.Destination] = files.Exists(b.Source + "/.")
		}
	}
	points := slices.Sorted(maps.Keys(isDir))
	for i, point := range points {
		if slices.ContainsFunc(points[:i], func(outer string) bool { return files.Within(point, outer) }) {
			continue
		}
		warning, err := w.visit.Reserve(strings.TrimPrefix(point, spec.SandboxHome+"/"), isDir[point])
		if err != nil {
			return err
		}
		if warning != "" {
			logrus.Warn(warning)
		}
	}
	return nil
}

func (w *Workspace) beginHome(pid int) error {
	w.seedIdentity(pid)
	if w.visit == nil {
		return nil
	}
	warnings, err := w.visit.Begin()
	for _, warning := range warnings {
		logrus.Warn(warning)
	}
	return err
}

func (w *Workspace) leaveHome() {
	if w.visit == nil {
		return
	}
	if err := w.visit.Leave(); err != nil {
		logrus.Warnf("record the changes to the home: %v", err)
	}
}
