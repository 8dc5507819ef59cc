package toolchain

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const alternatives = "/etc/alternatives/"

// System has the links in the distribution's directories of programs, by directory.
type System map[string]func() []link

// ReadSystem returns at once. It reads /usr/bin in the background, as that takes half of a search's time.
func ReadSystem() System {
	system := System{}
	for _, dir := range []string{"/usr/bin", "/usr/sbin", "/bin", "/sbin"} {
		system[dir] = sync.OnceValue(func() []link { return outwardLinks(dir) })
	}
	go system["/usr/bin"]()
	return system
}

type link struct{ name, target string }

// outwardLinks returns the links that lead out of a directory, with the alternatives resolved.
func outwardLinks(dir string) (links []link) {
	f, err := os.Open(dir + "/.")
	if err != nil {
		return nil
	}
	defer f.Close()
	entries, _ := f.ReadDir(-1) // what cannot be read holds no program for us
	fd, buffer := int(f.Fd()), make([]byte, unix.PathMax)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		n, err := unix.Readlinkat(fd, entry.Name(), buffer)
		if err != nil || !bytes.ContainsRune(buffer[:n], '/') {
			continue
		}
		target := absolute(dir, string(buffer[:n]))
		if strings.HasPrefix(target, alternatives) {
			target, _ = readLink(target)
		}
		if filepath.Dir(target) != dir {
			links = append(links, link{entry.Name(), target})
		}
	}
	return links
}
