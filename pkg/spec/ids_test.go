package spec_test

import (
	"strings"
	"testing"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// The kernel applies the two maps in turn, and the store owns files by Host.
func TestIDsAgreeWithTheMaps(t *testing.T) {
	l := spec.Layout{User: spec.User{UID: 4242, GID: 100}, Subordinates: spec.User{UID: 200000, GID: 300000}}
	s := spec.Sandbox(l, spec.Policy{Image: "task"})
	nested, err := user.ParseIDMap(strings.NewReader(spec.NestedMap()))
	if err != nil || spec.IDsOf(s) != l.IDs() {
		t.Fatal(err, spec.IDsOf(s))
	}
	translate := func(id uint32, outer []specs.LinuxIDMapping) uint32 {
		for _, n := range nested {
			middle := uint32(n.ParentID) + id - uint32(n.ID)
			for _, m := range outer {
				if id-uint32(n.ID) < uint32(n.Count) && middle-m.ContainerID < m.Size {
					return m.HostID + middle - m.ContainerID
				}
			}
		}
		t.Fatalf("%d is not mapped", id)
		return 0
	}
	for id := range uint32(spec.Subordinates + 1) {
		inside := spec.User{UID: id, GID: id}
		want := spec.User{UID: translate(id, s.Linux.UIDMappings), GID: translate(id, s.Linux.GIDMappings)}
		got := l.IDs().Host(inside)
		if got != want || l.IDs().Inside(got) != inside || (got == l.User) != (id == spec.SandboxUID) {
			t.Fatalf("%d is %v on the host, and %v by the maps", id, got, want)
		}
	}
}
