package layout

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host/toolchain"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// showTools shows the directories that the policy names.
func (s *Sandbox) showTools() error {
	for _, dir := range s.Policy.Tools {
		if err := s.showTool(dir); err != nil {
			return fmt.Errorf("tool %s: %w\nhint: name the directory that the toolchain is installed in", dir, err)
		}
	}
	return nil
}

// checkTool refuses a directory that would show far more than a toolchain. real is where its name leads.
func (s *Sandbox) checkTool(name, real string) error {
	if files.Within(s.realHome, real) {
		return errors.New("it is or holds your home directory")
	}
	return checkDestination(name)
}

func (s *Sandbox) showTool(dir string) error {
	real := files.Real(dir)
	if err := s.checkTool(dir, real); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	// Programs know their installation by either name.
	for _, name := range slices.Compact([]string{dir, real}) {
		if err := s.bindUnlessShown(real, name); err != nil {
			return err
		}
		s.tools = append(s.tools, name)
	}
	s.installations = append(s.installations, real)
	return nil
}

func (s *Sandbox) bindUnlessShown(source, name string) error {
	if s.shows(name) {
		return nil
	}
	return s.bindPublic(source, name)
}

// shows reports whether a host path is there inside, under the same name.
func (s *Sandbox) shows(path string) bool {
	within := func(dir string) bool { return files.Within(path, dir) }
	return isSystem(path) && s.Policy.Image == "" || s.imageDir == "" && within(s.Layout.Dir) ||
		files.WithinAny(path, s.tools) || files.WithinAny(path, s.programs) ||
		slices.ContainsFunc(s.Policy.Mounts, func(m spec.Mount) bool {
			return m.Source == m.Destination && within(m.Source)
		}) ||
		slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool {
			return b.Source == b.Destination && within(b.Source)
		})
}

// isTaken reports whether a mount or a link would cover a new file at path, or pass through it.
func (s *Sandbox) isTaken(path string) bool { return isScratch(path) || s.isTakenOnceMounted(path) }

func isScratch(path string) bool {
	return strings.HasPrefix(path, "/tmp/") || strings.HasPrefix(path, "/var/tmp/")
}

// isTakenOnceMounted is isTaken for what is made when the scratch space is there.
func (s *Sandbox) isTakenOnceMounted(path string) bool {
	overlaps := func(other string) bool { return files.Within(path, other) || files.Within(other, path) }
	own := []string{spec.SandboxHome, s.Layout.Dir, "/dev", "/proc", "/sys", "/run/aisb"}
	if !isScratch(path) {
		own = append(own, "/tmp", "/var/tmp")
	}
	return slices.ContainsFunc(slices.AppendSeq(own, maps.Keys(s.links)), overlaps) ||
		slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool { return overlaps(b.Destination) })
}

// showPrograms shows what runs from the caller's PATH, and the command. It comes after all that is writable.
func (s *Sandbox) showPrograms() error {
	if !s.hasHostPrograms() {
		return nil
	}
	s.search = toolchain.NewSearch(s.forToolchains())
	s.search.AddPath(toolchain.Path())
	if command := s.commandPath(); command != "" {
		s.search.AddProgram(command)
		s.Layout.Args[0] = command
	}
	s.search.CheckCommand(s.Layout.Args[0])
	view := s.search.View()
	if err := s.addView(view); err != nil {
		return err
	}
	// A shell that came by a link puts that name in a command's arguments, as $PWD.
	name := os.Getenv("PWD")
	if s.Shape.Project && filepath.IsAbs(name) && !s.shows(name) && files.Real(name) == s.workingDir() &&
		!s.isTaken(name) {
		s.links[filepath.Clean(name)] = s.workingDir()
	}
	locations, leftOut := toolchain.Variables(s.Policy.Env, s.nameInside)
	targets, withheld := toolchain.BuildVariables(s.Host.Home, s.Policy.Env, s.presetVariables())
	s.toolEnv = slices.Concat(view.Env, locations, targets)
	s.Warnings = slices.Concat(s.Warnings, view.LeftOut, leftOut, withheld, toolchain.CommitVariables(s.Policy.Env),
		s.search.Missing(s.commandWords()))
	if s.DryRun {
		s.Warnings = append(s.Warnings, s.search.Missing(s.search.Programs())...)
	}
	return nil
}

// addView adds the files that a search has found.
func (s *Sandbox) addView(view toolchain.View) error {
	for _, path := range view.Paths {
		switch err := s.bindUnlessShown(path, path); {
		case err == nil:
			s.programs = append(s.programs, path)
		case !errors.Is(err, fs.ErrNotExist): // an editor's, just removed
			return fmt.Errorf("show %s: %w\nhint: take it off PATH, or go without: --no-tools", path, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(view.Aliases)) {
		destination := name
		if !filepath.IsAbs(name) {
			destination = filepath.Join(spec.SandboxHome, name)
		}
		if err := s.bindPublic(view.Aliases[name], destination); err != nil {
			return err
		}
	}
	maps.Copy(s.links, view.Links)
	maps.Copy(s.files, view.Files)
	s.installations = append(s.installations, view.Installations...)
	for _, site := range view.UserSites {
		// Python then finds the caller's modules after the sandbox's own, and neither in a virtual environment.
		s.seeds.dirs = append(s.seeds.dirs, site)
		// A bare path would leave the .pth files in it unread, and editable installs are made of those.
		line := fmt.Sprintf("import site; site.addsitedir(%+q)\n", filepath.Join(s.Host.Home, site))
		s.seeds.files = append(s.seeds.files, homeFile{site + "/aisb-host.pth", line})
	}
	return nil
}

// commandWords returns what may be the programs that the command runs, as in sh -c 'lint && test'.
func (s *Sandbox) commandWords() []string {
	words := strings.FieldsFunc(strings.Join(s.Layout.Args[1:], " "), func(r rune) bool {
		return strings.ContainsRune(" \t\n;&|()`'\"", r)
	})
	words = slices.DeleteFunc(words, filepath.IsAbs)
	slices.Sort(words)
	return append(slices.Compact(words), s.Layout.Args[0])
}

// Missing returns the warnings that a project needs only once: for git's settings, and with needs for each
// directory that a program on PATH needs and the sandbox lacks. That search takes too long for a start.
func (s *Sandbox) Missing(needs bool) (warnings []string) {
	if s.git != nil {
		warnings = s.git.LeftOut()
	}
	if needs && s.search != nil {
		warnings = append(warnings, s.search.Missing(s.search.Programs())...)
	}
	return warnings
}

// presetVariables returns the names of those that the presets set.
func (s *Sandbox) presetVariables() (names []string) {
	for _, preset := range s.Policy.AllowedPresets() {
		for _, entry := range preset.Env {
			name, _, _ := strings.Cut(entry, "=")
			names = append(names, name)
		}
	}
	return names
}

// hasHostPrograms is false in an image, since they need the host's libraries.
func (s *Sandbox) hasHostPrograms() bool { return !s.Policy.NoTools && s.Policy.Image == "" }

// commandPath returns the command if it is given as a path outside the workspace.
func (s *Sandbox) commandPath() string {
	command := s.Layout.Args[0]
	switch {
	case !strings.Contains(command, "/") || command == pid1.Path:
		return ""
	case filepath.IsAbs(command):
		return command
	case s.Shape.Project && !filepath.IsLocal(command):
		return filepath.Join(s.workingDir(), command)
	}
	return ""
}

func (s *Sandbox) forToolchains() toolchain.Sandbox {
	dir, _ := unix.Getwd() // it has no links; a temporary workspace needs none
	dir = cmp.Or(dir, "/")
	isProject := !files.Within(s.realHome, dir)
	private := slices.Concat(s.private, s.secretDirs)
	canWrite := func(path string) bool {
		return slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool {
			return b.Writable && files.Within(path, b.Source)
		})
	}
	return toolchain.Sandbox{
		Home: s.Host.Home, Dir: dir, System: s.system, Has: s.shows, CanWrite: canWrite, ProjectOf: git.ProjectFinder(),
		InProject: func(path string) bool {
			return isProject && files.Within(path, dir) || files.WithinAny(path, s.trees)
		},
		HasInHome: func(path string) bool {
			return slices.ContainsFunc(s.Layout.Binds, func(b spec.Bind) bool {
				return b.Destination != spec.SandboxHome && files.Within(spec.SandboxHome+path, b.Destination)
			})
		},
		CanCreate: func(path string) bool { return !s.isTaken(path) },
		CanLink:   func(path string) bool { return !s.isTakenOnceMounted(path) },
		CanMount: func(path string) error {
			if files.WithinAny(path, private) {
				return errors.New("it lies in this runtime's own data")
			}
			for _, m := range s.Policy.Mounts {
				if m.Source != m.Destination && files.Within(path, m.Destination) {
					return fmt.Errorf("the mount at %s takes its place", m.Destination)
				}
			}
			return s.checkTool(path, path)
		},
	}
}

// credentials returns the credential files of the toolchains, and of /usr/local.
func (s *Sandbox) credentials() (found []string) {
	for _, top := range realPaths(append([]string{"/usr", "/usr/local"}, s.installations...)) {
		found = append(found, toolchain.Credentials(top)...)
	}
	return found
}

// replaceMavenSettings gives Maven a document where its settings are hidden, as it refuses an empty file.
func (s *Sandbox) replaceMavenSettings() error {
	const stub = "/run/aisb/maven-settings.xml"
	s.Layout.Hidden = slices.DeleteFunc(s.Layout.Hidden, func(path string) bool {
		if !strings.HasSuffix(path, "/conf/settings.xml") {
			return false
		}
		s.files[stub] = "<settings/>\n"
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: s.Layout.Root + stub, Destination: path})
		return true
	})
	return nil
}
