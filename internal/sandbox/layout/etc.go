package layout

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/etc"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ownEtc are the files that describe the sandbox in place of the host, each with what makes its text.
var ownEtc = map[string]func(*Sandbox) string{
	"/etc/passwd":        (*Sandbox).passwd,
	"/etc/group":         (*Sandbox).group,
	"/etc/machine-id":    (*Sandbox).machineID,
	"/etc/hosts":         fixed("127.0.0.1 localhost " + spec.SandboxHostname + "\n::1 localhost ip6-localhost\n"),
	"/etc/hostname":      fixed(spec.SandboxHostname + "\n"),
	"/etc/nsswitch.conf": fixed("passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n"),
	"/etc/resolv.conf":   fixed(""), // to mount on; an image's may be a link that dangles
}

func fixed(text string) func(*Sandbox) string { return func(*Sandbox) string { return text } }

func (s *Sandbox) passwd() string {
	return fmt.Sprintf(userName+":x:%d:%[1]d::%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n",
		s.Layout.RunAs.UID, spec.SandboxHome, s.shell)
}

func (s *Sandbox) group() string {
	return fmt.Sprintf(userName+":x:%d:\nnogroup:x:65534:\n", s.Layout.RunAs.UID)
}

// machineID lasts as long as the home, where programs keep what they tie to it. The host's id is
// confidential, so it serves only as the key of a hash, as machine-id(5) advises.
func (s *Sandbox) machineID() string {
	key, _ := os.ReadFile("/etc/machine-id") // a host need not have one
	hash := hmac.New(sha256.New, key)
	hash.Write([]byte("aisb-runtime " + cmp.Or(s.Home, s.Run.ID())))
	return fmt.Sprintf("%.16x\n", hash.Sum(nil))
}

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
		matches := []string{"/etc/" + pattern}
		if strings.Contains(pattern, "*") {
			matches, _ = filepath.Glob(matches[0]) // the patterns are valid
		}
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
