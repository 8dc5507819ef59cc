package pid1

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/sys/capability"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Enter gives up what the nested user namespace granted, and becomes the
// command. It returns only on failure, and must run on a locked thread.
func Enter(configFD string) (status int, err error) {
	// When memory runs out, the kernel is to kill this before the sandbox's own command.
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // or else it goes by size alone
	// Commands that already run here must not attach to us.
	if err := confine.Hide(); err != nil {
		return StatusFailed, err
	}
	if err := finalFilter().Load(); err != nil {
		return StatusFailed, err
	}
	c, err := readCommand(configFD)
	if err != nil {
		return StatusFailed, err
	}
	return c.enter()
}

// enterNested is Enter for PID 1's child, which has a copy of its descriptors. It
// stays dumpable until it is told to go on, or PID 1 could not write its maps.
func enterNested(configFD string, parent *os.File) (status int, err error) {
	if err := finalFilter().Load(); err != nil {
		return StatusFailed, err
	}
	c, err := reexec.Unpack[command](parent)
	if err != nil {
		return StatusFailed, nil //nolint:nilerr // PID 1 has failed, and says why
	}
	if c.isIdle() {
		return 0, nil // PID 1 holds the namespace by now
	}
	config, _ := strconv.Atoi(configFD) // PID 1 has read it
	for _, fd := range []int{config, c.Caller, c.Exit} {
		if fd != 0 {
			unix.CloseOnExec(fd)
		}
	}
	if err := confine.Hide(); err != nil {
		return StatusFailed, err
	}
	return c.enter()
}

func (c command) enter() (status int, err error) {
	defer func() { c.reportFailure(status, err) }()
	if err := c.redirectStderr(); err != nil {
		return StatusFailed, err
	}
	if err := c.becomeUser(); err != nil {
		return StatusFailed, err
	}
	var keep confine.Capabilities
	for _, known := range capability.ListKnown() {
		if slices.Contains(c.Process.Capabilities.Bounding, "CAP_"+strings.ToUpper(known.String())) {
			keep |= 1 << known
		}
	}
	if err := confine.Limit(keep); err != nil {
		return StatusFailed, err
	}
	return execute(c.Process.Args, c.Process.Env)
}

// becomeUser leaves the user that the steps run as, unless that is the command's.
func (c command) becomeUser() error {
	user := c.Process.User
	if !c.ManyUsers || user.UID == spec.SandboxUID && user.GID == spec.SandboxUID && len(user.AdditionalGids) == 0 {
		return nil
	}
	if c.Process.Terminal {
		if err := unix.Fchown(unix.Stdin, int(user.UID), -1); err != nil {
			return os.NewSyscallError("give the terminal to its user", err)
		}
	}
	return confine.Become(user.UID, user.GID, user.AdditionalGids)
}

func (c command) redirectStderr() error {
	if c.Stderr == 0 {
		return nil
	}
	return errors.Join(unix.Dup3(c.Stderr, unix.Stderr, 0), unix.Close(c.Stderr))
}

func execute(args, env []string) (status int, err error) {
	for _, entry := range env {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			os.Setenv("PATH", path)
		}
	}
	path, err := exec.LookPath(args[0])
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return statusNotFound, notFound(args[0])
	}
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = syscall.Exec(path, args, env)
	}
	switch {
	case errors.Is(err, unix.ENOEXEC): // a script without #!, which shells run too
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), env)
	case errors.Is(err, unix.ENOENT):
		return statusNotFound, fmt.Errorf("%s: its interpreter was not found in the sandbox\n"+
			"hint: show the interpreter's directory with --tool DIR", args[0])
	}
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	}
	return statusNotExecutable, fmt.Errorf("%s: not executable: %w", args[0], err)
}

func notFound(program string) error {
	what := program + ": command not found in the sandbox"
	if target, err := os.Readlink(program); err == nil && strings.Contains(program, "/") {
		what += ": it is a link to " + target
	}
	if os.Args[0] == ImagePath {
		return errors.New(what + "\nhint: the image does not have it; install it there, or copy it in with cp")
	}
	return errors.New(what + "\nhint: if it is installed outside /usr, show its directory with --tool DIR")
}
