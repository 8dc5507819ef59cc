package layout

import (
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/etc"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
)

// publicEtc are shown as they are: generated or edited, and public. None holds a credential or says who the user is.
var publicEtc = []string{
	"alternatives", "ld.so.cache", "localtime", "timezone", "os-release", "services", "protocols", "shells",
	"ssl/certs", "ssl/cert.pem", "ssl/ca-bundle.pem", "ssl/openssl.cnf", "ca-certificates/extracted",
	"pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "pki/ca-trust/extracted", "crypto-policies",
	"ssh/ssh_known_hosts", "java-*/security/java.security", "python3/debian_config", "texmf/web2c/texmf.cnf",
}

// commonEtc stand in for the packages' files where their checksums are unknown.
var commonEtc = []string{
	"mime.types", "inputrc", "fonts", "java", "java-*", "maven/m2.conf", "maven/logging", "python3", "python3.*",
	"matplotlibrc",
}

func (s *Sandbox) showEtc() {
	patterns := publicEtc
	if s.etc = etc.Plan(s.Layout.User); s.etc != nil {
		s.Layout.Etc = s.etc.Files()
	} else {
		patterns = slices.Concat(publicEtc, commonEtc)
	}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob("/etc/" + pattern) // the patterns are valid
		for _, path := range matches {
			s.showPublic(path)
		}
	}
}

// addEtcMountPoints makes room for the mounts in /etc, which is read-only by the time that they are made.
func (s *Sandbox) addEtcMountPoints(content *rootfs.Content) {
	if s.etc == nil {
		return
	}
	content.Files["/etc/resolv.conf"] = ""
	// The gate's CA is mounted wherever the host's roots really are.
	if roots := files.Real(host.RootsFile()); files.Within(roots, "/etc") && !s.shows(roots) &&
		!slices.Contains(s.copies, roots) {
		content.Files[roots] = ""
	}
	for _, b := range s.Layout.Binds {
		switch {
		case !files.Within(b.Destination, "/etc"):
		case files.Exists(b.Source + "/."):
			content.Dirs = append(content.Dirs, b.Destination)
		default:
			content.Files[b.Destination] = ""
		}
	}
}
