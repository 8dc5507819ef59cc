package layout

import (
	"maps"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/view"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
)

const userName = "sandbox"

// root plans the root file system.
func (s *Sandbox) root() *rootfs.Root {
	content := rootfs.Content{IDs: s.Layout.IDs(), Files: s.generated(), Copies: s.copies, Links: s.links}
	if s.Policy.Image != "" {
		s.addImage(&content)
	}
	if s.guard.MayHide() {
		content.Dirs = []string{guard.SpareDir}
	}
	if s.gitResource != nil && len(s.gitResource.Points) > 0 {
		content.Dirs = append(content.Dirs, view.Root)
	}
	maps.Copy(content.Files, s.gitSettings.Files)
	maps.Copy(content.Links, s.gitSettings.Links)
	content.Executable = s.gitSettings.Executable
	s.addEtcMountPoints(&content)
	return &rootfs.Root{Dir: s.Layout.Root, Content: content}
}

func (s *Sandbox) generated() map[string]string {
	generated := map[string]string{}
	for path, text := range ownEtc {
		generated[path] = text(s)
	}
	if s.Policy.Image == "" {
		generated["/etc/gitconfig"] = git.SystemConfig
	} else {
		s.deferToImage(generated)
	}
	maps.Copy(generated, s.files)
	return generated
}
