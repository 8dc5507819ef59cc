package workspace

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/files"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/initproc"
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

func (w *Workspace) showSystem() error {
	show := func(path string) {
		w.Layout.Binds = append(w.Layout.Binds, spec.Bind{Source: files.Real(path), Destination: path})
	}
	// A link that leads into /usr stays a link: Java and others read the time
	// zone's name from /etc/localtime.
	showOrLink := func(path string) {
		if target := files.Real(path); target != path && files.Within(target, "/usr") {
			w.links[path] = target
		} else if info, err := os.Stat(path); err == nil && info.IsDir() {
			show(path)
		} else if err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
			w.copies = append(w.copies, path) // several times quicker than a mount
		}
	}
	for _, dir := range systemDirs {
		showOrLink(dir)
	}
	for _, pattern := range etcEntries {
		matches, _ := filepath.Glob("/etc/" + pattern) // the patterns are valid
		for _, path := range matches {
			showOrLink(path)
		}
	}
	if w.Policy.Mode() == spec.NetFull && files.Exists("/etc/hosts") {
		show("/etc/hosts")
	}
	w.links["/etc/mtab"] = "/proc/self/mounts"
	return w.bindPublic(w.self, initproc.Path)
}

// Furnish makes the generated root, and enters the home.
func (w *Workspace) Furnish() error {
	uid := spec.SandboxUID
	if w.Policy.KeepRoot {
		uid = 0
	}
	generated := map[string]string{
		"passwd":        fmt.Sprintf("sandbox:x:%d:%[1]d::%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n", uid, spec.SandboxHome, shell()),
		"group":         fmt.Sprintf("sandbox:x:%d:\nnogroup:x:65534:\n", uid),
		"hosts":         "127.0.0.1 localhost " + spec.SandboxHostname + "\n::1 localhost ip6-localhost\n",
		"gitconfig":     w.identity(),
		"hostname":      spec.SandboxHostname + "\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	}
	if host.Privileged() {
		// The sandbox's user must pass through it, to mount its root.
		if err := errors.Join(os.MkdirAll(filepath.Dir(w.Rootfs), 0o711), os.Chmod(filepath.Dir(w.Rootfs), 0o711)); err != nil {
			return err
		}
	}
	err := os.RemoveAll(w.Rootfs)
	for name, content := range generated {
		err = errors.Join(err, w.write("/etc/"+name, content))
	}
	for _, source := range w.copies {
		content, readErr := os.ReadFile(source)
		err = errors.Join(err, readErr, w.write(source, string(content)))
	}
	for _, preset := range w.Policy.AllowedPresets() {
		for path, content := range preset.Files {
			err = errors.Join(err, w.write(path, content))
		}
	}
	for path, target := range w.links {
		path = filepath.Join(w.Rootfs, path)
		err = errors.Join(err, w.mkdir(filepath.Dir(path)), os.Symlink(target, path))
	}
	if err != nil {
		return fmt.Errorf("generate the sandbox's root: %w", err)
	}
	return w.enterHome()
}

// write makes a file in the generated root.
func (w *Workspace) write(path, content string) error {
	path = filepath.Join(w.Rootfs, path)
	return errors.Join(w.mkdir(filepath.Dir(path)), os.WriteFile(path, []byte(content), 0o644), w.hand(path))
}

// mkdir makes a directory and its parents in the generated root.
func (w *Workspace) mkdir(dir string) error {
	if files.Exists(dir) {
		return nil
	}
	if err := w.mkdir(filepath.Dir(dir)); err != nil {
		return err
	}
	return errors.Join(os.Mkdir(dir, 0o755), w.hand(dir))
}

// hand gives a path to the sandbox's user, who makes the mount points.
func (w *Workspace) hand(path string) error {
	return os.Chown(path, int(w.Layout.User.UID), int(w.Layout.User.GID))
}
