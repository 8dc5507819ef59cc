package layout

import (
	"context"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// homeSeeder is the resource that makes what tools expect to find in the home.
type homeSeeder struct {
	store.Base
	dirs []string
	// files lie in those.
	files []homeFile
}

type homeFile struct{ name, text string }

func (*homeSeeder) Kind() string { return "home-files" }

func (h *homeSeeder) Attach(_ context.Context, _ *store.Run, pid int) error {
	home := seed.Place{Root: "/", Home: spec.SandboxHome}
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
