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

func isSystem(path string) bool {
	return slices.ContainsFunc(systemDirs, func(dir string) bool { return files.Within(path, dir) })
}

func (s *Sandbox) showSystem() error {
	if s.Policy.Image == "" {
		for _, dir := range systemDirs {
			s.showPublic(dir)
		}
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
