package spec

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Nobody is the uid and gid of a file whose owner a sandbox does not have.
const Nobody = 65534

// Subordinates is how many further ids of the host a sandbox with many users takes.
const Subordinates = 65535

// IDs says who a sandbox's users are on the host.
//
// With one user, that is Own. With many, [SandboxUID] is Own and the other ids up
// to 65535 follow First in their order. So root inside is nobody on the host, and
// an image that is stored once serves with a project and without.
type IDs struct {
	Own   User `json:"own"`
	First User `json:"first,omitzero"`
}

// Many reports whether there is more than one user.
func (ids IDs) Many() bool { return ids.First != User{} }

// outerID translates an id of a sandbox with many users into the user namespace
// of its container, where 0 is Own. The command's namespace is nested in that.
func outerID(id uint32) uint32 {
	switch {
	case id < SandboxUID:
		return id + 1
	case id == SandboxUID:
		return 0
	case id > Subordinates:
		return Nobody
	}
	return id
}

// NestedMap is the uid_map, and the gid_map, of the command's namespace in a sandbox with many users.
func NestedMap() string {
	return fmt.Sprintf("0 1 %d\n%[1]d 0 1\n%d %[2]d %d\n", SandboxUID, SandboxUID+1, Subordinates-SandboxUID)
}

// Outer returns what a user of the sandbox is in its container's user namespace.
func (ids IDs) Outer(inside User) User {
	if !ids.Many() {
		return User{}
	}
	return User{outerID(inside.UID), outerID(inside.GID)}
}

// Host returns who a user of the sandbox is on the host.
func (ids IDs) Host(inside User) User {
	translate := func(outer, own, first uint32) uint32 {
		if outer == 0 {
			return own
		}
		return first + outer - 1
	}
	outer := ids.Outer(inside)
	return User{translate(outer.UID, ids.Own.UID, ids.First.UID), translate(outer.GID, ids.Own.GID, ids.First.GID)}
}

// Inside undoes [IDs.Host] for many users.
func (ids IDs) Inside(host User) User {
	translate := func(id, own, first uint32) uint32 {
		switch {
		case id == own:
			return SandboxUID
		case id < first || id-first >= Subordinates:
			return Nobody
		case id-first < SandboxUID:
			return id - first
		}
		return id - first + 1
	}
	return User{translate(host.UID, ids.Own.UID, ids.First.UID), translate(host.GID, ids.Own.GID, ids.First.GID)}
}

// addSubordinates maps the other users in a spec whose root is mapped.
func (ids IDs) addSubordinates(s *specs.Spec) {
	from := func(first uint32) specs.LinuxIDMapping {
		return specs.LinuxIDMapping{ContainerID: 1, HostID: first, Size: Subordinates}
	}
	s.Linux.UIDMappings = append(s.Linux.UIDMappings, from(ids.First.UID))
	s.Linux.GIDMappings = append(s.Linux.GIDMappings, from(ids.First.GID))
}

// IDsOf returns the users of a spec that [Sandbox] wrote.
func IDsOf(s *specs.Spec) (ids IDs) {
	uids, gids := s.Linux.UIDMappings, s.Linux.GIDMappings
	ids.Own = User{uids[0].HostID, gids[0].HostID}
	if len(uids) > 1 {
		ids.First = User{uids[1].HostID, gids[1].HostID}
	}
	return ids
}

// UserOf returns the uid and gid of a process.
func UserOf(p *specs.Process) User { return User{p.User.UID, p.User.GID} }

// CheckUser refuses a user whom no sandbox has.
func CheckUser(u specs.User) error {
	if id := slices.Max(append([]uint32{u.UID, u.GID}, u.AdditionalGids...)); id > Subordinates {
		return fmt.Errorf("a sandbox has no id %d\nhint: choose a user and groups up to %d with --user", id, Subordinates)
	}
	return nil
}
