package fence

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inside runs f in netns, on a thread that ends with it: a rootless caller has
// no right to return to the namespace that it came from.
func inside(netns *os.File, f func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// Go parks the main thread instead of ending it, which would keep its
			// namespace alive. While it is held, the next goroutine gets another.
			defer runtime.UnlockOSThread()
			done <- inside(netns, f)
			return
		}
		err := enter(netns)
		if err == nil {
			err = f()
		}
		done <- err
	}()
	return <-done
}

func enter(netns *os.File) error {
	if err := unix.Setns(int(netns.Fd()), unix.CLONE_NEWNET); err != nil {
		return explain("enter "+netns.Name(), err, "CONFIG_NET_NS")
	}
	return nil
}

// explain adds the likely fix to the error of a step that needs the given
// kernel features.
func explain(step string, err error, features string) error {
	switch {
	case isAny(err, unix.EOPNOTSUPP, unix.ENOENT, unix.EPROTONOSUPPORT, unix.EAFNOSUPPORT):
		return fmt.Errorf("%s: %w\nhint: the kernel needs %s, built in or as loadable modules", step, err, features)
	case isAny(err, unix.EPERM):
		return fmt.Errorf("%s: %w\n"+
			"hint: this needs CAP_SYS_ADMIN and CAP_NET_ADMIN over the network namespace", step, err)
	case isAny(err, unix.ENOSPC):
		return fmt.Errorf("%s: %w\nhint: raise the sysctl user.max_net_namespaces", step, err)
	}
	return fmt.Errorf("%s: %w", step, err)
}

func isAny(err error, errnos ...unix.Errno) bool {
	for _, errno := range errnos {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}
