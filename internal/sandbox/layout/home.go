package layout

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

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// showAgents mounts the user's skills.
func (s *Sandbox) showAgents() error {
	if !s.Policy.NoAgents {
		dir := s.Policy.AgentsSource(s.Host)
		_, err := os.Stat(dir + "/.")
		if err == nil {
			return s.bind(dir, spec.SandboxAgents, false)
		}
		if s.Policy.AgentsDir != "" || !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("cannot show %s as ~/.agents: %w\n"+
				"hint: name a directory with --agents-dir, or go without: --no-agents", dir, errors.Unwrap(err))
		}
	}
	// Removing a mount point unmounts it in every other sandbox of the same
	// home. So each has a mount there, be it an empty one, and none can.
	if !s.Policy.EphemeralHome {
		s.Layout.Hidden = append(s.Layout.Hidden, spec.SandboxAgents)
	}
	return nil
}

// showAgentFiles mounts the plugins and packages that the user's agent has installed.
func (s *Sandbox) showAgentFiles() error {
	for _, dir := range s.Agent.Shown {
		if s.shows(dir) {
			continue
		}
		s.Agent.Mounted = append(s.Agent.Mounted, dir)
		if err := s.bind(dir, dir, false); err != nil {
			return fmt.Errorf("show %s: %w\nhint: repair it, or go without: --no-bridge", dir, err)
		}
	}
	return nil
}

// showHome mounts the home, the one part of our data that a sandbox sees.
func (s *Sandbox) showHome() error {
	if s.Policy.EphemeralHome {
		return nil
	}
	project := s.Layout.Dir
	if s.Shape.Project {
		project = home.ProjectOf(project)
	}
	s.Home = s.Policy.Home(home.NameFor(project))
	b := spec.Bind{Source: files.Real(home.Dir(s.Home)), Destination: spec.SandboxHome, Writable: true}
	// A new home is made for the sandbox's user, and needs no mapping.
	if info, err := os.Stat(b.Source); err == nil && host.Privileged() {
		if stat := info.Sys().(*syscall.Stat_t); stat.Uid != s.Layout.User.UID {
			b.Owner = &spec.User{UID: stat.Uid, GID: stat.Gid}
		}
	}
	if b.Owner == nil && s.Layout.HostUser() != s.Layout.User {
		b.Owner = &s.Layout.User
	}
	s.home = home.Plan(s.Home, project, *cmp.Or(b.Owner, &s.Layout.User), homeMountPoints(s.Layout.Binds))
	s.Layout.Binds = append(s.Layout.Binds, b)
	return nil
}

// homeMountPoints returns the outermost mount points in the home. The others lie in those mounts.
func homeMountPoints(binds []spec.Bind) (points []home.MountPoint) {
	isDir := map[string]bool{spec.SandboxAgents: true}
	for _, b := range binds {
		if strings.HasPrefix(b.Destination, spec.SandboxHome+"/") {
			isDir[b.Destination] = files.Exists(b.Source + "/.")
		}
	}
	paths := slices.Sorted(maps.Keys(isDir))
	for i, path := range paths {
		if !files.WithinAny(path, paths[:i]) {
			relative := strings.TrimPrefix(path, spec.SandboxHome+"/")
			points = append(points, home.MountPoint{Path: relative, IsDir: isDir[path]})
		}
	}
	return points
}
