package workspace

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// makeRoot makes the root file system: an empty one or the image, and in it the
// generated files.
func (w *Workspace) makeRoot() error {
	if host.Privileged() {
		// The sandbox's user must pass through it, to mount its root.
		if err := errors.Join(os.MkdirAll(filepath.Dir(w.Rootfs), 0o711), os.Chmod(filepath.Dir(w.Rootfs), 0o711)); err != nil {
			return err
		}
	}
	if err := errors.Join(os.RemoveAll(w.Rootfs), os.Mkdir(w.Rootfs, 0o755), w.hand(w.Rootfs)); err != nil {
		return err
	}
	if err := w.mountImage(); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.Rootfs)
	if err != nil {
		return err
	}
	defer root.Close()
	r := rootWriter{root, w.Layout.User}
	for name, content := range w.generated(root) {
		err = errors.Join(err, r.write(name, content))
	}
	for _, source := range w.copies {
		content, readErr := os.ReadFile(source)
		err = errors.Join(err, readErr, r.write(source, string(content)))
	}
	for _, preset := range w.Policy.AllowedPresets() {
		for name, content := range preset.Files {
			err = errors.Join(err, r.write(name, content))
		}
	}
	for name, target := range w.links {
		err = errors.Join(err, r.clear(name), root.Symlink(target, "."+name))
	}
	if len(w.Guard.Masks) > 0 {
		err = errors.Join(err, r.mkdir(guard.Lobby))
	}
	if err != nil {
		return fmt.Errorf("generate the sandbox's root: %w", err)
	}
	return nil
}

func (w *Workspace) generated(root *os.Root) map[string]string {
	uid := spec.SandboxUID
	if w.Policy.KeepRoot {
		uid = 0
	}
	passwd := fmt.Sprintf("sandbox:x:%d:%[1]d::%s:%s\nnobody:x:65534:65534::/nonexistent:/bin/false\n", uid, spec.SandboxHome, w.shell())
	group := fmt.Sprintf("sandbox:x:%d:\nnogroup:x:65534:\n", uid)
	generated := map[string]string{
		"/etc/passwd":        withAccounts(root, "etc/passwd", passwd),
		"/etc/group":         withAccounts(root, "etc/group", group),
		"/etc/hosts":         "127.0.0.1 localhost " + spec.SandboxHostname + "\n::1 localhost ip6-localhost\n",
		"/etc/hostname":      spec.SandboxHostname + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	}
	if w.Policy.Image == "" {
		generated["/etc/gitconfig"] = w.identity()
	} else {
		generated["/etc/resolv.conf"] = "" // to mount on; an image's may be a link that dangles
	}
	// Or git add -A would commit the empty file, and a checkout empty the real one.
	if masks := w.Guard.Masks; len(masks) > 0 {
		generated["/etc/gitconfig"] += "[core]\n\texcludesFile = /etc/gitignore\n"
		generated["/etc/gitignore"] = "/" + strings.Join(masks, "\n/") + "\n"
	}
	return generated
}

// hand gives a path to the sandbox's user.
func (w *Workspace) hand(path string) error {
	return os.Chown(path, int(w.Layout.User.UID), int(w.Layout.User.GID))
}

// rootWriter makes files at absolute paths in a root, for a user who will make
// the mount points among them.
type rootWriter struct {
	root *os.Root
	user spec.User
}

func (r rootWriter) write(name, content string) error {
	return errors.Join(r.clear(name), r.root.WriteFile("."+name, []byte(content), 0o644), r.hand(name))
}

// clear makes room for a file, where an image may have one.
func (r rootWriter) clear(name string) error {
	if r.root.Remove("."+name) == nil {
		return nil
	}
	return r.mkdir(path.Dir(name))
}

func (r rootWriter) mkdir(dir string) error {
	if _, err := r.root.Stat("." + dir); err == nil || dir == "/" {
		return err
	}
	return errors.Join(r.mkdir(path.Dir(dir)), r.root.Mkdir("."+dir, 0o755), r.hand(dir))
}

func (r rootWriter) hand(name string) error {
	return r.root.Lchown("."+name, int(r.user.UID), int(r.user.GID))
}
