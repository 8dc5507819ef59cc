package store

import (
	"context"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Resource is something that a run holds. Its JSON is written to the journal
// before Prepare, and is all that another process knows of it. The journal is on
// disk, so that JSON must hold no secret.
type Resource interface {
	// Kind names the type in the journal.
	Kind() string
	// Prepare comes before the container exists.
	Prepare(ctx context.Context, r *Run) error
	// Attach comes after the container's mounts and hooks, and before its command.
	// pid is its first process.
	Attach(ctx context.Context, r *Run, pid int) error
	// Release comes when the container's processes are gone. Any process may call
	// it, more than once, and however far Prepare and Attach got.
	Release(r *Run, o Outcome) error
}

// EarlyAttacher is a resource with work that needs only the container's
// namespaces. That work overlaps with the mounts and the hooks.
type EarlyAttacher interface {
	AttachEarly(ctx context.Context, r *Run, pid int) error
}

// Watcher is a resource with work in the monitor, which starts it as soon as
// Attach has returned. ctx ends with the container, and Release follows only when
// Watch has returned. An error before that kills the container, and is shown as the reason.
type Watcher interface {
	Watch(ctx context.Context, r *Run, pid int) error
}

// Lasting is a resource that a stopped container keeps until it is deleted. Such resources come first.
type Lasting interface{ LastsUntilDelete() }

// Kind is a type of resource.
type Kind struct {
	// New returns an empty one.
	New    func() Resource
	decode func(state []byte) (Resource, error)
}

// Kinds are the types that a journal may list.
type Kinds []Kind

// KindOf returns the kind whose resources are a *T.
func KindOf[T any, P interface {
	*T
	Resource
}]() Kind {
	return Kind{
		New: func() Resource { return P(new(T)) },
		decode: func(state []byte) (Resource, error) {
			resource := new(T)
			return P(resource), bytejson.Unmarshal(state, resource)
		},
	}
}

// Base gives a resource the steps in which it has nothing to do.
type Base struct{}

// Prepare does nothing.
func (Base) Prepare(context.Context, *Run) error { return nil }

// Attach does nothing.
func (Base) Attach(context.Context, *Run, int) error { return nil }

// Release does nothing.
func (Base) Release(*Run, Outcome) error { return nil }

// Scratch returns the path of the run's private directory, with no link in it.
func (r *Run) Scratch() string { return files.Real(filepath.Join(r.DataDir(), "scratch", r.ID())) }

// MakeScratch makes the private directory, unless another resource has.
func (r *Run) MakeScratch() error { return os.MkdirAll(r.Scratch(), 0o700) }

// Scratch is the resource that removes the private directory, after those that use it.
type Scratch struct{ Base }

// Kind implements [Resource].
func (*Scratch) Kind() string { return "scratch" }

// Release implements [Resource].
func (*Scratch) Release(r *Run, _ Outcome) error { return safefs.RemoveAll(r.Scratch()) }
