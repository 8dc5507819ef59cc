package workspace

import (
	"cmp"
	"os"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
)

const maxAccounts = 1 << 20

// findImage gets the image, unless the sandbox is only supposed.
func (w *Workspace) findImage() (err error) {
	switch {
	case w.Policy.Image == "":
	case w.Supposed:
		w.Image, _, err = image.Cached(w.Policy.Image)
	default:
		if w.imageHold, err = image.Hold(); err == nil {
			w.Image, err = image.Fetch(w.Policy, w.Layout.User)
		}
		w.Staging = append(w.Staging, w.Rootfs)
	}
	return err
}

func (w *Workspace) mountImage() error {
	if w.Policy.Image == "" {
		return nil
	}
	return w.Image.Mount(w.Rootfs, w.Policy.TmpSize(w.Host), w.Layout.User)
}

// imagePath returns the image's PATH, or the usual one.
func (w *Workspace) imagePath() string {
	path := ""
	for _, entry := range w.Image.Env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			path = value
		}
	}
	return cmp.Or(path, strings.Join(systemPath, ":"))
}

// withAccounts adds to our lines of /etc/passwd or /etc/group those of the image
// that have another name and id.
func withAccounts(root *os.Root, file, ours string) string {
	taken := map[string]bool{}
	theirs, _ := safefs.ReadFile(root, file, maxAccounts) // an image need not have any
	var merged strings.Builder
	for line := range strings.Lines(ours + string(theirs)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && !taken[fields[0]] && !taken[":"+fields[2]] {
			taken[fields[0]], taken[":"+fields[2]] = true, true
			merged.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return merged.String()
}
