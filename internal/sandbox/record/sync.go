package record

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// syncTree puts a draft on the disk.
func syncTree(root *os.Root) error {
	paths, size := []string{root.Name()}, int64(0)
	err := safefs.Walk(root, func(e safefs.Entry) error {
		if info, err := e.Dir.Lstat(e.Name); err == nil && e.Type&^fs.ModeDir == 0 {
			paths, size = append(paths, filepath.Join(root.Name(), e.Path)), size+info.Size()
		}
		return e.Err
	})
	if err != nil {
		return err
	}
	dir, err := root.Open(".")
	if err != nil {
		return err
	}
	defer dir.Close()
	if files.SyncMany(dir, paths, size) != nil { // the sandbox chose the paths, and one may be too long to open
		return files.Syncfs(root)
	}
	return nil
}
