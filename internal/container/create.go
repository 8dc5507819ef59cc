package container

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Config is what a container is made from.
type Config struct {
	Spec *specs.Spec
	// Bundle is what the spec's relative paths are relative to.
	Bundle                string
	Cgroup                Cgroup
	NoPivot, NoNewKeyring bool
}

// CheckBuild refuses a binary that could not confine a container.
func CheckBuild() error {
	if !seccomp.Enabled {
		return errors.New("this binary was built without seccomp, and will not start a container without it\n" +
			"hint: build it with make install, or with go build -tags seccomp,runc_nocriu and libseccomp-dev")
	}
	return nil
}

// Create has libcontainer make the container. It calls spawn to start the first
// process, which then waits. It changes the working directory to the bundle, where
// specconv and hooks expect to be.
func (c *Container) Create(from Config, spawn func() error) error {
	if err := os.Chdir(from.Bundle); err != nil {
		return err
	}
	cgroup := from.Cgroup.Config
	config, err := specconv.CreateLibcontainerConfig(&specconv.CreateOpts{
		Spec: from.Spec, CgroupName: cgroup.Name, UseSystemdCgroup: cgroup.Systemd,
		RootlessEUID: os.Geteuid() != 0, RootlessCgroups: cgroup.Rootless,
		NoPivotRoot: from.NoPivot, NoNewKeyring: from.NoNewKeyring,
	})
	if err != nil {
		return err
	}
	config.Cgroups.ScopePrefix = cgroup.ScopePrefix
	config.Rootfs = files.Real(config.Rootfs)
	if err := checkConfigUTF8(config); err != nil {
		return err
	}
	var namespaces idmaps
	defer namespaces.close()
	if err := namespaces.replaceMappings(config); err != nil {
		return explain(err)
	}
	// libcontainer hands this to the first process, which has no use for more threads.
	os.Setenv("GOMAXPROCS", "1")
	if c.inner, err = libcontainer.Create(c.path(innerName), c.ID, config); err != nil {
		return explain(err)
	}
	return explain(spawn())
}

// explain names the usual reasons why there is no container. libcontainer passes on only the text of an error.
func explain(err error) error {
	var hint string
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "MOUNT_ATTR_IDMAP"):
		hint = IDMapHint
	case strings.Contains(err.Error(), `mounting "overlay"`):
		hint = "an overlay needs XDG_DATA_HOME on a local file system such as ext4, xfs or btrfs, " +
			"and as root Linux 5.19"
	case strings.Contains(err.Error(), "mount") && strings.Contains(err.Error(), unix.ENOENT.Error()):
		hint = "a mount's source must exist; if it was moved just now, start again"
	case host.UsernsAdvice() != "":
		hint = host.UsernsAdvice()
	default:
		return err
	}
	return fmt.Errorf("%w\nhint: %s", err, hint)
}
