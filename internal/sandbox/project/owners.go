package project

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// nameOwners says once for a project if it has files that the caller could treat as its own, and the sandbox cannot:
// the kernel gives that one user and one group. It is given a file for each owner.
func (res *Resource) nameOwners(r *store.Run, owners map[spec.User]string) {
	root, file := res.Index.root, filepath.Join(filepath.Dir(res.IndexFile), "owners.json")
	var top spec.User
	for owner, path := range owners {
		if path == root {
			top = owner
		}
	}
	groups, _ := os.Getgroups() // then it has none to lose
	maps.DeleteFunc(owners, func(owner spec.User, _ string) bool {
		if host.Privileged() {
			return owner.UID == top.UID
		}
		return int(owner.UID) != os.Geteuid() || int(owner.GID) == os.Getegid() || !slices.Contains(groups, int(owner.GID))
	})
	if len(owners) == 0 || files.Exists(file) {
		return
	}
	example := slices.Min(slices.Collect(maps.Values(owners)))
	if host.Privileged() {
		r.Warn(fmt.Sprintf("root's sandbox works as the owner of the project, so it cannot write other users' files, "+
			"such as %q (this is said once)\nhint: to give them to that owner: %s",
			example, shellquote.Join("chown", "-R", fmt.Sprint(top.UID), root)))
	} else {
		r.Warn(fmt.Sprintf("%q has a group of yours that the sandbox cannot give to a file, so sed -i may drop it "+
			"and rsync -a fail (this is said once)\n"+
			"hint: start the sandbox from a shell of that group: newgrp GROUP", example))
	}
	_ = files.WriteJSON(file, named{1, []string{example}}) // or else it is said again
}
