package image

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Dir is a directory of an image as an overlay would show it, read without
// mounting one. It lists the layers' directories of that name, the highest first.
type Dir []string

// File is a file in a [Dir].
type File struct {
	fs.FileInfo
	// Path is where the host has it.
	Path string
	// Dir is set for a directory.
	Dir Dir
}

// Root returns the image's top directory.
func (img Image) Root() (root Dir) {
	for _, layer := range slices.Backward(img.Layers) {
		if dir := layerFiles(layer); !slices.Contains(root, dir) { // overlayfs takes each once
			root = append(root, dir)
		}
	}
	return root
}

// IsWhiteout reports whether a file of a layer stands for a deletion.
func IsWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && safefs.Stat(info).Rdev == 0
}

// Lookup returns the file of a name, without following it.
func (d Dir) Lookup(name string) (f File, err error) {
	for _, dir := range d {
		path := dir + "/" + name
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return f, err
		}
		if f.FileInfo == nil && !IsWhiteout(info) {
			f.FileInfo, f.Path = info, path
		}
		if !info.IsDir() {
			break
		}
		f.Dir = append(f.Dir, path)
		var mark [1]byte
		if n, _ := unix.Lgetxattr(path, safefs.OpaqueAttribute, mark[:]); n == 1 && mark[0] == 'y' {
			break
		}
	}
	if f.FileInfo == nil {
		return f, fs.ErrNotExist
	}
	return f, nil
}

// Walk visits all that is below d. Each path starts with prefix.
func (d Dir) Walk(prefix string, visit func(path string, f File)) error {
	var names []string
	for _, dir := range d {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		f, err := d.Lookup(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		visit(prefix+name, f)
		if err := f.Dir.Walk(prefix+name+"/", visit); err != nil {
			return err
		}
	}
	return nil
}

// Resolve follows the links of a path as a process whose root is d would. It
// returns the path without links, and the file if there is one.
func (d Dir) Resolve(name string) (resolved string, f File, err error) {
	const maxLinks = 40
	resolved = "/"
	dirs := map[string]File{resolved: {Dir: d}}
	f = dirs[resolved]
	for rest, links := name, 0; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, part)
		if known, ok := dirs[next]; ok {
			resolved, f = next, known
			continue
		}
		if f, err = f.Dir.Lookup(part); err != nil {
			return path.Join(next, rest), f, err
		}
		if f.Mode()&fs.ModeSymlink == 0 {
			resolved, dirs[next] = next, f
			continue
		}
		links++
		target, err := os.Readlink(f.Path)
		if err != nil || links > maxLinks {
			return next, File{}, errors.Join(err, unix.ELOOP)
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		f, rest = dirs[resolved], target+"/"+rest
	}
	return resolved, f, nil
}

// ReadFile reads a regular file of at most limit bytes.
func (d Dir) ReadFile(name string, limit int64) ([]byte, error) {
	_, f, err := d.Resolve(name)
	if err != nil {
		return nil, err
	}
	if f.FileInfo == nil || !f.Mode().IsRegular() || f.Size() > limit {
		return nil, fmt.Errorf("the image's %s is not a regular file of at most %d bytes", name, limit)
	}
	return files.ReadAtMost(f.Path, limit)
}
