package launch

import (
	"errors"
	"os"
	"os/signal"

	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// resourceOf returns the run's resource of a type, if it still holds one.
func resourceOf[T store.Resource](c *Container) (resource T, found bool, err error) {
	if err := c.Run.Resume(kinds); err != nil {
		return resource, false, err
	}
	for _, held := range c.Run.Resources() {
		if resource, found = held.(T); found {
			break
		}
	}
	return resource, found, nil
}

// Snapshot keeps what a sandbox has written to its image, as a new image.
func (c *Container) Snapshot(name string) (image.Image, error) {
	if err := c.Lock(0); err != nil { // against delete
		return image.Image{}, err
	}
	defer c.Unlock()
	layer, found, err := resourceOf[*rootfs.Layer](c)
	if err != nil {
		return image.Image{}, err
	}
	if !found {
		return image.Image{}, errors.New("it has no layer over an image\nhint: start the sandbox with --image")
	}
	return layer.Snapshot(name, c.pause)
}

// pause stops a running container where it has a cgroup to do that. A signal
// that would end this process before it calls resume does so after resuming.
func (c *Container) pause() (resume func() error, err error) {
	status, err := c.Inner().Status()
	if err != nil || status != libcontainer.Running {
		return func() error { return nil }, err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM)
	if err := c.Inner().Pause(); err != nil {
		signal.Stop(signals)
		if c.Inner().Config().RootlessCgroups || c.HasStopped() {
			err = nil
		}
		return func() error { return nil }, err
	}
	go func() {
		if sig, received := <-signals; received {
			_ = c.Inner().Resume() // there is nobody left to tell
			signal.Stop(signals)
			_ = unix.Kill(os.Getpid(), sig.(unix.Signal))
		}
	}()
	return func() error {
		defer close(signals)
		defer signal.Stop(signals)
		if err := c.Inner().Resume(); err != nil && !c.HasStopped() {
			return err
		}
		return nil
	}, nil
}
