// Package spec decides what a container may do. It is pure: it reads no file
// and asks the kernel nothing, so every decision can be tested as a table.
//
// [Resolve] folds flags, variables, files and annotations into a [Policy],
// trusting each as far as [Keys] says. [Harden] applies that policy to an OCI
// spec and returns a [Plan], or a refusal that names its cause. [Sandbox]
// writes the spec for a command run from a project directory.
package spec
