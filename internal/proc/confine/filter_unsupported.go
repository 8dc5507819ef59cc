//go:build !seccomp

package confine

import "errors"

var errNoSeccomp = errors.New("this binary was built without seccomp")

// Load fails in a binary that was built without seccomp.
func (Filter) Load() error { return errNoSeccomp }

// Compile fails too.
func (Filter) Compile() ([]byte, error) { return nil, errNoSeccomp }
