// Package direct is the usual workspace: the project itself, written in place.
package direct

import (
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Workspace holds nothing.
type Workspace struct{ store.Base }

// Kind implements [store.Resource].
func (*Workspace) Kind() string { return "direct" }

// Suits every policy, so this kind is listed last.
func (*Workspace) Suits(spec.Policy) bool { return true }

// Shape implements [workspace.Workspace].
func (*Workspace) Shape(r workspace.Request) (workspace.Shape, error) {
	shape, err := workspace.Project(r.Policy)
	shape.OnHost = shape.Dir
	return shape, err
}

// Complete implements [workspace.Workspace].
func (*Workspace) Complete(workspace.Layout) error { return nil }
