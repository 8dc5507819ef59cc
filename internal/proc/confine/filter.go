//go:build seccomp

package confine

import (
	"errors"
	"fmt"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// Load adds the filter to every thread, where libcontainer's loader would reach
// only the calling one.
func (f Filter) Load() error {
	filter, err := libseccomp.NewFilter(action(f.Default))
	if err != nil {
		return fmt.Errorf("make a seccomp filter: %w", err)
	}
	defer filter.Release()
	for _, rule := range f.Rules {
		var conditions []libseccomp.ScmpCondition
		for _, arg := range rule.Args {
			conditions = append(conditions, libseccomp.ScmpCondition{
				Argument: arg.Index, Op: libseccomp.CompareMaskedEqual, Operand1: arg.Mask, Operand2: arg.Value,
			})
		}
		for _, name := range rule.Calls {
			call, err := libseccomp.GetSyscallFromName(name)
			if errors.Is(err, libseccomp.ErrSyscallDoesNotExist) {
				continue // no allowlist that this library compiles can admit it either
			}
			if err == nil {
				err = filter.AddRuleConditional(call, action(rule.Errno), conditions)
			}
			if err != nil {
				return fmt.Errorf("filter %s: %w", name, err)
			}
		}
	}
	if err := filter.Load(); err != nil {
		return fmt.Errorf("load a seccomp filter: %w", err)
	}
	return nil
}

func action(errno unix.Errno) libseccomp.ScmpAction {
	if errno == 0 {
		return libseccomp.ActAllow
	}
	return libseccomp.ActErrno.SetReturnCode(int16(errno))
}
