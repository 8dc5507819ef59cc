package stdio

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Substitutions finds the arguments that a shell has made of <(...) and >(...). It adds their pipes
// to passed, which become descriptors 3 and up, and returns the arguments with those numbers.
// Any other descriptor stays out: a file could be opened again for writing, and a directory leads anywhere.
func Substitutions(args []string, passed []*os.File) ([]string, []*os.File) {
	args = slices.Clone(args)
	for i, arg := range args {
		prefix, number, found := strings.Cut(arg, "/dev/fd/")
		if !found {
			prefix, number, _ = strings.Cut(arg, "/proc/self/fd/") // zsh
		}
		fd, err := strconv.Atoi(number)
		if err != nil || fd <= unix.Stderr || !isInheritedPipe(fd) {
			continue
		}
		at := slices.IndexFunc(passed, func(f *os.File) bool { return int(f.Fd()) == fd })
		if at < 0 {
			// The command opens it again as another user. Only a process that has such a pipe can reach it.
			_ = unix.Fchmod(fd, 0o666) // or else the command says that it cannot
			at, passed = len(passed), append(passed, os.NewFile(uintptr(fd), arg))
		}
		args[i] = fmt.Sprint(prefix, "/dev/fd/", unix.Stderr+1+at)
	}
	return args, passed
}

// isInheritedPipe is false for a named pipe, and for Go's own descriptors, which are all close-on-exec.
func isInheritedPipe(fd int) bool {
	var fs unix.Statfs_t
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0 && unix.Fstatfs(fd, &fs) == nil && fs.Type == unix.PIPEFS_MAGIC
}
