package container

import (
	"fmt"
	"os"

	"github.com/opencontainers/runc/libcontainer/configs"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// IDMapHint is for when the kernel refuses an idmapped mount.
const IDMapHint = "root needs a file system with idmapped mounts here, such as ext4, xfs or btrfs; " +
	"elsewhere, run as an ordinary user"

// idmaps holds a user namespace for each distinct mapping of an idmapped mount.
//
// Left to itself, libcontainer makes each with a child that stops itself under
// ptrace, and that stays stopped for ever if we are killed just then. Our child
// exits by itself.
type idmaps struct{ byMapping map[string]*os.File }

// replaceMappings makes the mounts of config name our namespaces.
func (m *idmaps) replaceMappings(config *configs.Config) error {
	if config.RootlessEUID {
		return nil // libcontainer refuses such mounts
	}
	m.byMapping = make(map[string]*os.File)
	for _, mount := range config.Mounts {
		mapping := mount.IDMapping
		if mapping == nil || len(mapping.UIDMappings) == 0 || len(mapping.GIDMappings) == 0 {
			continue
		}
		key := fmt.Sprint(mapping.UIDMappings, mapping.GIDMappings)
		if m.byMapping[key] == nil {
			ns, err := newUserNamespace(mapping)
			if err != nil {
				return fmt.Errorf("make a user namespace to map the owners of %s: %w", mount.Source, err)
			}
			m.byMapping[key] = ns
		}
		path := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), m.byMapping[key].Fd())
		mount.IDMapping = &configs.MountIDMapping{Recursive: mapping.Recursive, UserNSPath: path}
	}
	return nil
}

func (m *idmaps) close() {
	for _, ns := range m.byMapping {
		ns.Close()
	}
}

// MapOwner returns a user namespace for an idmapped mount, in which one owner's files are a user's.
func MapOwner(uid, gid uint32, to spec.User) (*os.File, error) {
	return newUserNamespace(&configs.MountIDMapping{
		UIDMappings: []configs.IDMap{{ContainerID: int64(uid), HostID: int64(to.UID), Size: 1}},
		GIDMappings: []configs.IDMap{{ContainerID: int64(gid), HostID: int64(to.GID), Size: 1}},
	})
}
