package pid1

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Output is a file of the caller's, which output.c gives to a command that can open it by its path.
// The zero value is none.
type Output struct {
	File *os.File
	Path string
	// MayAppend says that the command can do without seeking in it.
	MayAppend bool
	// Root's command can open /dev/stdout only with a descriptor of its own. Where that cannot append,
	// one of these is set: Alone if nobody else writes the file, and Shared if it must do with ours.
	Alone, Shared bool
}

// OwnOutputs returns our standard output and error, where those are files in dir.
func OwnOutputs(dir string, args []string) (outputs [2]Output) {
	for i, f := range []*os.File{os.Stdout, os.Stderr} {
		path, _ := os.Readlink(fmt.Sprint("/proc/self/fd/", f.Fd())) // or else it is in no directory
		if files.Within(path, dir) && files.IsRegular(path) {
			outputs[i] = Output{File: f, Path: path}
		}
	}
	// Nothing seeks in a file that also gets errors, and /dev/stdout is opened with an offset of its own.
	stdout := &outputs[0]
	outputs[1].MayAppend = true
	stdout.MayAppend = stdout.Path == outputs[1].Path || slices.ContainsFunc(args, NamesStdout)
	if host.Privileged() && stdout.File != nil && !stdout.MayAppend && !appends(stdout.File) {
		stdout.Shared = isShared(stdout.Path)
		stdout.Alone = !stdout.Shared
	}
	return outputs
}

func appends(f *os.File) bool {
	flags, err := unix.FcntlInt(f.Fd(), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_APPEND != 0
}

// NamesStdout reports whether a text has a path of standard output in it.
func NamesStdout(text string) bool {
	_, after, found := strings.Cut(text, "/fd/1")
	return strings.Contains(text, "/dev/stdout") || found && strings.TrimLeft(after, "0123456789") == after
}

// isShared reports whether another process may write a file at our offset: one
// that has it as its output, or an ancestor that has it open. sudo only waits for us.
func isShared(path string) bool {
	syscall.ForkLock.RLock() // a child of ours has it until its exec
	defer syscall.ForkLock.RUnlock()
	var fds []string
	processes, _ := filepath.Glob("/proc/[0-9]*") // the patterns are valid
	for _, dir := range processes {
		fds = append(fds, dir+"/fd/1", dir+"/fd/2")
	}
	waiting := []string{fmt.Sprint("/proc/", os.Getpid(), "/fd")}
	for pid := os.Getppid(); pid > 0; {
		dir, ancestor := fmt.Sprint("/proc/", pid, "/fd"), host.ProcessOf(pid)
		if ancestor.Name == "sudo" {
			waiting = append(waiting, dir)
		}
		all, _ := filepath.Glob(dir + "/*")
		fds, pid = append(fds, all...), ancestor.Parent
	}
	return slices.ContainsFunc(fds, func(fd string) bool {
		target, _ := os.Readlink(fd) // it may be closed by now
		return target == path && !slices.Contains(waiting, filepath.Dir(fd))
	})
}
