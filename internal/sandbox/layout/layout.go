// Package layout decides what a sandbox sees of the host: its workspace, the
// system, toolchains, and nothing else. It reads the host, and changes nothing.
package layout

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/toolchain"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/etc"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace/direct"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace/overlay"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace/temp"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Workspaces are the kinds of workspace. A sandbox gets the first that suits its policy.
var Workspaces = store.Kinds{
	store.KindOf[temp.Workspace](),
	store.KindOf[overlay.Workspace](),
	store.KindOf[direct.Workspace](),
}

// Kinds are all the kinds of resource that a layout can have.
var Kinds = append(store.Kinds{
	store.KindOf[rootfs.Layer](),
	store.KindOf[rootfs.Root](),
	store.KindOf[mountCheck](),
	store.KindOf[project.Resource](),
	store.KindOf[checkpoint.Resource](),
	store.KindOf[etc.Cache](),
	store.KindOf[git.Seeder](),
	store.KindOf[homeSeeder](),
	store.KindOf[home.Session](),
	store.KindOf[git.Resource](),
	store.KindOf[guard.Resource](),
}, Workspaces...)

// sandboxID is the host's uid and gid of a sandbox that root starts. As host
// uid 0 it would own /proc/sys and the device nodes.
const sandboxID = spec.PrivateIDs

// Request describes a sandbox to lay out.
type Request struct {
	Run    *store.Run
	Policy spec.Policy
	Host   spec.Host
	// Named says that the caller chose the run's name.
	Named bool
	// DryRun says that the plan will only be looked at.
	DryRun bool
	// Command is what to run; empty is a shell.
	Command []string
	// Image is the policy's, as far as it has been fetched.
	Image image.Image
	// PolicyFile is the file that the caller named, if any.
	PolicyFile string
	// OwnersHome is the home of the person who owns the working directory, if one does.
	OwnersHome string
	// Agent is what the configuration of its agent asks for.
	Agent agent.Files
}

// Sandbox is a planned sandbox.
type Sandbox struct {
	Layout spec.Layout
	// Resources are what it needs, in order.
	Resources []store.Resource
	// Layer, which comes before them, is set with an image.
	Layer    *rootfs.Layer
	Warnings []string
	// Shape is that of its workspace, and Foreign is as in [workspace.Layout].
	Shape   workspace.Shape
	Foreign []string
	// Home is the name of its home, unless that is ephemeral.
	Home string

	Request
	workspace workspace.Workspace
	guard     guard.Job
	home      *home.Session
	etc       *etc.Cache
	// self is our binary, shell the sandbox's, and realHome the caller's home without links.
	self, shell, realHome string
	// private are our own directories, which no sandbox may even read. Like secretDirs, they have no links.
	private, secretDirs []string
	// account is the command's user, and imageDir its directory in an image that runs as built.
	account  account
	imageDir string
	// tools are the names under which the policy's toolchains are shown.
	// programs are the files and directories that the search of PATH has added, without links.
	tools, programs []string
	system          toolchain.System
	search          *toolchain.Search
	// installations are where their credential files may lie, and toolEnv describes them.
	installations, toolEnv []string
	// links are made in the generated root, or in the scratch space: path to target.
	links map[string]string
	// files are written in it, by path.
	files map[string]string
	// seeds are made in the home.
	seeds homeSeeder
	// copies are the host's files that are copied into it.
	copies []string
	// started is from before the project was read.
	started time.Time
	// git is nil without a project, and gitResource where that is not written in place.
	git         *git.Project
	gitResource *git.Resource
	gitSettings git.Settings
	// pins are the directories that must not be renamed, and pinsDir has the mounts that hold them.
	pins    []pin
	pinsDir string
	// trees are the project, and its git directory if that lies outside.
	trees []string
	// trustedPaths are those that protect has made read-only, without links.
	trustedPaths []string
	// protected is as in [workspace.Layout].
	protected []string
}

// User returns whom a sandbox runs as on the host.
func User(h spec.Host) spec.User {
	if h.Privileged {
		return spec.User{UID: sandboxID, GID: sandboxID}
	}
	return h.User
}

func newSandbox(r Request) *Sandbox {
	s := &Sandbox{Request: r, links: map[string]string{}, files: map[string]string{}}
	s.shell = chooseShell(r.Policy)
	s.Layout = spec.Layout{Root: rootfs.Path(r.Run), User: User(r.Host), Args: slices.Clone(r.Command)}
	if len(s.Layout.Args) == 0 {
		s.Layout.Args = slices.Clone(s.Image.Command)
	}
	if len(s.Layout.Args) == 0 {
		s.Layout.Args = []string{s.shell}
	}
	s.account = account{name: userName, home: spec.SandboxHome}
	if !r.Policy.KeepRoot && !r.Policy.Fakeroot {
		s.Layout.RunAs = specs.User{UID: spec.SandboxUID, GID: spec.SandboxUID}
	}
	return s
}

// Plan lays out a sandbox for the project in the working directory.
func Plan(r Request) (_ *Sandbox, err error) {
	s := newSandbox(r)
	s.started = time.Now()
	if s.hasHostPrograms() {
		s.system = toolchain.ReadSystem()
	}
	s.realHome = files.Real(s.Host.Home)
	s.private = realPaths(append(host.DataDirs(), s.Run.Root, host.RunDir()))
	s.secretDirs = realPaths(host.SecretDirs())
	if s.self, err = os.Executable(); err != nil {
		return nil, err
	}
	for _, step := range []func() error{
		s.readImage,
		s.chooseWorkspace, s.checkProject, s.findGit, s.showSystem, s.showTools, s.showProject, s.showMounts,
		s.showGitFiles, s.showAgents, s.showAgentFiles, s.showDevices, s.showPrograms, s.protect,
		s.replaceMavenSettings, s.guardProject, s.hideSockets, s.checkMountPoints, s.keepReadOnly,
		s.completeWorkspace, s.coverGit, s.showHome,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	s.mountPins()
	s.setEnvironment()
	s.listResources()
	return s, nil
}

// PlanEmpty lays out a sandbox that has its command and its variables, but no files.
// That is enough to know its network, from any directory.
func PlanEmpty(r Request) *Sandbox {
	s := newSandbox(r)
	s.Layout.Dir = "/" // so that it seems to show every file
	s.setEnvironment()
	return s
}

// canBeUndone reports whether the run writes the project itself, after a checkpoint.
func (s *Sandbox) canBeUndone() bool {
	return s.Shape.Project && s.Shape.Layer == nil && !s.Policy.NoUndo
}

func (s *Sandbox) listResources() {
	s.Resources = []store.Resource{s.root(), s.mountCheck(), s.workspace}
	if s.etc != nil {
		s.Resources = append(s.Resources, s.etc)
	}
	if s.Shape.Project {
		s.Resources = append(s.Resources, s.projectResources()...)
	}
	if !s.runsAsBuilt() {
		s.Resources = append(s.Resources, s.gitSettings.Seeder)
	}
	if s.home != nil {
		s.Resources = append(s.Resources, s.home)
	}
	s.seeds.links = maps.Clone(s.links)
	maps.DeleteFunc(s.seeds.links, func(name, _ string) bool { return !isScratch(name) })
	if len(s.seeds.dirs)+len(s.seeds.links) > 0 {
		s.seeds.place = s.homePlace()
		s.Resources = append(s.Resources, &s.seeds)
	}
	if s.gitResource != nil {
		s.Resources = append(s.Resources, s.gitResource)
	}
	if s.guard.MayHide() || len(s.guard.Fixed) > 0 {
		s.Resources = append(s.Resources, &guard.Resource{Job: s.guard})
	}
}

// chooseShell returns the caller's shell if the sandbox will have it.
func chooseShell(p spec.Policy) string {
	if p.Image != "" {
		return "/bin/sh"
	}
	for _, path := range []string{os.Getenv("SHELL"), "/bin/bash"} {
		if filepath.IsAbs(path) && files.Exists(path) && isSystem(files.Real(path)) {
			return path
		}
	}
	return "/bin/sh"
}

// homes returns the caller's home, whatever HOME says. Under sudo, that of the
// person who owns the project counts too.
func (s *Sandbox) homes() []string {
	homes := []string{s.Host.Home, host.HomeOf(os.Geteuid())}
	if s.OwnersHome != "" {
		homes = append(homes, s.OwnersHome)
	}
	return slices.Compact(homes)
}

// checkDestination refuses a path inside that would cover the sandbox's own.
func checkDestination(path string) error {
	for _, own := range []string{"/usr", "/etc/resolv.conf", "/dev", spec.SandboxHome, pid1.Path, pid1.ImagePath} {
		if files.Within(own, path) {
			return fmt.Errorf("it would cover the sandbox's %s", own)
		}
	}
	for _, own := range []string{"/proc", "/sys", filepath.Dir(pid1.Path), spec.SandboxAgents} {
		if files.Within(path, own) {
			return fmt.Errorf("it lies in the sandbox's %s", own)
		}
	}
	return nil
}

func (s *Sandbox) showMounts() error {
	for _, m := range s.Policy.Mounts {
		if files.Within(m.Destination, spec.SandboxAgents) {
			return fmt.Errorf("mounting at %s is refused: %s is read-only and whole\n"+
				"hint: show another directory there with --agents-dir", m.Destination, spec.SandboxAgents)
		}
		err := checkDestination(m.Destination)
		if (!s.Shape.Project || s.Shape.Layer != nil) && m.Destination == s.Layout.Dir {
			err = errors.New("it would take the place of the workspace")
		}
		if err != nil {
			return fmt.Errorf("mount %s at %s: %w\nhint: choose another place with --mount SRC:DST",
				m.Source, m.Destination, err)
		}
		if err := s.bind(m.Source, m.Destination, m.Writable); err != nil {
			return fmt.Errorf("mount %s at %s: %w\nhint: write --mount SRC[:DST][:rw], with a source that exists",
				m.Source, m.Destination, err)
		}
	}
	return nil
}

// bind shows a path of the caller's. Root's sandbox runs as another user, so
// there the mount presents the path's owner as that user.
func (s *Sandbox) bind(source, destination string, writable bool) error {
	b := spec.Bind{Source: files.Real(source), Destination: destination, Writable: writable}
	info, err := os.Stat(b.Source)
	if err != nil {
		return err
	}
	return s.addBind(b, info)
}

// addBind is the rest of bind, for a source that has been resolved and examined.
func (s *Sandbox) addBind(b spec.Bind, info os.FileInfo) error {
	if info.Mode()&os.ModeDevice != 0 {
		return errors.New("it is a device, which no mount can open\nhint: pass it with --device")
	}
	// /bin and the like are links inside.
	for link, target := range s.links {
		if files.Within(b.Destination, link) {
			b.Destination = target + strings.TrimPrefix(b.Destination, link)
			break
		}
	}
	if host.Privileged() && (b.Writable || mapsOwners(b.Source)) {
		stat := info.Sys().(*syscall.Stat_t)
		b.Owner = &spec.User{UID: stat.Uid, GID: stat.Gid}
	}
	s.Layout.Binds = append(s.Layout.Binds, b)
	return nil
}

// bindPublic is a read-only bind that maps no owner if anyone may read the source. That must have no link
// in it: to resolve it again would follow one that was put there since it was judged.
func (s *Sandbox) bindPublic(source, destination string) error {
	b := spec.Bind{Source: source, Destination: destination}
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.Mode()&0o005 != 0o005 {
		return s.addBind(b, info)
	}
	s.Layout.Binds = append(s.Layout.Binds, b)
	return nil
}

// mapsOwners reports whether path is on a file system known to have idmapped
// mounts. Elsewhere, a read-only mount shows what is readable by all.
func mapsOwners(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(path, &fs) == nil && slices.Contains([]uint32{
		unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
	}, uint32(fs.Type))
}
