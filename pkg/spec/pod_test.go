package spec_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const fleetConfig = `
ceiling = [".a.test"]

[profile.team]
selectable = true
namespaces = ["blue", "team-*"]
allow = ["team.test"]
secret = ["TOKEN=team.test"]

[profile.loose]
selectable = true
allow = ["team.test"]
secret = ["TOKEN=team.test"]

[profile.base]
allow = ["base.test"]

[profile.wide]
selectable = true
ceiling = [".wide.test"]

[namespace.blue]
profile = "base"
ceiling = [".b.test"]
`

// forPod resolves annotations, written as key=value words, under a configuration.
func forPod(config string, pod *spec.Pod, annotations string) (spec.Policy, error) {
	file, err := spec.ParseFile("/etc/aisb/config.toml", []byte(config))
	if err != nil {
		return spec.Policy{}, err
	}
	p, _, err := spec.Resolve(spec.DoorEngine,
		spec.Sources{Config: []*spec.File{file}, Pod: pod, Annotations: annotationsOf(annotations)}, testHost)
	return p, err
}

func annotationsOf(words string) map[string]string {
	annotations := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		annotations["aisb."+name] = value
	}
	return annotations
}

func in(namespace string) *spec.Pod { return &spec.Pod{Namespace: namespace} }

func TestNamespaces(t *testing.T) {
	for _, c := range []struct {
		pod                        *spec.Pod
		annotations, allow, refuse string
	}{
		{in("blue"), "profile=team", "[team.test]", ""},
		{in("team-7"), "profile=team", "[team.test]", ""},
		{in("red"), "profile=team", "", `not for the namespace "red"`},
		{nil, "profile=team", "", "containerd does not say"},
		{in("blue"), "profile=loose", "", "names no namespaces"},
		{nil, "profile=loose", "[team.test]", ""},
		{in("red"), "profile=none", "", "the choices are wide"},
		{in("blue"), "", "[base.test]", ""},
		{in("red"), "", "[]", ""},
		{in("red"), "profile=base", "", "selectable"},
		{in("blue"), "allow=x.b.test", "[base.test x.b.test]", ""},
		{in("blue"), "allow=x.a.test", "", "ceiling"},
		{in("blue"), "profile=wide allow=x.wide.test", "", "ceiling"},
		{in("red"), "profile=wide allow=x.wide.test", "[x.wide.test]", ""},
		{in("red"), "allow=x.b.test", "", "ceiling"},
		{&spec.Pod{}, "", "", "no proof of a pod's namespace"},
		{in("blue"), "profile=team secret=TOKEN=x.b.test", "", "the host keeps a secret"},
		{in("blue"), "profile=team secret=MINE=team.test", "", "the host keeps a secret"},
	} {
		t.Run(fmt.Sprint(c.pod, c.annotations), func(t *testing.T) {
			p, err := forPod(fleetConfig, c.pod, c.annotations)
			if c.refuse != "" {
				wantError(t, err, c.refuse)
				return
			}
			wantEqual(t, "error", err, nil)
			wantEqual(t, "allow", fmt.Sprint(p.Allow), c.allow)
		})
	}
	for config, says := range map[string]string{
		"namespace = 'blue'":                 "not a table",
		"[namespace.Blue]":                   "name of a namespace",
		"[namespace.blue]\nallow = 'a.test'": "does not take this key",
		"[profile.p]\nnamespaces = ['a b']":  "not the name of a namespace",
		"namespaces = ['blue']":              "belongs in a [profile.NAME]",
		"[namespace.blue]\nprofile = 'gone'": "there is no profile",

		"namespace.blue.profile = 'p'\n[profile.p]\nnamespaces = []": "not for the namespace",
	} {
		_, err := forPod(config, in("blue"), "")
		wantError(t, err, says)
	}
}

func TestOnlyContainerdNamesAPod(t *testing.T) {
	claims := map[string]string{
		"io.kubernetes.cri.container-type": "container", "io.kubernetes.cri.sandbox-namespace": "blue",
	}
	wantEqual(t, "containerd", spec.PodOf("/run/containerd/runc/k8s.io", claims), in("blue"))
	wantEqual(t, "Docker", spec.PodOf("/run/docker/runtime-runc/moby", claims), nil)
	claims["io.container.manager"] = "cri-o"
	wantEqual(t, "CRI-O", spec.PodOf("/run/aisb", claims), &spec.Pod{})
}

func TestImageAnnotations(t *testing.T) {
	for _, c := range []struct{ passed, image, left, refuse string }{
		{"allow=x.test pids=20", "allow=x.test", "pids=20", ""},
		{"allow=mine.test", "allow=x.test", "allow=mine.test", ""},
		{"net=full mount=/ fakeroot=1 nonsense=1", "net=full mount=/ fakeroot=1 nonsense=1", "", ""},
		{"", "net=none", "", ""},
		{"net=none", "net=none", "", "never policy"},
		{"profile=team", "profile=team", "", "never policy"},
	} {
		annotations := annotationsOf(c.passed)
		warnings, err := spec.DropImageAnnotations(annotations, annotationsOf(c.image))
		if c.refuse != "" {
			wantError(t, err, c.refuse)
			continue
		}
		wantEqual(t, c.passed, annotations, annotationsOf(c.left))
		wantEqual(t, "warnings", len(warnings), len(annotationsOf(c.passed))-len(annotations))
	}
}

func TestDroppedCapabilitiesAreNamed(t *testing.T) {
	docker := spec.Capabilities()
	podman := slices.DeleteFunc(spec.Capabilities(), func(c string) bool {
		return c == "CAP_AUDIT_WRITE" || c == "CAP_MKNOD" || c == "CAP_NET_RAW"
	})
	for _, c := range []struct {
		manager string
		caps    []string
		named   string
	}{
		{"", docker, ""},
		{"", docker[1:], ""},
		{"libpod", podman, ""},
		{"libpod", append(slices.Clip(podman), "CAP_NET_RAW"), "CAP_NET_RAW"},
		{"", []string{"CAP_CHOWN", "CAP_NET_BIND_SERVICE"}, "CAP_CHOWN"},
		{"", []string{"CAP_NET_BIND_SERVICE"}, ""}, // low ports are opened instead
		{"", append(slices.Clip(docker), "CAP_SYS_PTRACE"), "CAP_SYS_PTRACE"},
	} {
		s := engineSpec()
		s.Annotations = map[string]string{"io.container.manager": c.manager, "org.systemd.property.After": "['crio.service']"}
		s.Process.Capabilities = &specs.LinuxCapabilities{Bounding: c.caps, Effective: c.caps}
		plan, err := spec.Harden(spec.DoorEngine, "id", s, spec.Policy{Pod: in("blue")}, testHost)
		if err != nil {
			t.Fatal(err)
		}
		_, named, _ := strings.Cut(strings.Join(plan.Warnings, ""), "dropped: ")
		named, _, _ = strings.Cut(named, "\n")
		wantEqual(t, fmt.Sprint(c.caps), named, c.named)
		wantEqual(t, "kept", plan.Spec.Process.Capabilities, &specs.LinuxCapabilities{})
	}
}

func TestDrift(t *testing.T) {
	const (
		allowed = "allow = 'a.test'\n"
		secret  = allowed + "secret = 'T=a.test'\n"
		own     = "secret=MINE=a.test"
		kept    = "map[a secret that the gate keeps until the pod is made anew:false secret:false]"
	)
	for _, c := range []struct{ config, annotations, nextConfig, nextAnnotations, want string }{
		{allowed, "", "deny = 'a.test'", "allow=b.test", "map[]"},
		{allowed, "", allowed, "net=deny", "map[]"},
		{allowed, "", allowed, "net=none", "map[net none:true]"},
		{"", "net=none", "", "allow=a.test", "map[net allow:false]"},
		{"net = 'full'", "", allowed, "", "map[net allow:true]"},
		{allowed, "", "net = 'full'", "", "map[net full:false]"},
		{secret, "", allowed, "", "map[the removal of a secret:true]"},
		{secret, "", secret + "pids = 9000", "", "map[pids:false]"},
		{allowed, "", secret, "", "map[a first secret or path rule:false secret:false]"},
		{secret, "", secret, "secret=MINE=b.test", "map[secret:true]"},
		{secret, "", secret, "secret=ABSENT=b.test", "map[secret:false]"}, // gitleaks:allow
		{allowed, own, allowed, "", kept},
		{allowed, own, allowed, own + "+tokens", kept},
		{allowed, own + "+tokens", allowed, own, "map[secret:false the removal of a secret:true]"},
		{allowed, "", allowed + "upstream-proxy = 'p.test:1'", "", "map[upstream-proxy:true]"},
		{"", "", "", "timeout=5 read-only=true", "map[read-only:true timeout:true]"},
		{"", "timeout=5", "", "timeout=9", "map[timeout:false]"},
		{"", "", "", "memory=64m", "map[memory:true]"},
		{"", "", "", "memory=1g", "map[]"}, // the engine's own limit is lower
		{"pids = 9000", "", "", "", "map[pids:true]"},
		{"insecure-keep-root = true", "", "", "", "map[insecure-keep-root:true]"},
	} {
		was, err := forPod(c.config, in("blue"), c.annotations)
		wantEqual(t, "error", err, nil)
		want, err := forPod(c.nextConfig, in("blue"), c.nextAnnotations)
		wantEqual(t, "error", err, nil)
		s := engineSpec()
		s.Linux.Resources.Memory.Limit = new(int64(256 << 20))
		s.Process.Env, s.Root.Readonly = []string{"MINE=value"}, false
		plan, err := spec.Harden(spec.DoorEngine, "id", s, was, testHost)
		if err != nil {
			t.Fatal(err)
		}
		if len(was.OwnSecrets) > 0 {
			plan.Network.OwnStandIns = map[string]string{"MINE": "stand-in"}
		}
		got := map[string]bool{}
		for _, d := range append(plan.Network.Drift(want.Network()), plan.Drift(want, testHost)...) {
			got[d.What] = d.Tightens
		}
		wantEqual(t, fmt.Sprintf("%+v", c), fmt.Sprint(got), c.want)
		wantEqual(t, "with no change", append(plan.Network.Drift(was.Network()), plan.Drift(was, testHost)...), nil)
		was.ReadOnly, plan.Spec.Root.Readonly = true, true
		wantEqual(t, "with a root that is read-only already", plan.Drift(was, testHost), nil)
	}
}

func TestOwnSecretsComeFromTheContainer(t *testing.T) {
	p, err := forPod("", nil, "allow=a.test secret=TOKEN=a.test")
	wantEqual(t, "error", err, nil)
	wantEqual(t, "the host's secrets", len(p.Secrets), 0)
	s := engineSpec()
	_, err = spec.Harden(spec.DoorEngine, "id", s, p, testHost)
	wantError(t, err, "no variable of this container's")

	s.Process.Env, s.Process.Args = []string{"TOKEN=real-value\n", "AUTH=Bearer real-value"}, []string{"x", "-k=real-value"}
	plan, err := spec.Harden(spec.DoorEngine, "id", s, p, testHost)
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, "values", slices.Collect(maps.Values(plan.Network.OwnValues)), []string{"real-value"})
	plan.Network.OwnStandIns = map[string]string{"TOKEN": "stand-in"}
	plan.Network.ApplyTo(plan.Spec, "/roots")
	wantEqual(t, "variables", plan.Spec.Process.Env[:2], []string{"AUTH=Bearer stand-in", "TOKEN=stand-in"})
	wantEqual(t, "arguments", plan.Spec.Process.Args, []string{"x", "-k=stand-in"})
}

func TestOnlyTheHostsCatatonitIsAPause(t *testing.T) {
	s := engineSpec()
	s.Process.Args = []string{"/catatonit", "-P"}
	wantEqual(t, "the image's own", spec.IsPause("id", s, spec.Host{}), false)
	wantEqual(t, "the host's", spec.IsPause("id", s, spec.Host{RunsCatatonit: true}), true)
	s.Process.Args = []string{"/catatonit", "sh"}
	wantEqual(t, "with a command", spec.IsPause("id", s, spec.Host{RunsCatatonit: true}), false)
}
