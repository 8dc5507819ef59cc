package gate

import (
	"encoding/pem"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// An image may trust a company's root that the host does not. Its programs are
// led to our file of roots, so that must hold the image's too.

const maxRootsFile = 4 << 20

// rootsFiles returns where a container keeps roots: in its distribution's bundle, and
// in what its variables named before they were changed to name [spec.TrustFile].
func rootsFiles(before, after []string) []string {
	paths := []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
	}
	for _, entry := range before {
		name, path, _ := strings.Cut(entry, "=")
		if slices.Contains(after, name+"="+spec.TrustFile) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// appendOwnRoots adds to roots, which is PEM, the certificates that it lacks of some files in the root of a process.
func appendOwnRoots(roots []byte, pid int, paths []string) []byte {
	if len(paths) == 0 {
		return roots
	}
	known := map[string]bool{}
	for _, der := range decodeRoots(roots) {
		known[string(der)] = true
	}
	for _, path := range paths {
		for _, der := range decodeRoots(readInside(pid, path)) {
			if !known[string(der)] {
				known[string(der)] = true
				roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
			}
		}
	}
	return roots
}

// readInside reads a regular file in the root of a process. One that cannot be read adds no trust.
func readInside(pid int, path string) []byte {
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", pid), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer root.Close()
	fd, err := unix.Openat2(int(root.Fd()), path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	var fs unix.Statfs_t
	// The kernel's files would be read with our rights, and some wait for ever.
	if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size == 0 ||
		unix.Fstatfs(fd, &fs) != nil || fs.Type == unix.PROC_SUPER_MAGIC || fs.Type == unix.SYSFS_MAGIC {
		return nil
	}
	text, _ := files.ReadAtMost(fmt.Sprint("/proc/self/fd/", fd), maxRootsFile)
	return text
}
