package layout

import (
	"os"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// systemDirs hold the distribution's programs. Most are links into /usr.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// publicVar are the directories in /var that hold installed software, or the list of it.
var publicVar = []string{
	"/var/lib/dpkg", "/var/lib/rpm", "/var/lib/gems", "/var/lib/ghc", "/var/lib/texmf", "/var/lib/ghostscript",
	"/var/lib/aspell", "/var/lib/dictionaries-common",
}

func isSystem(path string) bool {
	return files.WithinAny(path, systemDirs)
}

func (s *Sandbox) showSystem() error {
	if s.Policy.Image == "" {
		for _, dir := range systemDirs {
			s.showPublic(dir)
		}
		s.showVar()
		s.showEtc()
	}
	if s.Policy.Mode() == spec.NetFull && files.Exists("/etc/hosts") {
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: files.Real("/etc/hosts"), Destination: "/etc/hosts"})
	}
	if s.Policy.Image != "" {
		return s.bindPublic(s.self, pid1.ImagePath)
	}
	s.links["/etc/mtab"] = "/proc/self/mounts"
	return s.bindPublic(s.self, pid1.Path)
}

// showVar shows what programs need of /var, where the caller has not asked for something else.
func (s *Sandbox) showVar() {
	isFree := func(path string) bool {
		return !s.isTaken(path) && !slices.ContainsFunc(s.Policy.Mounts, func(m spec.Mount) bool {
			return files.Within(path, m.Destination) || files.Within(m.Destination, path)
		})
	}
	for _, dir := range publicVar {
		if isFree(dir) {
			s.showPublic(dir)
		}
	}
	if isFree("/var/run") {
		s.links["/var/run"] = "/run"
	}
}

// showPublic shows a file or directory of the system's, if there is one. A link that leads
// into /usr stays a link: Java and others read the time zone's name from /etc/localtime.
func (s *Sandbox) showPublic(path string) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	switch target := files.Real(path); {
	case target != path && files.Within(target, "/usr"):
		s.links[path] = target
	case info.IsDir():
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: target, Destination: path})
	case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
		s.copies = append(s.copies, path) // several times quicker than a mount
	}
}
