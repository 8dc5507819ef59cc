//go:build seccomp

package confine

import (
	"errors"
	"fmt"
	"io"
	"os"

	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// Load adds the filter to every thread, where libcontainer's loader would reach
// only the calling one.
func (f Filter) Load() error {
	filter, err := f.build()
	if err != nil {
		return err
	}
	defer filter.Release()
	if err := filter.Load(); err != nil {
		return fmt.Errorf("load a seccomp filter: %w", err)
	}
	return nil
}

// Compile returns the filter as a BPF program, for another process to load.
func (f Filter) Compile() ([]byte, error) {
	filter, err := f.build()
	if err != nil {
		return nil, err
	}
	defer filter.Release()
	r, w, err := os.Pipe() // ours are far smaller than the least that a pipe holds
	if err != nil {
		return nil, err
	}
	defer r.Close()
	if err := errors.Join(filter.ExportBPF(w), w.Close()); err != nil {
		return nil, fmt.Errorf("compile a seccomp filter: %w", err)
	}
	return io.ReadAll(r)
}

func (f Filter) build() (*libseccomp.ScmpFilter, error) {
	filter, err := libseccomp.NewFilter(action(f.Default))
	if err != nil {
		return nil, fmt.Errorf("make a seccomp filter: %w", err)
	}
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
				filter.Release()
				return nil, fmt.Errorf("filter %s: %w", name, err)
			}
		}
	}
	return filter, nil
}

func action(errno unix.Errno) libseccomp.ScmpAction {
	if errno == 0 {
		return libseccomp.ActAllow
	}
	return libseccomp.ActErrno.SetReturnCode(int16(errno))
}
