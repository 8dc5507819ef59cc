package spec

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Device is one value of the device key.
type Device struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

// DeviceNode is a character device of the host's that a sandbox may open.
type DeviceNode struct {
	Device
	Major, Minor int64
}

func parseDevice(s string) (Device, error) {
	source, destination, moved := strings.Cut(s, ":")
	if !moved {
		destination = source
	}
	d := Device{filepath.Clean(source), filepath.Clean(destination)}
	if !filepath.IsAbs(source) || !strings.HasPrefix(d.Destination, "/dev/") || strings.Contains(destination, ":") {
		return d, fmt.Errorf("%q is not a device\n"+
			"hint: write /dev/NAME or PATH:/dev/NAME, as in /dev/dri or /dev/nvidia1:/dev/nvidia0", s)
	}
	return d, nil
}

// addDevices mounts the nodes, since none can be made in a user namespace, and admits them in the cgroup.
func addDevices(s *specs.Spec, nodes []DeviceNode) {
	for _, node := range nodes {
		s.Mounts = append(s.Mounts, specs.Mount{
			Type: "bind", Source: node.Source, Destination: node.Destination,
			// A device is written all the same, but its node's mode and owner cannot be.
			Options: []string{"rbind", "rro", "rnosuid", "rnoexec"},
		})
		if s.Linux.Resources == nil {
			s.Linux.Resources = &specs.LinuxResources{}
		}
		s.Linux.Resources.Devices = append(s.Linux.Resources.Devices, specs.LinuxDeviceCgroup{
			Allow: true, Type: "c", Major: &node.Major, Minor: &node.Minor, Access: "rw",
		})
	}
}
