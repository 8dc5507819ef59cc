// Package workspace decides what a sandbox sees of the host: the project, the
// system, toolchains, and nothing else.
package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// sandboxID is the host's uid and gid of a sandbox that root starts. As host
// uid 0 it would own /proc/sys and the device nodes. The id lies in a range
// that neither distributions nor systemd hand out.
const sandboxID = 2_000_000_000

// Request describes a sandbox to lay out.
type Request struct {
	Policy spec.Policy
	Host   spec.Host
	// ID is the sandbox's, and Named says that the caller chose it.
	ID    string
	Named bool
	// Supposed says that it will not be started, so nothing is fetched.
	Supposed bool
	// Command is what to run; empty is a shell.
	Command []string
	// Rootfs is where the generated root will go, Scratch is its directory on
	// disk, and StateRoot holds the state of all containers.
	Rootfs, Scratch, StateRoot string
	// PolicyFile is the file that the caller named, if any.
	PolicyFile string
}

// Workspace is a planned sandbox. Nothing of it exists until Furnish.
type Workspace struct {
	Layout   spec.Layout
	Warnings []string
	Guard    guard.Job
	Image    image.Image
	// Staging are where Furnish mounts something for the sandbox to take over.
	Staging []string
	// OnHost is the workspace's path on the host, if it has one.
	OnHost string

	Request
	self string
	// tools are the host's directories and files that are shown as toolchains.
	tools []string
	// links are made in the generated root: path to target.
	links map[string]string
	// copies are the host's files that are copied into it.
	copies []string
	// identity returns the sandbox's /etc/gitconfig.
	identity func() string
	// homeOwner owns the named home's files on the host.
	homeOwner spec.User
	visit     *home.Visit
	// temp is the host's directory of a temporary workspace.
	temp string
	// trees are the project, and its git directory if that lies outside.
	trees      []string
	repository gitdir.Repository
	review     *review.Review
	// heldBack is what a review must not apply unasked.
	heldBack  []string
	imageHold *os.File
}

// Plan lays out a sandbox for the project in the working directory.
func Plan(r Request) (*Workspace, error) {
	project, err := unix.Getwd() // unlike $PWD, it has no links
	if r.Policy.Temp {
		project = spec.TempWorkspace
	} else if err != nil {
		return nil, fmt.Errorf("find the project directory: %w", err)
	}
	w := &Workspace{Request: r, links: map[string]string{}}
	w.Layout = spec.Layout{Root: r.Rootfs, User: r.Host.User, Dir: project, Args: slices.Clone(r.Command)}
	w.identity = w.askIdentity()
	if host.Privileged() {
		w.Layout.User = spec.User{UID: sandboxID, GID: sandboxID}
	}
	if w.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if len(r.Command) == 0 {
		w.Layout.Args = []string{w.shell()}
	}
	for _, step := range []func() error{
		w.checkProject, w.showSystem, w.showTools, w.showProject, w.showMounts, w.showAgents,
		w.protect, w.guardProject, w.checkMountPoints, w.showTemp, w.showHome, w.findImage,
	} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	w.setEnvironment()
	return w, nil
}

// Furnish makes what the sandbox will mount.
func (w *Workspace) Furnish() error {
	for _, step := range []func() error{w.makeRoot, w.makeTemp, w.enterReview, w.enterHome} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Begin is for when the home has been seeded and the command is about to start.
func (w *Workspace) Begin(pid int) error {
	w.imageHold.Close() // from here on, the history says that the image is in use
	if w.review != nil {
		if err := w.review.Begin(); err != nil {
			return err
		}
	}
	return errors.Join(w.fill(pid), w.beginHome(pid))
}

// Locks returns the files that keep the home and the review in use.
func (w *Workspace) Locks() (locks []*os.File) {
	if w.visit != nil {
		locks = append(locks, w.visit.Mark())
	}
	if w.review != nil {
		locks = append(locks, w.review.Lock())
	}
	return locks
}

// Leave lets go of what Furnish took, once the sandbox has ended.
func (w *Workspace) Leave() {
	w.leaveHome()
	w.leaveReview()
}

// shell returns the caller's shell if the sandbox will have it.
func (w *Workspace) shell() string {
	if w.Policy.Image != "" {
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
func (w *Workspace) homes() []string {
	const firstPerson = 1000 // a service's home may well be its project
	homes := []string{w.Host.Home, host.HomeOf(os.Geteuid())}
	var project unix.Stat_t
	if unix.Stat(".", &project) == nil && project.Uid >= firstPerson {
		homes = append(homes, host.HomeOf(int(project.Uid)))
	}
	return slices.Compact(homes)
}

// checkDestination refuses a path inside that would cover the sandbox's own.
func checkDestination(path string) error {
	for _, own := range []string{"/usr", "/etc/resolv.conf", "/dev", spec.SandboxHome, pid1.Path} {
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

func (w *Workspace) showMounts() error {
	for _, m := range w.Policy.Mounts {
		if files.Within(m.Destination, spec.SandboxAgents) {
			return fmt.Errorf("mounting at %s is refused: %s is read-only and whole\nhint: show another directory there with --agents-dir", m.Destination, spec.SandboxAgents)
		}
		err := checkDestination(m.Destination)
		if (w.Policy.Temp || w.Policy.Review) && m.Destination == w.Layout.Dir {
			err = errors.New("it would take the place of the workspace")
		}
		if err == nil {
			err = w.bind(m.Source, m.Destination, m.Writable)
		}
		if err != nil {
			return fmt.Errorf("mount %s at %s: %w\nhint: write --mount SRC[:DST][:rw], with a source that exists", m.Source, m.Destination, err)
		}
	}
	return nil
}

// bind shows a path of the caller's. Root's sandbox runs as another user, so
// there the mount presents the path's owner as that user.
func (w *Workspace) bind(source, destination string, writable bool) error {
	b := spec.Bind{Source: files.Real(source), Destination: destination, Writable: writable}
	info, err := os.Stat(b.Source)
	if err != nil {
		return err
	}
	if info.Mode()&os.ModeDevice != 0 {
		return errors.New("it is a device, which no sandbox can open")
	}
	// /bin and the like are links inside.
	for link, target := range w.links {
		if files.Within(destination, link) {
			b.Destination = target + strings.TrimPrefix(destination, link)
		}
	}
	if host.Privileged() && (writable || mapsOwners(b.Source)) {
		stat := info.Sys().(*syscall.Stat_t)
		b.Owner = &spec.User{UID: stat.Uid, GID: stat.Gid}
	}
	w.Layout.Binds = append(w.Layout.Binds, b)
	return nil
}

// bindPublic is bind for what anyone may read, which needs no mapping.
func (w *Workspace) bindPublic(source, destination string) error {
	if info, err := os.Stat(source); err != nil || info.Mode()&0o005 != 0o005 {
		return w.bind(source, destination, false)
	}
	w.Layout.Binds = append(w.Layout.Binds, spec.Bind{Source: files.Real(source), Destination: destination})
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
