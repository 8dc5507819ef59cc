package spec

import (
	"errors"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// parseUser checks the spelling of USER[:GROUP]. The image's accounts give it a meaning.
func parseUser(s string) (string, error) {
	if parts := strings.Split(s, ":"); len(parts) > 2 || slices.Contains(parts, "") {
		return "", errors.New("it is not a user\nhint: write USER or USER:GROUP, each a name or a number")
	}
	return s, nil
}

// resolveUser refuses a user or fakeroot that the rest of the policy leaves no room for.
func (p *Policy) resolveUser(door Door) error {
	switch {
	case p.User != "" && (!p.Temp || p.Image == ""):
		return errors.New("user chooses among the accounts of an image, and a project's sandbox runs as you\n" +
			"hint: add --temp and --image")
	case p.Fakeroot && door == DoorSandbox && !p.Temp && !p.Review:
		return errors.New("fakeroot is refused on the project itself\nhint: add --temp or --review")
	}
	return nil
}

// checkFakeroot refuses fakeroot for a bundle in which root could be the host's.
func (plan *Plan) checkFakeroot(h Host) error {
	if !plan.Policy.Fakeroot || plan.Door == DoorSandbox {
		return nil
	}
	if hasHostsUsers(plan.Spec, h) {
		return errors.New("fakeroot needs a user namespace that does not map the host's root\n" +
			"hint: use hostUsers: false in a pod, --userns=auto with podman, or userns-remap with Docker")
	}
	return nil
}

// hasHostsUsers reports whether a user of the container could be the host's root.
func hasHostsUsers(s *specs.Spec, h Host) bool {
	_, own := Namespace(s, specs.UserNamespace)
	mapsHostRoot := slices.ContainsFunc(s.Linux.UIDMappings, func(m specs.LinuxIDMapping) bool { return m.HostID == 0 })
	return h.Privileged && (!own || len(s.Linux.UIDMappings) == 0 || mapsHostRoot)
}

// AllowsSetID reports whether a sandbox's command may make set-user-id files. It may
// where they stay in its layer, which nobody else on the host can reach.
func (plan *Plan) AllowsSetID() bool {
	writesHost := slices.ContainsFunc(plan.Spec.Mounts, func(m specs.Mount) bool { return IsBind(m) && IsWritable(m) })
	return plan.Policy.Fakeroot && plan.Policy.Temp && IDsOf(plan.Spec).Many() && !writesHost
}
