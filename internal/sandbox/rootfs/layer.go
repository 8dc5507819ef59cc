package rootfs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// In a layer's directory:
const (
	// storeName holds upper and work. Under a quota, it is a mount.
	storeName, upperName, workName = "store", "upper", "work"
	diskName                       = "disk.img"
	imageName, stampsName          = "image.json", "stamps.json"
	// A tmpfs has no path once the sandbox runs. These lead to the descriptors that keep it.
	callerName, monitorName = "caller", "monitor"
)

// passedStore is the name under which the monitor is passed a tmpfs.
const passedStore = "layer store"

// Layer is the resource for what a sandbox writes to its image.
type Layer struct {
	Dir string `json:"dir"`
	// Quota, if set, is the size of its file system: one in a file, or else a tmpfs.
	Quota    spec.Size `json:"quota,omitempty"`
	InMemory bool      `json:"inMemory,omitempty"`

	image image.Image
	held  *os.File
}

func layersDir(dataDir string) string { return filepath.Join(dataDir, "layers") }

// NewLayer plans a run's layer over an image.
func NewLayer(r *store.Run, img image.Image, quota spec.Size, inMemory bool) *Layer {
	dir := files.Real(filepath.Join(layersDir(r.DataDir()), r.ID()))
	return &Layer{Dir: dir, Quota: quota, InMemory: inMemory, image: img}
}

func (l *Layer) path(names ...string) string { return filepath.Join(l.Dir, filepath.Join(names...)) }

// Kind implements [store.Resource].
func (*Layer) Kind() string { return "layer" }

// LastsUntilDelete implements [store.Lasting]: a stopped sandbox can still give a snapshot.
func (*Layer) LastsUntilDelete() {}

// Prepare implements [store.Resource].
func (l *Layer) Prepare(context.Context, *store.Run) error {
	if err := os.MkdirAll(l.path(storeName), 0o700); err != nil {
		return err
	}
	if err := writeUnsynced(l.path(imageName), Base{l.image, l.image.Root()}); err != nil {
		return err
	}
	if err := l.mountStore(); err != nil {
		return err
	}
	if err := os.Mkdir(l.path(storeName, workName), 0o700); err != nil {
		return err
	}
	return l.image.MakeLayer(l.path(storeName, upperName))
}

// writeUnsynced is for a file that is of no use after a power cut.
func writeUnsynced[T any](path string, v T) error {
	data, err := bytejson.Marshal(v)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func (l *Layer) mountStore() error {
	switch {
	case l.InMemory:
		options := "mode=700,size=" + l.Quota.String()
		err := unix.Mount("tmpfs", l.path(storeName), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, options)
		return os.NewSyscallError("mount tmpfs", err)
	case l.Quota == 0:
		return nil
	}
	if err := disk.Make(l.path(diskName), l.Quota, false); err != nil {
		return err
	}
	return disk.Mount(l.path(diskName), l.path(storeName))
}

func (l *Layer) mountOn(dir string) error {
	return l.image.Mount(dir, l.path(storeName, upperName), l.path(storeName, workName))
}

// Attach takes the file system of a quota off the host, where the monitor could not.
func (l *Layer) Attach(_ context.Context, r *store.Run, _ int) (err error) {
	defer files.Unmount(l.path(storeName))
	if !l.InMemory {
		return nil
	}
	// By this name, a descriptor of another process that has the holder's pid leads nowhere.
	if err := os.Symlink(upperName, l.path(storeName, filepath.Base(l.Dir))); err != nil {
		return err
	}
	if l.held, err = os.Open(l.path(storeName)); err != nil {
		return err
	}
	return errors.Join(l.showHeld(callerName), r.Share(passedStore, l.held))
}

// Watch keeps a tmpfs for as long as the monitor lives.
func (l *Layer) Watch(_ context.Context, r *store.Run, _ int) error {
	l.held = r.Take(passedStore)
	if l.held == nil {
		return nil
	}
	return l.showHeld(monitorName)
}

func (l *Layer) showHeld(name string) error {
	return os.Symlink(fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), l.held.Fd()), l.path(name))
}

// Release implements [store.Resource].
func (l *Layer) Release(*store.Run, store.Outcome) error {
	l.held.Close()
	files.Unmount(l.path(storeName))
	return image.RemoveAll(l.Dir)
}

// Open opens the layer's top directory, from any process. It may be closed to the caller, so this is only a handle.
func (l *Layer) Open() (*os.File, error) {
	f, err := openHandle(l.path(storeName, upperName))
	if !errors.Is(err, os.ErrNotExist) || l.Quota == 0 {
		return f, err
	}
	if l.InMemory {
		return l.openHeld()
	}
	top, err := disk.Open(l.path(diskName))
	if err != nil {
		return nil, err
	}
	defer top.Close()
	return openHandle(fmt.Sprintf("/proc/self/fd/%d/%s", top.Fd(), upperName))
}

func openHandle(path string) (*os.File, error) { return os.OpenFile(path, unix.O_PATH, 0) }

func (l *Layer) openHeld() (*os.File, error) {
	for range 200 { // the monitor of a new sandbox may not have got that far
		_, notYet := os.Lstat(l.path(monitorName))
		for _, holder := range []string{callerName, monitorName} {
			if f, err := openHandle(l.path(holder, filepath.Base(l.Dir))); err == nil {
				return f, nil
			}
		}
		if notYet == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, errors.New("the sandbox's files were in memory, and ended with it\n" +
		"hint: with an ordinary user's --disk, take a snapshot while it runs")
}

// Base is the image below a layer.
type Base struct {
	Image image.Image `json:"image"`
	// Root is kept, since the monitor does not have the variables that say where the store is.
	Root image.Dir `json:"root"`
}

// Base returns what the layer lies on.
func (l *Layer) Base() (Base, error) { return files.ReadJSON[Base](l.path(imageName)) }

// stamp notes the files that the runtime has put in the layer.
func (l *Layer) stamp() error {
	upper, err := l.Open()
	if err != nil {
		return err
	}
	defer upper.Close()
	root, err := safefs.RootOf(upper)
	if err != nil {
		return err
	}
	defer root.Close()
	stamps, err := image.Stamp(root)
	if err != nil {
		return err
	}
	return writeUnsynced(l.path(stampsName), stamps)
}

// Snapshot keeps the layer as an image, without the runtime's own files. pause is as in [image.Snapshot].
func (l *Layer) Snapshot(name string, pause func() (func() error, error)) (img image.Image, err error) {
	base, err := l.Base()
	if err != nil {
		return img, err
	}
	s := image.Snapshot{Name: name, Base: base.Image, Pause: pause}
	if s.Skip, err = files.ReadJSON[image.Stamps](l.path(stampsName)); err != nil {
		return img, err
	}
	if s.Layer, err = l.Open(); err != nil {
		return img, err
	}
	defer s.Layer.Close()
	return s.Save()
}

// Collect removes the layers whose journals had not reached the disk when the power failed.
func Collect(dataDir string) {
	entries, _ := os.ReadDir(layersDir(dataDir)) // none yet is no error
	for _, entry := range entries {
		run := store.Run{Dir: filepath.Join(dataDir, "runs", entry.Name())}
		if !run.HasJournal() && !files.Exists(run.Scratch()) {
			_ = image.RemoveAll(filepath.Join(layersDir(dataDir), entry.Name())) // or else the next call does
		}
	}
}
