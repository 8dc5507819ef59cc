package spec

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	namespaceKey  = "namespace"
	namespacesKey = "namespaces"
)

// Pod names a Kubernetes pod. Its fields are empty if the engine gives no proof of them.
type Pod struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	UID       string `json:"uid,omitempty"`
}

// IsPodRoot reports whether a state directory is the one in which containerd keeps Kubernetes' containers.
func IsPodRoot(root string) bool { return path.Base(root) == "k8s.io" }

// PodOf returns the pod of a container in a state directory, or nil. containerd writes these
// annotations over any of the tenant's. Under Docker or podman anyone could write them.
func PodOf(root string, annotations map[string]string) *Pod {
	switch {
	case IsPodRoot(root) && annotations["io.kubernetes.cri.container-type"] != "":
		return &Pod{
			Namespace: annotations["io.kubernetes.cri.sandbox-namespace"],
			Name:      annotations["io.kubernetes.cri.sandbox-name"],
			UID:       annotations["io.kubernetes.cri.sandbox-uid"],
		}
	case annotations[managerAnnotation] == "cri-o":
		return &Pod{}
	}
	return nil
}

// IsKnown reports whether p is a pod of which the engine has given proof.
func (p *Pod) IsKnown() bool { return p != nil && p.Namespace != "" }

// parseNamespaces reads the [namespace.NAME] tables of a file.
func (f *File) parseNamespaces(node any) error {
	const hint = "\nhint: write profile or ceiling under [namespace.NAME], and other keys in that profile"
	tables, ok := node.(table)
	if !ok {
		return fmt.Errorf("%s: namespace is not a table"+hint, f.Path)
	}
	f.namespaces = map[string][]setting{}
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		t, ok := tables[name].(table)
		if !ok || !isNamespace(name, "") {
			return fmt.Errorf("%s: namespace.%s is not a table with the name of a namespace"+hint, f.Path, name)
		}
		settings, err := f.parseTable(t, "namespace."+name+".")
		if err != nil {
			return err
		}
		for _, s := range settings {
			if s.key.Name != "profile" && s.key.Name != "ceiling" {
				return s.wrap(errors.New("a namespace does not take this key" + hint))
			}
		}
		f.namespaces[name] = settings
	}
	return nil
}

func isNamespace(name, alsoAllowed string) bool {
	return name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-"+alsoAllowed) == ""
}

// parseNamespaceList reads the namespaces of a profile. The list is not nil, even if it is empty.
func parseNamespaceList(node any) ([]string, error) {
	items, err := Key{List: true}.items(node)
	for _, item := range items {
		if !isNamespace(item, "*") {
			return nil, fmt.Errorf("%q is not the name of a namespace\n"+
				"hint: write it in lower case, such as \"team-a\", or with a wildcard, such as \"team-*\"", item)
		}
	}
	return append([]string{}, items...), err
}

// ofNamespace returns what the configuration says of the pod's namespace under a key.
func (src Sources) ofNamespace(key string) (settings []setting, err error) {
	if src.Pod == nil {
		return nil, nil
	}
	for _, f := range src.Config {
		if len(f.namespaces) > 0 && !src.Pod.IsKnown() {
			return nil, fmt.Errorf("%s has [namespace] tables, and this engine gives no proof of a pod's namespace\n"+
				"hint: use containerd, or take those tables out", f.Path)
		}
		for _, s := range f.namespaces[src.Pod.Namespace] {
			if s.key.Name == key {
				settings = append(settings, s)
			}
		}
	}
	return settings, nil
}

// applyNamespaceCeiling puts the ceiling of the pod's namespace, if it has one, in the place of any other.
func (src Sources) applyNamespaceCeiling(p *Policy, h Host) error {
	ceilings, err := src.ofNamespace("ceiling")
	if len(ceilings) == 0 {
		return err
	}
	p.Ceiling = nil
	p.dropPresets("ceiling")
	return ceilings[len(ceilings)-1].apply(p, h)
}

// checkUser refuses a profile to a pod or a tenant that it is not meant for.
func (p profile) checkUser(name string, pod *Pod, byTenant bool) error {
	hasSecret := slices.ContainsFunc(p.settings, func(s setting) bool { return s.key.Name == "secret" && len(s.items) > 0 })
	switch {
	case p.namespaces == nil && hasSecret && pod != nil:
		return fmt.Errorf("the profile %q has a secret and names no namespaces, so any pod could have that sent\n"+
			"hint: the node's administrator can add namespaces = [\"NAME\"] to [profile.%[1]s]", name)
	case p.namespaces == nil, pod == nil && !byTenant:
		return nil
	case !pod.IsKnown():
		return fmt.Errorf("the profile %q is for pods of some namespaces, and containerd does not say that this is one\n"+
			"hint: pick another profile", name)
	case !p.admits(pod.Namespace):
		return fmt.Errorf("the profile %q is not for the namespace %q\n"+
			"hint: the node's administrator can add that to namespaces in [profile.%[1]s]", name, pod.Namespace)
	}
	return nil
}

func (p profile) admits(namespace string) bool {
	return slices.ContainsFunc(p.namespaces, func(pattern string) bool {
		matches, _ := path.Match(pattern, namespace) // parseNamespaceList admits no bad pattern
		return matches
	})
}

// Use is one way for pods to meet a configuration.
type Use struct {
	Namespace string
	// Profile is empty for the namespace's default.
	Profile string
}

// Uses returns a use of each namespace and of each profile of f that a pod can pick.
func (f *File) Uses() []Use {
	const unlisted = "(any)"
	uses := []Use{{Namespace: unlisted}}
	for _, name := range slices.Sorted(maps.Keys(f.namespaces)) {
		uses = append(uses, Use{Namespace: name})
	}
	for _, name := range slices.Sorted(maps.Keys(f.profiles)) {
		switch p := f.profiles[name]; {
		case !p.selectable:
		case p.namespaces == nil:
			uses = append(uses, Use{unlisted, name})
		case len(p.namespaces) > 0:
			uses = append(uses, Use{p.namespaces[0], name}) // a pattern matches itself
		}
	}
	return uses
}
