package image

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// SnapshotPrefix starts a value of the image key that names a snapshot.
const SnapshotPrefix = "snapshot:"

// maxLayers is about what the options of one mount can name.
const maxLayers = 200

// Snapshot is a writable layer that is to be kept as an image.
type Snapshot struct {
	Name string
	// Base is the image below Layer.
	Base  Image
	Layer *os.File
	// Skip has the files that the runtime put there.
	Skip Stamps
	// Pause is called before the files are read, and returns what to call after.
	Pause func() (resume func() error, err error)
}

// Save adds the snapshot to the store. Its layer is a copy, which no later change reaches.
func (s Snapshot) Save() (Image, error) {
	if ok, _ := regexp.MatchString(`^\w[\w.-]{0,127}$`, s.Name); !ok { // the pattern is valid
		return Image{}, fmt.Errorf("%q is not a name for a snapshot\n"+
			"hint: use up to 128 letters, digits and _ . -, as in a tag", s.Name)
	}
	if len(s.Base.Layers) >= maxLayers {
		return Image{}, fmt.Errorf("its image has %d layers already\nhint: start from an earlier snapshot", maxLayers)
	}
	hold, err := Hold()
	if err != nil {
		return Image{}, err
	}
	defer hold.Close()
	ref := SnapshotPrefix + s.Name
	turn, err := os.OpenFile(storePath("partial", ref+".lock"), os.O_CREATE, 0o600)
	if err != nil {
		return Image{}, err
	}
	defer turn.Close()
	if err := files.Flock(turn, unix.LOCK_EX); err != nil {
		return Image{}, err
	}
	if _, err := read(refPath(ref, spec.IDs{})); err == nil {
		return Image{}, fmt.Errorf("there is a %s already\nhint: remove it first: aisb-runtime image prune %[1]s", ref)
	}
	name := fmt.Sprintf("%x", sha256.Sum256([]byte(rand.Text())))
	var copied summary
	err = addLayer(name, func(dir string) (err error) {
		copied, err = s.copyTo(dir + "/" + filesName)
		return err
	})
	if err != nil {
		return Image{}, err
	}
	var root unix.Stat_t
	if err := unix.Fstat(int(s.Layer.Fd()), &root); err != nil {
		return Image{}, os.NewSyscallError("fstat", err)
	}
	img := s.Base
	img.RootMode = root.Mode&^unix.S_IFMT | 0o111 // PID 1 must enter it, and is not root
	img.Version, img.Ref, img.Pulled = version, ref, time.Now().UTC()
	content := fmt.Appendf(nil, "%s %s %o", s.Base.Digest, copied.Sum, img.RootMode)
	img.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	img.Layers, img.Bytes = append(slices.Clip(img.Layers), name), img.Bytes+copied.Bytes
	return img, files.WriteJSON(refPath(ref, spec.IDs{}), img)
}

func (s Snapshot) copyTo(dir string) (copied summary, err error) {
	resume, err := s.Pause()
	if err != nil {
		return copied, err
	}
	defer func() {
		if resumeErr := resume(); err == nil {
			err = resumeErr
		}
	}()
	if host.Privileged() {
		return copyLayer(s.Layer, dir, s.Skip)
	}
	answer, err := job{Dir: dir, Copy: true, Skip: s.Skip}.inHelper(s.Base.IDs.First, s.Layer)
	if err != nil {
		return copied, err
	}
	err = json.Unmarshal(answer, &copied)
	return copied, err
}
