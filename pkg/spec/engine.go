package spec

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// managerAnnotation is where podman and CRI-O name themselves.
const managerAnnotation = "io.container.manager"

// IsPause recognises the container that holds a pod's namespaces. A tenant can write annotations,
// but cannot know the id that containerd will choose. Podman gives no such proof, so there
// the container must run the host's own pause program.
func IsPause(id string, s *specs.Spec, h Host) bool {
	if s.Annotations["io.kubernetes.cri.container-type"] == "sandbox" {
		return s.Annotations["io.kubernetes.cri.sandbox-id"] == id
	}
	return h.RunsCatatonit && slices.Equal(s.Process.Args[1:], []string{"-P"})
}

// keyOf returns the name of the key that an annotation sets, if it is one of ours.
func keyOf(annotation string) (name string, ours bool) {
	name, ours = strings.CutPrefix(strings.ToLower(annotation), annotationPrefix)
	return canonical(name), ours
}

// IsAnnotation reports whether an annotation is one of policy.
func IsAnnotation(annotation string) bool {
	_, ours := keyOf(annotation)
	return ours
}

// NetworkAnnotations returns the annotations that bear on the network.
func NetworkAnnotations(annotations map[string]string) map[string]string {
	keys := []string{"net", "allow", "deny", "secret", "profile", "agent", "no-bridge", "no-pi-config"}
	asked := maps.Clone(annotations)
	maps.DeleteFunc(asked, func(annotation, _ string) bool {
		name, ours := keyOf(annotation)
		return !ours || !slices.Contains(keys, name)
	})
	return asked
}

// WithAnnotations returns a copy of s, and of its process, whose annotations of policy are those of asked.
func WithAnnotations(s *specs.Spec, asked map[string]string) *specs.Spec {
	out := *s
	out.Process = new(valueOrZero(s.Process))
	out.Annotations = map[string]string{}
	for annotation, text := range s.Annotations {
		if !IsAnnotation(annotation) {
			out.Annotations[annotation] = text
		}
	}
	for annotation, text := range asked {
		if IsAnnotation(annotation) {
			out.Annotations[annotation] = text
		}
	}
	return &out
}

// DropImageAnnotations takes out of annotations the policy that an image has too, and returns
// warnings about that. The user may have written the same, and the engine does not say. So
// what could have been a tightening is refused: dropping it would let an image lift it.
func DropImageAnnotations(annotations, image map[string]string) (warnings []string, err error) {
	for _, annotation := range slices.Sorted(maps.Keys(image)) {
		name, ours := keyOf(annotation)
		if text, passed := annotations[annotation]; !ours || !passed || text != image[annotation] {
			continue
		}
		k, unknown := LookupKey(name, Key.Annotation)
		opensFully := name == "net" && strings.EqualFold(image[annotation], string(NetFull))
		if unknown == nil && k.admit != nil && name != "allow" && name != "fakeroot" && !opensFully {
			return nil, fmt.Errorf("the image has the annotation %q, and an image's annotations are never policy\n"+
				"hint: build it without, or give --annotation %[1]s a value of your own", annotation)
		}
		delete(annotations, annotation)
		warnings = append(warnings, fmt.Sprintf("the image's annotation %q is not policy, and sets nothing", annotation))
	}
	return warnings, nil
}

// ErrImageAndNoFence refuses a container that would have had a gate, were a dropped annotation the user's own.
var ErrImageAndNoFence = errors.New("the image has annotations of policy, and without them net is full\n" +
	"hint: build it without them")

// droppedCapabilities returns those that someone added by name, and that the process does not
// get. A spec does not say who asked, so the list is compared with what engines grant unasked.
func (plan *Plan) droppedCapabilities(asked *specs.LinuxCapabilities) []string {
	listed := valueOrZero(asked).Bounding
	if plan.Door != DoorEngine || isSample(listed) {
		return nil
	}
	added := slices.Clone(listed)
	// Every engine's default has this one, so a list without it began with "drop ALL".
	if slices.Contains(listed, "CAP_SETPCAP") {
		dockersOwn := []string{"CAP_AUDIT_WRITE", "CAP_MKNOD", "CAP_NET_RAW"}
		likeDocker := !lacks(listed, dockersOwn)
		byPodman := plan.Spec.Annotations[managerAnnotation] != ""
		added = slices.DeleteFunc(added, func(c string) bool {
			return c != debugCapability && (!byPodman || likeDocker || !slices.Contains(dockersOwn, c))
		})
	}
	return slices.DeleteFunc(added, func(c string) bool {
		return slices.Contains(plan.Spec.Process.Capabilities.Bounding, c) ||
			c == "CAP_NET_BIND_SERVICE" && plan.Spec.Linux.Sysctl[lowPortsKey] == "0"
	})
}

// isSample recognises the capabilities that runc's spec command writes, and ours.
func isSample(caps []string) bool {
	caps = slices.Sorted(slices.Values(caps))
	return slices.Equal(caps, rootCapabilities) ||
		slices.Equal(caps, []string{"CAP_AUDIT_WRITE", "CAP_KILL", "CAP_NET_BIND_SERVICE"})
}
