//go:build slow

package integration

import "testing"

// everyCall has the system calls by which an undo or an apply changes a file.
const everyCall = "openat write mkdirat symlinkat linkat fchmod renameat renameat2 unlinkat syncfs"

func TestSlowUndoGoesWrongAtEachStep(t *testing.T) { undoGoesWrong(t, everyCall) }

func TestSlowApplyGoesWrongAtEachStep(t *testing.T) { applyGoesWrong(t, everyCall) }
