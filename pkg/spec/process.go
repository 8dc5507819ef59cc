package spec

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

var (
	// rootCapabilities are what fakeroot and insecure-keep-root keep.
	rootCapabilities = []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID",
	}
	// otherDefaults are the rest of what engines grant unasked. Anything
	// beyond the two lists was added by a user, who must be told.
	otherDefaults = []string{
		"CAP_AUDIT_WRITE", "CAP_MKNOD", "CAP_NET_BIND_SERVICE", "CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETPCAP",
		"CAP_SYS_CHROOT",
	}
)

// debugCapability is what kubectl debug adds unasked. In a pod it is dropped, where any other is refused.
const debugCapability = "CAP_SYS_PTRACE"

// HardenProcess returns a copy of a process with no capabilities and no way to
// gain any. libcontainer does not bound an exec by its container, so each one
// must pass through here too.
func HardenProcess(in *specs.Process, p Policy) (*specs.Process, error) {
	switch {
	case len(in.Args) == 0 || in.Args[0] == "":
		return nil, errors.New("process.args is empty\nhint: name the command to run")
	case !path.IsAbs(in.Cwd):
		return nil, fmt.Errorf("process.cwd %q is not an absolute path", in.Cwd)
	}
	// An absent list would keep every capability.
	asked := cmp.Or(in.Capabilities, granting(rootCapabilities))
	added := unique(slices.Concat(asked.Bounding, asked.Effective, asked.Permitted, asked.Inheritable, asked.Ambient))
	added = slices.DeleteFunc(added, func(c string) bool {
		return slices.Contains(rootCapabilities, c) || slices.Contains(otherDefaults, c) ||
			c == debugCapability && p.Pod != nil
	})
	if len(added) > 0 {
		return nil, fmt.Errorf("an added capability is refused: %s\n"+
			"hint: drop --cap-add or --privileged; "+
			"for the file and uid capabilities, use aisb.fakeroot in a user namespace",
			strings.Join(added, ", "))
	}

	out := *in
	out.NoNewPrivileges = true
	out.Capabilities = &specs.LinuxCapabilities{}
	if (p.KeepRoot || p.Fakeroot) && in.User.UID == 0 {
		notAsked := func(c string) bool { return !slices.Contains(asked.Bounding, c) }
		out.Capabilities = granting(slices.DeleteFunc(slices.Clone(rootCapabilities), notAsked))
	}
	return &out, nil
}

// granting returns the sets of a process that has caps. They share no memory.
func granting(caps []string) *specs.LinuxCapabilities {
	return &specs.LinuxCapabilities{
		Bounding: slices.Clone(caps), Effective: slices.Clone(caps), Permitted: slices.Clone(caps),
	}
}

// SetEnv returns env with each NAME=value entry in place of any earlier one for NAME.
func SetEnv(env []string, entries ...string) []string {
	last := make(map[string]int, len(entries))
	for i, entry := range entries {
		name, _, _ := strings.Cut(entry, "=")
		last[name] = len(env) + i
	}
	var result []string
	for i, entry := range slices.Concat(env, entries) {
		name, _, _ := strings.Cut(entry, "=")
		if at, set := last[name]; !set || at == i {
			result = append(result, entry)
		}
	}
	return result
}

// Capabilities returns those that a spec may list without being refused.
func Capabilities() []string { return slices.Concat(rootCapabilities, otherDefaults) }
