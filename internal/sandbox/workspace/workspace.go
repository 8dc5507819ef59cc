// Package workspace says what a kind of workspace is: the place where a sandbox
// starts, and where its work goes. Each kind is a package below this one, and a
// line in layout.Workspaces.
package workspace

import (
	"cmp"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Workspace is a resource that is planned in two steps, which write nothing.
type Workspace interface {
	store.Resource
	// Suits reports whether a policy asks for this kind.
	Suits(spec.Policy) bool
	// Shape comes before the rest of the sandbox is laid out.
	Shape(Request) (Shape, error)
	// Complete comes after.
	Complete(Layout) error
}

// Request is what is known of a sandbox before its layout.
type Request struct {
	Run    *store.Run
	Policy spec.Policy
	Host   spec.Host
	// Named says that the caller chose the run's name.
	Named bool
	// DryRun says that the plan will only be looked at.
	DryRun bool
	// User is whom the sandbox runs as on the host.
	User spec.User
	// ImageDir is the working directory of its image, if it has one.
	ImageDir string
	// Private are the runtime's own directories and secrets, with no link in their paths.
	Private []string
}

// Shape says how a workspace is mounted.
type Shape struct {
	// Dir is its path in the sandbox. Cwd, if set, is where in it the command starts.
	Dir, Cwd string
	// Project says that it shows the host's directory of the same path.
	Project bool
	// Layer, if set, returns the directory that takes the writes to the project's nth tree.
	Layer func(n int) string
	// Merged, if set, is where the host mounts the project under that layer.
	Merged string
	// Held, if set, returns the directory that takes the place of one of its repositories.
	Held func(repo.Repository) string
	// Review is the directory of the review that those belong to.
	Review string

	// A workspace that is no project is the directory Source, a tmpfs of the size InMemory, or else the image's own.
	Source   string
	InMemory spec.Size
	// From is the host's directory that it starts as a copy of, if any.
	From string

	// OnHost is where the host sees the sandbox's work, if it does.
	OnHost string
}

// Layout is what a workspace may need to know of the finished layout.
type Layout struct {
	// Trees are the project, and its git directory if that lies outside.
	Trees []string
	// Git is nil without a project.
	Git *git.Project
	// Protected are the host's paths in them that no sandbox may change unasked.
	Protected []string
	// Foreign has patterns for what lies in the workspace but is no part of it:
	// what is masked or hidden, and other mounts.
	Foreign []string
}

// Project returns the shape of the project: the directory that the policy names, or
// else the one that the caller is in. Unlike $PWD, its paths have no links.
func Project(p spec.Policy) (Shape, error) {
	cwd, err := unix.Getwd()
	if err != nil {
		return Shape{}, fmt.Errorf("find the project directory: %w", err)
	}
	dir := files.Real(cmp.Or(p.Project, cwd))
	if !files.Within(cwd, dir) {
		return Shape{}, fmt.Errorf("the project %s is refused: the current directory is not in it\n"+
			"hint: change to that directory, or to one below it", dir)
	}
	return Shape{Dir: dir, Cwd: cwd, Project: true}, nil
}
