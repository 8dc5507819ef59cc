//go:build !seccomp

package confine

import "errors"

// Load fails in a binary that was built without seccomp.
func (Filter) Load() error { return errors.New("this binary was built without seccomp") }
