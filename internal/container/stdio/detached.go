package stdio

import (
	"fmt"
	"os"

	"golang.org/x/term"
)

// Detached returns our streams as a process that outlives us may have them. A terminal becomes /dev/null,
// or the process could read whatever is typed later. An input file becomes a copy, or it could write that.
func Detached() (streams [3]*os.File, err error) {
	streams = [3]*os.File{os.Stdin, os.Stdout, os.Stderr}
	if info, err := os.Stdin.Stat(); err == nil && (info.Mode().IsRegular() || info.IsDir()) {
		if streams[0], err = inMemory(os.Stdin); err != nil {
			return streams, fmt.Errorf("copy the standard input: %w", err)
		}
	}
	for fd := range streams {
		if term.IsTerminal(fd) && err == nil {
			streams[fd], err = os.OpenFile(os.DevNull, os.O_RDWR, 0)
		}
	}
	return streams, err
}
