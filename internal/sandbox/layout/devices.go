package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ownDevices are the sandbox's own, which its terminal and the runtime rely on.
var ownDevices = []string{
	"/dev/pts", "/dev/ptmx", "/dev/tty", "/dev/console", "/dev/shm", "/dev/mqueue", "/dev/null", "/dev/fd",
	"/dev/stdin", "/dev/stdout", "/dev/stderr",
}

func (s *Sandbox) showDevices() error {
	for _, d := range s.Policy.Devices {
		if err := s.showDevice(d); err != nil {
			return fmt.Errorf("device %s: %w", d.Source, err)
		}
	}
	return nil
}

func (s *Sandbox) showDevice(d spec.Device) error {
	named := follow(d.Source)
	for _, b := range s.Layout.Binds {
		if err := checkLinks(b, named); b.Writable && err != nil {
			return err
		}
	}
	if files.WithinAny(d.Destination, ownDevices) {
		return fmt.Errorf("the sandbox has a %s of its own\nhint: give another place, as in %s:/dev/other",
			d.Destination, d.Source)
	}
	source := named.target
	entries, err := os.ReadDir(source + "/.") // opening a device may have effects
	if err != nil {
		return s.addDevice(source, d.Destination)
	}
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return e.Type()&fs.ModeCharDevice == 0 })
	if len(entries) == 0 {
		return errors.New("it holds no character device\nhint: check that the driver is loaded")
	}
	for _, entry := range entries {
		name := entry.Name()
		if err := s.addDevice(filepath.Join(source, name), filepath.Join(d.Destination, name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) addDevice(source, destination string) error {
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if err := unix.Stat(source, &stat); err != nil {
		return fmt.Errorf("%w\nhint: check its name, and that the driver is loaded", err)
	}
	switch {
	case stat.Mode&unix.S_IFMT != unix.S_IFCHR:
		return errors.New("it is not a character device\nhint: show a file, or what a disk holds, with --mount")
	case unix.Statfs(source, &volume) == nil && volume.Flags&unix.ST_NODEV != 0:
		return errors.New("its file system is mounted nodev\nhint: name the node in /dev")
	case s.Host.Privileged && stat.Mode&0o006 == 0:
		return fmt.Errorf("root's sandbox runs as uid %d, which may not open %s\n"+
			"hint: start it as a user who may, or let everyone: chmod o+rw %[2]s", sandboxID, source)
	case unix.Access(source, unix.R_OK) != nil && unix.Access(source, unix.W_OK) != nil:
		return fmt.Errorf("you may not open %s\nhint: join its group, which ls -l names", source)
	}
	s.Layout.Devices = append(s.Layout.Devices, spec.DeviceNode{
		Device: spec.Device{Source: source, Destination: destination},
		Major:  int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev)),
	})
	return nil
}
