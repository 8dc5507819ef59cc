package guard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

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

// MayHideSocket reports whether a socket of the project is neither shown on purpose nor hidden already.
func (j *Job) MayHideSocket(path string) bool {
	relative, _ := filepath.Rel(j.Project, path) // both are absolute
	return !files.WithinAny(path, j.Mounted) &&
		!slices.ContainsFunc(j.Hidden, func(h Hidden) bool { return h.Path == path }) && !spec.Masked(j.Masks, relative)
}

// HideSocket has a socket covered from now on, and returns a notice that says so.
func (j *Job) HideSocket(path string) (notice string) {
	j.Hidden = append(j.Hidden, Hidden{Path: path, Inside: path, Socket: true})
	relative, _ := filepath.Rel(j.Project, path) // both are absolute
	return "the sandbox cannot reach what listens on " + relative +
		"\nhint: if it should, add " + shellquote.Join("--mount", path)
}

// hideNewSockets covers those of the project's sockets that the host has bound since the start.
// Before Linux 7.1, Landlock cannot keep the sandbox from them.
func (g *Guard) hideNewSockets(found []string) error {
	found = slices.DeleteFunc(found, func(path string) bool { return !g.MayHideSocket(path) })
	// In our network namespace, the sandbox's own would look like the host's.
	if len(found) == 0 || files.Same(g.sandbox.proc("ns/net"), "/proc/self/ns/net") {
		return nil
	}
	var covers []cover
	bound := boundSockets()
	for _, path := range found {
		var st unix.Stat_t
		// ssh binds a longer name, and then links it. Btrfs reports another device than stat does.
		if unix.Lstat(path, &st) == nil && slices.ContainsFunc(bound[uint32(st.Ino)], func(name string) bool {
			return strings.HasPrefix(filepath.Base(name), filepath.Base(path))
		}) {
			g.notify(g.HideSocket(path))
			covers = append(covers, cover{Path: path, Hide: true})
		}
	}
	return g.sandbox.cover(covers)
}

// boundSockets returns the names of the Unix sockets in our network namespace, by the inodes
// of their files. It is empty on a kernel without unix_diag. See sock_diag(7).
func boundSockets() map[uint32][]string {
	const (
		allStates, showNameAndFile = ^uint32(0), 1 | 2
		attrName, attrFile         = 0, 1
		replyHeader                = 16
	)
	query := [24]byte{unix.AF_UNIX}
	binary.NativeEndian.PutUint32(query[4:], allStates)
	binary.NativeEndian.PutUint32(query[12:], showNameAndFile)
	request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
	request.AddRawData(query[:])
	replies, _ := request.Execute(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY) // see above
	bound := map[uint32][]string{}
	for _, reply := range replies {
		attrs, _ := nl.ParseRouteAttrAsMap(reply[replyHeader:]) // or else it has no file
		if file, ok := attrs[attrFile]; ok {
			inode := binary.NativeEndian.Uint32(file.Value)
			bound[inode] = append(bound[inode], unix.ByteSliceToString(attrs[attrName].Value))
		}
	}
	return bound
}
