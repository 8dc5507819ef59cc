package toolchain

import (
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// addDir adds a directory of PATH, given by that name and by its real one.
func (s *Search) addDir(name, real string) {
	if !files.Exists(real + "/.") {
		return
	}
	if !s.shows(real) && lacksModes(real) {
		s.leaveOut(name, errors.New("its file system cannot tell programs from other files\n"+
			"hint: show it with --tool, or take it off PATH"))
		return
	}
	s.names = append(s.names, name)
	if !s.first("dir", real) {
		return
	}
	if links, ok := s.sandbox.System[real]; ok {
		s.addSystemLinks(real, links())
		return
	}
	s.addInstallation(real)
	// The scripts of an installation have their interpreter in it, or on PATH.
	ownScripts := s.shows(real) && !s.sandbox.Has(real) && s.isInstalled(real)
	if !s.shows(real) {
		s.showPrograms(real)
	}
	for _, entry := range s.list(real) {
		s.addName(real, entry.Name())
		if entry.Type() == fs.ModeSymlink || !ownScripts {
			s.AddProgram(filepath.Join(real, entry.Name()))
		}
	}
	if real == s.real(filepath.Join(s.sandbox.Home, ".local/bin")) {
		s.addUserSites()
	}
}

// addName notes a program of PATH, unless one of that name comes before it.
func (s *Search) addName(dir, name string) {
	if s.programs[name] == "" {
		s.programs[name] = filepath.Join(dir, name)
	}
}

func (s *Search) showPrograms(dir string) {
	if s.first("programs", dir) {
		s.showOnly(dir, func(e fs.DirEntry) bool { return isProgram(filepath.Join(dir, e.Name())) })
	}
}

// addSystemLinks adds the programs elsewhere that a directory of the distribution's links to.
// It has hundreds of links, so most are judged by their text alone.
func (s *Search) addSystemLinks(dir string, links []link) {
	for _, link := range links {
		if !s.sandbox.Has(link.target) || files.Within(link.target, "/usr/local") || s.isLinkedPackage(link.target) {
			s.addName(dir, link.name)
			s.AddProgram(dir + "/" + link.name)
		}
	}
}

// isLinkedPackage reports whether npm link has put a checkout at a path among the system's files.
func (s *Search) isLinkedPackage(path string) bool {
	return strings.Contains(path, "/node_modules/") && !s.sandbox.Has(s.real(path))
}

// AddProgram adds an executable file, with its installation and its interpreter.
func (s *Search) AddProgram(name string) {
	real, ok := s.follow(name)
	if !isProgram(real) {
		return
	}
	if !ok {
		if s.shows(real) {
			s.names = append(s.names, name)
		} else {
			s.leaveOut(name, errWritable(real))
		}
		return
	}
	if name != real {
		s.names = append(s.names, name)
	}
	if !s.first("program", real) {
		return
	}
	s.addInstallation(filepath.Dir(real))
	s.show(real)
	head := readHead(real)
	if strings.HasPrefix(head, elf.ELFMAG) {
		s.addLibraries(real)
	}
	switch interpreter := interpreterOf(head); {
	case !filepath.IsAbs(interpreter) || s.seen["interpreter"+interpreter]:
	case s.leavesProject(real, s.real(filepath.Dir(interpreter))) && !s.shows(s.real(interpreter)):
		s.leaveOut(name, errWritable(interpreter))
	case s.first("interpreter", interpreter):
		// A virtual environment's python is a link, and it needs what lies around both ends.
		if dir, ok := s.follow(filepath.Dir(interpreter)); ok {
			s.addInstallation(dir)
		}
		s.AddProgram(interpreter)
	}
}

// CheckCommand names a command that is left out for not being executable. Inside, it would only seem to be missing.
func (s *Search) CheckCommand(name string) {
	path := s.pathOf(name)
	if path == "" || s.shows(s.real(path)) || !files.IsRegular(s.real(path)) {
		return
	}
	if _, err := exec.LookPath(name); err != nil {
		s.leaveOut(path, errors.New("it is not executable\nhint: "+shellquote.Join("chmod", "+x", path)))
	}
}

// pathOf returns the file that a command's name stands for, or "" if that is unknown or the distribution's.
func (s *Search) pathOf(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return s.programs[name]
}

func errWritable(target string) error {
	return fmt.Errorf("a sandbox could have made it lead to %q\nhint: if you trust that, show it with --tool", target)
}

// checkWritableDir names what cannot run of a directory whose links are not followed.
// Otherwise the next program of that name on PATH would run in its place, without a word.
func (s *Search) checkWritableDir(name string) {
	dir := s.real(name)
	entries := readDir(dir)
	if len(entries) > 0 && !s.shows(dir) {
		s.leaveOut(name, errWritable(dir))
		return
	}
	s.names = append(s.names, name)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		link := filepath.Join(dir, entry.Name())
		switch target := s.real(link); {
		case s.sandbox.CanWrite(target) || !isProgram(target):
		case s.shows(target):
			s.names = append(s.names, link)
		case s.first("left out", target):
			s.leaveOut(link, errWritable(target))
		}
	}
}

// isProgram reports whether a path leads to a file that can be run, and is not a credential with a careless mode.
func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 &&
		!slices.Contains(credentialFiles, filepath.Base(path))
}

// readHead returns the beginning of a file, by which the kernel knows how to run it.
func readHead(program string) string { return readStart(program, make([]byte, 512)) }

// readText returns as much of a script or of settings as is worth searching.
func readText(path string) string { return readStart(path, make([]byte, 64<<10)) }

// readStart takes three system calls, and does not wait for a FIFO.
func readStart(path string, buffer []byte) string {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, buffer)
	return string(buffer[:max(n, 0)])
}

// interpreterOf returns what the first line of a script names.
func interpreterOf(head string) string {
	script, ok := strings.CutPrefix(head, "#!")
	first, second, _ := strings.Cut(script, "\n")
	// pip and uv write this where the path is long or has a space.
	if quoted, long := strings.CutPrefix(second, "'''exec' "); ok && long && quoted != "" {
		if quote := quoted[:1]; quote == `'` || quote == `"` {
			path, _, _ := strings.Cut(quoted[1:], quote)
			return path
		}
		first = quoted
	}
	if words := strings.Fields(first); ok && len(words) > 0 {
		return words[0]
	}
	return ""
}

// lacksModes reports whether every file in a directory may look executable, as on the Windows drives of WSL.
func lacksModes(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && slices.Contains([]uint32{
		unix.V9FS_MAGIC, unix.MSDOS_SUPER_MAGIC, unix.EXFAT_SUPER_MAGIC,
	}, uint32(stat.Type))
}

// addUserSites adds the modules that the scripts of pip install --user import.
func (s *Search) addUserSites() {
	lib := filepath.Join(s.sandbox.Home, ".local/lib")
	for _, entry := range readDir(lib) {
		site := filepath.Join(lib, entry.Name(), "site-packages")
		if real, ok := s.follow(site); ok && strings.HasPrefix(entry.Name(), "python") && files.Exists(real) {
			s.show(real)
			s.names = append(s.names, site)
			s.view.UserSites = append(s.view.UserSites, filepath.Join(".local/lib", entry.Name(), "site-packages"))
		}
	}
}
