package git

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Store returns the directory in which we keep what we know of a project. Its first run makes it.
func Store(project string) string {
	return filepath.Join(files.Real(host.DataDir()), "git", storeName(project))
}

func storeName(project string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(project))) }

// KnownProjects returns a function that reports whether a directory has been a sandbox's project.
func KnownProjects() func(dir string) bool {
	entries, _ := os.ReadDir(filepath.Join(host.DataDir(), "git")) // there is none before the first run
	known := map[string]bool{}
	for _, entry := range entries {
		known[entry.Name()] = true
	}
	return func(dir string) bool { return known[storeName(dir)] }
}
