package launch

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/selinux/go-selinux"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// labelOwnFiles gives the container's SELinux label to the files that it mounts from
// its state directory. An engine labels its own, and knows nothing of ours.
func labelOwnFiles(s *specs.Spec, stateDir string) error {
	if s.Linux.MountLabel == "" {
		return nil
	}
	for _, m := range s.Mounts {
		if !spec.IsBind(m) || !files.Within(m.Source, stateDir) {
			continue
		}
		if err := selinux.SetFileLabel(m.Source, s.Linux.MountLabel); err != nil {
			return fmt.Errorf("give %s the container's SELinux label: %w", m.Destination, err)
		}
	}
	return nil
}
