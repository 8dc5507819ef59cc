// Package helper starts this binary again as a process that outlives its caller.
package helper

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// FirstFile is the descriptor of the first of a command's ExtraFiles.
const FirstFile = 3

// Start starts cmd's Args as a verb of this binary, and sends it config through a
// pipe, which unlike a file keeps no copy of a secret. The process has a session of
// its own, so a terminal's signals miss it, and none of the caller's stdio, which
// an engine would wait on.
func Start[T any](cmd *exec.Cmd, config T) error {
	message, err := json.Marshal(config)
	if err != nil {
		return err
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	cmd.Path, cmd.Args = "/proc/self/exe", append([]string{"aisb-runtime"}, cmd.Args...)
	cmd.Dir = "/"
	if cmd.Env == nil {
		cmd.Env = []string{} // nil would pass on the caller's
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the %s: %w", cmd.Args[1], err)
	}
	_, _ = stdin.Write(message) // this fails if the process has, which says why
	return nil
}

// Pack returns a file without a name that holds config, so that no argv, no
// environment and no directory shows it.
func Pack[T any](config T) (*os.File, error) {
	fd, err := unix.MemfdCreate("config", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "config")
	if err = f.Chmod(0o600); err == nil {
		err = json.NewEncoder(f).Encode(config)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// Unpack reads what Pack or Start wrote.
func Unpack[T any](r io.Reader) (config T, err error) {
	if err = json.NewDecoder(r).Decode(&config); err != nil {
		err = fmt.Errorf("this command is for the runtime's own use: %w", err)
	}
	return config, err
}

// Begin is the first call of a process that Start started.
func Begin[T any]() (T, error) {
	// Otherwise ps calls it "exe". The name is only a courtesy.
	_ = os.WriteFile("/proc/self/comm", []byte("aisb-runtime"), 0)
	return Unpack[T](os.Stdin)
}

// File returns the command's i'th extra file, which no child will inherit.
func File(i int, name string) *os.File {
	unix.CloseOnExec(FirstFile + i)
	return os.NewFile(uintptr(FirstFile+i), name)
}
