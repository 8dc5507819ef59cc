package seed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// dependencies is a directory of packages. That of an extension is too large to copy, so the copy links to the host's.
const dependencies = "node_modules"

// maxFiles keeps the manifest within maxFile.
const maxFiles = 10_000

// Links returns the links in the host's directory that the bridge follows: a
// bridged name, or an entry of one, such as a skill. What they lead to must be
// as far out of a container's reach as dir itself.
func Links(dir string) []string {
	return linksIn(dir, append([]string{settingsFile, modelsFile, keybindingsFile, "mcp.json"}, PiAgent().names()...))
}

func linksIn(dir string, names []string) (links []string) {
	for _, name := range names {
		name = filepath.Join(dir, name)
		info, err := os.Lstat(name)
		if err != nil {
			continue
		}
		if info.Mode().Type() == fs.ModeSymlink {
			links = append(links, name)
		}
		entries, _ := os.ReadDir(name) // a file has none
		for _, entry := range entries {
			if entry.Type() == fs.ModeSymlink {
				links = append(links, filepath.Join(name, entry.Name()))
			}
		}
	}
	return links
}

func (l *loader) listFiles() error {
	login, _ := os.Stat(filepath.Join(l.dir, l.Login)) // there may be none
	for _, name := range l.names() {
		if err := l.visit(name, "", login); err != nil {
			return err
		}
	}
	return nil
}

// visit adds a file, or those below a directory. bounds, if set, is the skill or the like that it is a part of.
func (l *loader) visit(name, bounds string, login fs.FileInfo) error {
	source, base := filepath.Join(l.dir, name), path.Base(name)
	info, err := os.Stat(source)
	isGuard := slices.Contains(l.Guards, firstSegment(name))
	switch {
	case errors.Is(err, fs.ErrNotExist), base == ".git", base == l.Login, os.SameFile(info, login):
		return nil
	case err != nil:
		return fmt.Errorf("bridge the host's files: %w", err)
	case isKeyFile(base) && !info.IsDir():
		l.leaveOut("%s, which may hold keys", source)
		return nil
	case !info.IsDir():
		return l.addFile(File{Name: name, Source: source, Forced: isGuard}, info)
	case isGuard && base == bytecodeDir:
		return nil
	case isGuard && base == dependencies && l.Shows(source):
		l.Files = append(l.Files, File{Name: name, Link: source})
		return nil
	}
	entries, err := os.ReadDir(source)
	if err == nil && strings.Count(name, "/") == 1 {
		bounds, err = filepath.EvalSymlinks(source)
	}
	if err != nil {
		return fmt.Errorf("bridge the host's files: %w", err)
	}
	for _, entry := range entries {
		// A skill may be anyone's work, so its own links must stay in it.
		link := filepath.Join(source, entry.Name())
		if bounds != "" && entry.Type() == fs.ModeSymlink && !isFileIn(link, bounds) {
			l.leaveOut("%s is a link that does not lead to a file in %s", link, bounds)
		} else if err := l.visit(path.Join(name, entry.Name()), bounds, login); err != nil {
			return err
		}
	}
	return nil
}

func isFileIn(link, dir string) bool {
	target, _ := filepath.EvalSymlinks(link) // empty if it dangles
	info, err := os.Stat(target)
	return err == nil && !info.IsDir() && strings.HasPrefix(target, dir+"/")
}

func (l *loader) addFile(f File, info fs.FileInfo) error {
	f.Executable, f.Stamp = info.Mode()&0o100 != 0, stampOf(info)
	if err := checkFile(info); err != nil && f.Forced && isScript(f.Name) {
		return lostGuard(f.Source, fmt.Errorf("it %w", err))
	} else if err != nil {
		l.leaveOut("%s %v", f.Source, err)
		return nil
	}
	if len(l.Files) == maxFiles {
		return fmt.Errorf("there are more than %d files in %s\n"+
			"hint: move large skills to ~/.agents/skills, which is mounted and not copied", maxFiles, l.dir)
	}
	switch err := l.checkText(f); {
	case isObstacle(err):
		return l.omit(f, err)
	case err != nil:
		return fmt.Errorf("bridge the host's files: %w", err)
	}
	l.Files = append(l.Files, f)
	return nil
}

func stampOf(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return stamp(stat.Ino, stat.Size, stat.Ctim.Nano())
}

func stamp(inode uint64, size, changed int64) string {
	return strconv.FormatUint(inode, 16) + "-" + strconv.FormatInt(size, 16) + "-" + strconv.FormatInt(changed, 16)
}

// isCopied reports whether a file or a directory of the host's is among the seed's files.
func (l *loader) isCopied(path string) bool {
	return slices.ContainsFunc(l.Files, func(f File) bool { return strings.HasPrefix(f.Source+"/", path+"/") })
}
