package layout

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// systemDirs hold the distribution's programs. Most are links into /usr.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// etcEntries are what programs need of /etc. None holds a credential or says
// who the user is. /etc/profile would reset PATH.
var etcEntries = []string{
	"alternatives", "ld.so.cache", "localtime", "timezone", "os-release", "debian_version",
	"services", "protocols", "mime.types", "terminfo", "inputrc", "fonts",
	"ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
	"pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust/extracted", "crypto-policies",
	"java", "java-*", "maven/m2.conf", "maven/logging", "python3", "python3.*",
}

func isSystem(path string) bool {
	return slices.ContainsFunc(systemDirs, func(dir string) bool { return files.Within(path, dir) })
}

func (s *Sandbox) showSystem() error {
	show := func(path string) {
		s.Layout.Binds = append(s.Layout.Binds, spec.Bind{Source: files.Real(path), Destination: path})
	}
	// A link that leads into /usr stays a link: Java and others read the time
	// zone's name from /etc/localtime.
	showOrLink := func(path string) {
		if target := files.Real(path); target != path && files.Within(target, "/usr") {
			s.links[path] = target
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			show(path)
		} else if err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
			s.copies = append(s.copies, path) // several times quicker than a mount
		}
	}
	if s.Policy.Image == "" {
		for _, dir := range systemDirs {
			showOrLink(dir)
		}
		for _, pattern := range etcEntries {
			matches, _ := filepath.Glob("/etc/" + pattern) // the patterns are valid
			for _, path := range matches {
				showOrLink(path)
			}
		}
	}
	if s.Policy.Mode() == spec.NetFull && files.Exists("/etc/hosts") {
		show("/etc/hosts")
	}
	if s.Policy.Image != "" {
		return s.bindPublic(s.self, pid1.ImagePath)
	}
	s.links["/etc/mtab"] = "/proc/self/mounts"
	return s.bindPublic(s.self, pid1.Path)
}
