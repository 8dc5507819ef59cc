package layout

import (
	"context"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// homeSeeder is the resource that makes what tools expect to find in the home, and in /tmp.
type homeSeeder struct {
	store.Base
	place seed.Place
	dirs  []string
	// files lie in those.
	files []homeFile
	// links has the target of each, by its absolute path.
	links map[string]string
}

// homePlace returns the command's home, and who the command is in its container's user namespace.
func (s *Sandbox) homePlace() seed.Place {
	outer := s.Layout.IDs().Outer(spec.User{UID: s.Layout.RunAs.UID, GID: s.Layout.RunAs.GID})
	return seed.Place{Root: "/", Home: s.account.home, UID: outer.UID, GID: outer.GID}
}

type homeFile struct{ name, text string }

func (*homeSeeder) Kind() string { return "home-files" }

func (h *homeSeeder) Attach(_ context.Context, _ *store.Run, pid int) error {
	home, root := h.place, h.place
	root.Home = "/"
	for name, target := range h.links {
		if err := root.Link(pid, name[1:], target); err != nil {
			return err
		}
	}
	if len(h.dirs) == 0 {
		return nil
	}
	if err := home.MakeDirs(pid, h.dirs...); err != nil {
		return err
	}
	for _, file := range h.files {
		if err := home.Edit(pid, file.name, func(string) string { return file.text }); err != nil {
			return err
		}
	}
	return nil
}
