package guard

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Hidden is a file of the host's that the sandbox must not reach, such as a toolchain's credentials.
type Hidden struct {
	Path string `json:"path"`
	// Inside is where the sandbox would have it.
	Inside string `json:"inside"`
	// Socket says that it is ours to cover first. libcontainer would put a device there, which git add refuses.
	Socket bool `json:"socket,omitempty"`
}

// Listens reports whether a process may be behind the socket at path. That process
// sees nothing: a stream socket refuses a datagram socket by its type, and no datagram is sent.
func Listens(path string) bool {
	f, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0) // an address has room for only a short path
	if err != nil {
		return false
	}
	defer f.Close()
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(probe)
	err = unix.Connect(probe, &unix.SockaddrUnix{Name: fmt.Sprint("/proc/self/fd/", f.Fd())})
	return !errors.Is(err, unix.ECONNREFUSED)
}

// hideAgain covers the hidden files that the host has replaced.
func (g *Guard) hideAgain() error {
	var covers []cover
	for _, h := range g.Hidden {
		g.watcher.add(filepath.Dir(h.Path), filepath.Base(h.Path))
		if g.sandbox.showsBare(h.Inside) {
			covers = append(covers, cover{Path: h.Inside, Hide: true})
			g.say("%s was replaced during the run, and could be reached for a moment until it was hidden again", g.name(h.Path))
		}
	}
	return g.sandbox.cover(covers)
}
