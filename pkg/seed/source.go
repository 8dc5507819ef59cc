package seed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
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

func (b *Bridge) listFiles(dir string, a Agent, shows func(path string) bool) error {
	loginFile := a.Login
	logins, _ := os.Stat(filepath.Join(dir, loginFile)) // there may be none
	var visit func(name, bounds string) error
	visit = func(name, bounds string) error {
		source := filepath.Join(dir, name)
		info, err := os.Stat(source)
		if errors.Is(err, fs.ErrNotExist) || slices.Contains([]string{".git", loginFile}, path.Base(name)) ||
			os.SameFile(info, logins) {
			return nil
		}
		if err != nil {
			return err
		}
		isGuard := slices.Contains(a.Guards, firstSegment(name))
		switch {
		case isKeyFile(path.Base(name)) && !info.IsDir():
			b.leaveOut("%s, which may hold keys", source)
			return nil
		case !info.IsDir():
			return b.addFile(File{Name: name, Source: source, Forced: isGuard}, info)
		case isGuard && path.Base(name) == dependencies && shows(source):
			b.Files = append(b.Files, File{Name: name, Link: source})
			return nil
		}
		if strings.Count(name, "/") == 1 {
			if bounds, err = filepath.EvalSymlinks(source); err != nil {
				return err
			}
		}
		entries, err := os.ReadDir(source)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			// A skill may be anyone's work, so its own links must stay in it.
			link := filepath.Join(source, entry.Name())
			if bounds != "" && entry.Type() == fs.ModeSymlink &&
				!isFileIn(link, bounds) {
				b.leaveOut("%s is a link that does not lead to a file in %s", link, bounds)
			} else if err := visit(path.Join(name, entry.Name()), bounds); err != nil {
				return err
			}
		}
		return nil
	}
	for _, name := range a.names() {
		if err := visit(name, ""); err != nil {
			return fmt.Errorf("bridge %s: %w", filepath.Join(dir, name), err)
		}
	}
	return nil
}

func isFileIn(link, dir string) bool {
	target, _ := filepath.EvalSymlinks(link) // empty if it dangles
	info, err := os.Stat(target)
	return err == nil && !info.IsDir() && strings.HasPrefix(target, dir+"/")
}

func (b *Bridge) addFile(f File, info fs.FileInfo) error {
	if err := checkFile(info); err != nil && f.Forced && isScript(f.Name) {
		return lostGuard(f.Source, fmt.Errorf("it %w", err))
	} else if err != nil {
		b.leaveOut("%s %v", f.Source, err)
		return nil
	}
	if len(b.Files) == maxFiles {
		return fmt.Errorf("there are more than %d files\n"+
			"hint: move large skills to ~/.agents/skills, which is mounted and not copied", maxFiles)
	}
	f.Executable, f.Stamp = info.Mode()&0o100 != 0, stampOf(info)
	b.Files = append(b.Files, f)
	return nil
}

func stampOf(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%x-%x-%x", stat.Ino, stat.Size, stat.Ctim.Nano())
}
