package gate

import (
	"encoding/pem"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// An image may trust a company's root that the host does not. Its programs are
// led to our file of roots, so that must hold the image's too.

const maxRootsFile = 4 << 20

// rootsFiles returns where a container keeps roots: in its distribution's bundle, and
// in what its variables named before they were changed to name [spec.TrustFile].
func rootsFiles(before, after []string) []string {
	paths := host.RootBundles()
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
		for _, der := range decodeRoots(safefs.ReadInRoot(pid, path, maxRootsFile)) {
			if !known[string(der)] {
				known[string(der)] = true
				roots = append(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
			}
		}
	}
	return roots
}
