package layout

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// trusted returns the paths that a later run, or the user's own agent, relies
// on, as they are named. A sandbox that could write them would be choosing its next policy.
func (s *Sandbox) trusted() []string {
	paths := []string{s.self}
	for _, home := range s.homes() {
		for _, dir := range []string{".agents", ".pi/agent", ".config/aisb"} {
			paths = append(paths, filepath.Join(home, dir))
		}
	}
	paths = append(paths, agent.Trusted(s.Policy, s.Host.Home)...)
	for _, config := range host.ConfigFiles() {
		paths = append(paths, filepath.Dir(config), config)
	}
	for _, named := range []string{s.PolicyFile, s.Policy.AgentsDir, s.Policy.PiDir} {
		if named != "" {
			paths = append(paths, named)
		}
	}
	for _, named := range slices.Concat(s.Policy.CA, []string{image.Path(s.Policy.Image)}) {
		if files.Exists(named) { // or else the start fails, with a better reason
			paths = append(paths, named)
		}
	}
	piDir := cmp.Or(s.Policy.PiDir, filepath.Join(s.Host.Home, ".pi/agent"))
	return slices.Concat(paths, seed.Links(piDir), s.Policy.Tools)
}

func realPaths(paths []string) []string {
	paths = sortedSet(paths)
	for i, path := range paths {
		paths[i] = files.Real(path)
	}
	return sortedSet(paths)
}

func sortedSet(paths []string) []string { return slices.Compact(slices.Sorted(slices.Values(paths))) }

// route is a path, with what [files.Follow] says of it.
type route struct {
	path, target string
	turns        []string
}

func follow(path string) route {
	target, turns := files.Follow(path)
	return route{path, target, turns}
}

// protect makes trusted paths read-only and hides private ones, by every mount
// that shows them.
func (s *Sandbox) protect() error {
	var named []route
	trusted, private := slices.Clone(s.programs), s.private
	for _, path := range sortedSet(s.trusted()) {
		r := follow(path)
		named, trusted = append(named, r), append(trusted, r.target)
	}
	trusted = sortedSet(trusted)
	s.trustedPaths = trusted
	for _, m := range s.Policy.Mounts {
		named = append(named, follow(m.Source))
	}
	if s.Policy.Record != "" {
		named = append(named, follow(s.Policy.Record))
	}
	hidden := slices.Concat(private, s.credentials(), s.secretDirs)
	for _, b := range slices.Clone(s.Layout.Binds) {
		if i := slices.IndexFunc(private, func(dir string) bool { return files.Within(b.Source, dir) }); i >= 0 {
			return fmt.Errorf("mounting %s is refused: %s is this runtime's own data", b.Source, private[i])
		}
		if b.Writable {
			if err := checkLinks(b, named...); err != nil {
				return err
			}
			if err := s.freezeAgentDirs(b); err != nil {
				return err
			}
			for _, path := range slices.Concat(trusted, private) {
				if err := s.freeze(b, path); err != nil {
					return err
				}
			}
		}
		for _, path := range hidden {
			if files.Within(path, b.Source) {
				path = s.firstClosed(b, path)
				s.hide(path, inside(b, path))
			}
		}
	}
	return nil
}

// freezeAgentDirs makes an agent's directory read-only as a whole where it lies below b, as in a project of dotfiles.
// Its files one by one would have to exist.
func (s *Sandbox) freezeAgentDirs(b spec.Bind) error {
	for _, dir := range realPaths(agent.Dirs(s.Policy, s.Host.Home)) {
		if files.Within(b.Source, dir) {
			continue
		}
		if err := s.freeze(b, dir); err != nil {
			return err
		}
	}
	return nil
}

// firstClosed returns the topmost directory on the way from b to path that root's sandbox cannot
// enter, or else path. The mounts are made as that sandbox's user, so none can be made below it.
func (s *Sandbox) firstClosed(b spec.Bind, path string) string {
	closed := path
	for dir := filepath.Dir(path); s.Host.Privileged && len(dir) > len(b.Source); dir = filepath.Dir(dir) {
		var st unix.Stat_t
		if unix.Stat(dir, &st) != nil || st.Mode&unix.S_IXOTH != 0 {
			continue
		}
		if b.Owner == nil || st.Uid != b.Owner.UID && (st.Gid != b.Owner.GID || st.Mode&unix.S_IXGRP == 0) {
			closed = dir
		}
	}
	return closed
}

// hide covers a host path where the sandbox has it. A single file needs the guard, since the host may replace it.
func (s *Sandbox) hide(path, at string) {
	s.Layout.Hidden = append(s.Layout.Hidden, at)
	if files.IsRegular(path) {
		s.guard.Hidden = append(s.guard.Hidden, guard.Hidden{Path: path, Inside: at})
	}
}

// inside returns where b shows a host path that lies within it.
func inside(b spec.Bind, path string) string {
	relative, _ := filepath.Rel(b.Source, path) // both are absolute
	return filepath.Join(b.Destination, relative)
}

// checkLinks refuses a path of the caller's that is reached by a link in the
// writable b: no mount can stop a sandbox from pointing the link elsewhere.
func checkLinks(b spec.Bind, routes ...route) error {
	for _, r := range routes {
		for _, turn := range r.turns {
			if files.Within(filepath.Dir(turn), b.Source) {
				return fmt.Errorf("%s is refused: it leads by way of a link at %s, "+
					"which a sandbox could have planted or could redirect\n"+
					"hint: if you mean %s, name it; or move the link out of %s", r.path, turn, r.target, b.Source)
			}
		}
	}
	return nil
}

// freeze makes path read-only where the writable b shows it.
func (s *Sandbox) freeze(b spec.Bind, path string) error {
	switch {
	case files.Within(b.Source, path):
		return fmt.Errorf("%s cannot be writable: it is in %s, which no sandbox may change\n"+
			"hint: work on a copy elsewhere", b.Source, path)
	case !files.Within(path, b.Source), s.isFrozen(b, path):
		return nil
	case !files.Exists(path):
		create := "mkdir -p"
		if slices.Contains([]string{".md", ".json", ".jsonc", ".toml"}, filepath.Ext(path)) {
			create = "touch"
		}
		return fmt.Errorf("%s cannot be writable: the sandbox could create %s, which later runs trust\n"+
			"hint: mount less, or make it first so that it can be read-only: %s %[2]s", b.Source, path, create)
	}
	s.pinAbove(b, path)
	s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: path, Destination: inside(b, path), Owner: b.Owner})
	return nil
}

// keepReadOnly has the guard mount again on a read-only file in a writable mount, as the kernel
// detaches a mount from what the host replaces.
func (s *Sandbox) keepReadOnly() error {
	for _, b := range s.Layout.Binds {
		if b.Writable {
			continue
		}
		parent, point := s.mountPoint(b)
		if parent.Writable && parent.Layer == "" && files.IsRegular(point) {
			s.guard.Keep(point, guard.View{Source: parent.Source, Destination: parent.Destination})
		}
	}
	return nil
}

// isFrozen reports whether a parent of path is read-only already. Parents sort first.
func (s *Sandbox) isFrozen(b spec.Bind, path string) bool {
	return slices.ContainsFunc(s.Layout.Binds, func(o spec.Bind) bool {
		return !o.Writable && files.Within(path, o.Source) && files.Within(o.Source, b.Source) &&
			o.Destination == inside(b, o.Source)
	})
}

// checkMountPoints refuses a mount whose place within another does not exist:
// making it would leave a file in the host's directory.
func (s *Sandbox) checkMountPoints() error {
	for _, b := range s.Layout.Binds {
		parent, point := s.mountPoint(b)
		if parent.Source == "" {
			continue
		}
		if !files.Exists(point) || parent.Writable && files.Real(point) != point {
			return fmt.Errorf("cannot mount at %s: the host's %s does not exist, or is behind a link\n"+
				"hint: make it first, or mount somewhere else", b.Destination, point)
		}
		if files.Exists(b.Source) && files.Exists(b.Source+"/.") != files.Exists(point+"/.") {
			return fmt.Errorf("cannot mount %s on the host's %s, since only one of them is a directory\n"+
				"hint: mount somewhere else", b.Source, point)
		}
	}
	return nil
}

// mountPoint returns the mount that b lies in, if any, and the host's path that b covers there.
func (s *Sandbox) mountPoint(b spec.Bind) (parent spec.Bind, point string) {
	for _, o := range s.Layout.Binds {
		if o.Destination != b.Destination && files.Within(b.Destination, o.Destination) &&
			len(o.Destination) >= len(parent.Destination) {
			parent = o
		}
	}
	return parent, inside(spec.Bind{Source: parent.Destination, Destination: parent.Source}, b.Destination)
}
