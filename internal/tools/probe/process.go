package probe

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// signal sends the null signal, which only asks for permission.
func signal(pid, _ string) error {
	n, err := strconv.Atoi(pid)
	if err != nil {
		return err
	}
	// In a PID namespace the number may be one of our own threads, which /proc shows.
	if _, err := os.Stat("/proc/" + pid); err == nil && read("/proc/"+pid+"/cmdline", "") != nil {
		return errors.New("that number is another process here")
	}
	return unix.Kill(n, 0)
}

// selfCommand prepares to run this program again, as another probe.
func selfCommand(args ...string) *exec.Cmd {
	return exec.Command("/proc/self/exe", append([]string{Verb}, args...)...)
}

func namespace(kind, _ string) error {
	cmd := selfCommand("nothing")
	flags := map[string]uintptr{"user": unix.CLONE_NEWUSER, "net": unix.CLONE_NEWNET, "mount": unix.CLONE_NEWNS}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: flags[kind]}
	return cmd.Run()
}

func mount(dir, _ string) error { return unix.Mount("tmpfs", dir, "tmpfs", 0, "size=4k") }

// capabilities succeeds if there is one that it has, or could still gain.
func capabilities(_, _ string) error {
	for _, set := range []string{"CapPrm", "CapBnd"} {
		if read("/proc/self/status", set+":\t0000000000000000") != nil {
			return nil
		}
	}
	return errors.New("there are none")
}

func newPrivileges(_, _ string) error {
	if set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); err != nil || set != 0 {
		return errors.New("a set-user-id program would gain nothing")
	}
	return nil
}

// keyring stands for the system calls that the filter leaves out.
func keyring(_, _ string) error {
	_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, true)
	return err
}

// terminal types a line and changes the size. Newer kernels refuse the first to everyone.
func terminal(_, _ string) error {
	key := byte('\n')
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(unix.Stdin), unix.TIOCSTI, uintptr(unsafe.Pointer(&key)))
	return unix.IoctlSetWinsize(unix.Stdin, unix.TIOCSWINSZ, &unix.Winsize{Row: 1, Col: 1})
}

// allocate uses 96 MiB.
func allocate(_, _ string) error {
	memory, err := unix.Mmap(-1, 0, 96<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	return err
}

// fork makes 100 processes that exit at once, and count until they are waited for.
func fork(_, _ string) error {
	defer func() {
		for pid := 1; pid > 0; {
			pid, _ = unix.Wait4(-1, nil, 0, nil) // until there is none
		}
	}()
	for range 100 {
		if errno := forkAndExit(); errno != 0 {
			return errno
		}
	}
	return nil
}

// The child has no Go runtime, so it must get to its exit without one.
//
//go:nosplit
func forkAndExit() syscall.Errno {
	pid, _, errno := syscall.RawSyscall(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0)
	if errno == 0 && pid == 0 {
		_, _, _ = syscall.RawSyscall(unix.SYS_EXIT, 0, 0, 0)
	}
	return errno
}

// spin succeeds if it gets a fifth of a CPU.
func spin(_, _ string) error {
	const wanted, within = 300 * time.Millisecond, 1500 * time.Millisecond
	used := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now) // this clock always exists
		return time.Duration(now.Nano())
	}
	before := used()
	for began := time.Now(); used()-before < wanted; {
		if time.Since(began) > within {
			return fmt.Errorf("it got %s in %s", (used() - before).Round(time.Millisecond), within)
		}
	}
	return nil
}

// linger leaves behind a process that holds a lock on a file for a moment. It
// says so in the file, and then itself stays for a time.
func linger(path, stay string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	cmd := selfCommand("sleep", max(3*time.Second, duration(stay)).String())
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{f}, &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(unix.Flock(int(f.Fd()), unix.LOCK_EX), cmd.Start()); err != nil {
		return err
	}
	defer time.Sleep(duration(stay))
	return write(path, Began)
}
