// Package rootfs makes a sandbox's root file system: an empty one or an image, with generated files in it.
package rootfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// maxAccounts bounds an image's /etc/passwd and /etc/group.
const maxAccounts = 1 << 20

// Root is the resource for a sandbox's root.
type Root struct {
	Dir     string `json:"dir"`
	Content `json:"-"`
}

// Content is what a root holds. Its paths are absolute.
type Content struct {
	// User owns it all, and will make the mount points.
	User spec.User
	// Image, if set, lies below a writable layer in memory of the size Writable.
	Image    *image.Image
	Writable spec.Size
	// Files has the text of each. The image's other accounts are added to /etc/passwd and /etc/group.
	Files map[string]string
	// Copies are files of the host's, and Dirs are empty.
	Copies, Dirs []string
	// Links has the target of each.
	Links map[string]string
}

// Path returns where the root of a run goes. Root's sandboxes run as another
// user, who could not reach it in a state directory that is private.
func Path(r *store.Run) string {
	if host.Privileged() {
		return filepath.Join(files.Real(host.SystemRunDir), ".rootfs-"+r.ID())
	}
	return filepath.Join(files.Real(r.Root), r.Name, "rootfs-"+r.ID())
}

// Kind implements [store.Resource].
func (*Root) Kind() string { return "rootfs" }

// Prepare implements [store.Resource].
func (root *Root) Prepare(context.Context, *store.Run) error {
	if host.Privileged() {
		// The sandbox's user must pass through it, to mount its root.
		if err := os.MkdirAll(filepath.Dir(root.Dir), 0o711); err != nil {
			return err
		}
		if err := os.Chmod(filepath.Dir(root.Dir), 0o711); err != nil {
			return err
		}
	}
	if err := os.Mkdir(root.Dir, 0o755); err != nil {
		return err
	}
	if err := os.Chown(root.Dir, int(root.User.UID), int(root.User.GID)); err != nil {
		return err
	}
	if root.Image != nil {
		if err := root.Image.Mount(root.Dir, root.Writable, root.User); err != nil {
			return err
		}
	}
	if err := root.generate(); err != nil {
		return fmt.Errorf("generate the sandbox's root: %w", err)
	}
	return nil
}

// Attach takes the image's mount off the host, now that the sandbox has its own copy of it.
func (root *Root) Attach(context.Context, *store.Run, int) error {
	if root.Image != nil {
		files.Unmount(root.Dir)
	}
	return nil
}

// Release implements [store.Resource].
func (root *Root) Release(*store.Run, store.Outcome) (err error) {
	files.Unmount(root.Dir)
	// A first process whose parent was killed makes mount points until it finds out.
	for range 1000 {
		if err = os.RemoveAll(root.Dir); !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func (root *Root) generate() error {
	dir, err := os.OpenRoot(root.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	w := writer{dir, root.User}
	for _, source := range root.Copies {
		content, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		if err := w.write(source, string(content)); err != nil {
			return err
		}
	}
	for name, content := range root.Files {
		if name == "/etc/passwd" || name == "/etc/group" {
			theirs, _ := safefs.ReadFile(dir, name[1:], maxAccounts) // an image need not have any
			content = mergeAccounts(content, string(theirs))
		}
		if err := w.write(name, content); err != nil {
			return err
		}
	}
	for name, target := range root.Links {
		if err := w.link(name, target); err != nil {
			return err
		}
	}
	for _, name := range root.Dirs {
		if err := w.mkdir(name); err != nil {
			return err
		}
	}
	return nil
}

// mergeAccounts adds to our lines of /etc/passwd or /etc/group those of theirs that have another name and id.
func mergeAccounts(ours, theirs string) string {
	names, ids := map[string]bool{}, map[string]bool{}
	var merged strings.Builder
	for line := range strings.Lines(ours + theirs) {
		fields := strings.Split(line, ":")
		if len(fields) > 2 && !names[fields[0]] && !ids[fields[2]] {
			names[fields[0]], ids[fields[2]] = true, true
			merged.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return merged.String()
}

// writer makes files of a user's at absolute paths in a root.
type writer struct {
	root *os.Root
	user spec.User
}

func (w writer) write(name, content string) error {
	if err := w.makeRoom(name); err != nil {
		return err
	}
	if err := w.root.WriteFile("."+name, []byte(content), 0o644); err != nil {
		return err
	}
	return w.chown(name)
}

func (w writer) link(name, target string) error {
	if err := w.makeRoom(name); err != nil {
		return err
	}
	return w.root.Symlink(target, "."+name)
}

// makeRoom removes the image's file of a name, or else makes its directory.
func (w writer) makeRoom(name string) error {
	if w.root.Remove("."+name) == nil {
		return nil
	}
	return w.mkdir(path.Dir(name))
}

func (w writer) mkdir(dir string) error {
	if _, err := w.root.Stat("." + dir); err == nil || dir == "/" {
		return err
	}
	if err := w.mkdir(path.Dir(dir)); err != nil {
		return err
	}
	if err := w.root.Mkdir("."+dir, 0o755); err != nil {
		return err
	}
	return w.chown(dir)
}

func (w writer) chown(name string) error {
	return w.root.Lchown("."+name, int(w.user.UID), int(w.user.GID))
}
