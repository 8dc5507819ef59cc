package layout

import (
	"fmt"
	"maps"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/view"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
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
	uid := s.Layout.RunAs.UID
	account := fmt.Sprintf(userName+":x:%d:%[1]d::%s:%s\n", uid, spec.SandboxHome, s.shell())
	generated := map[string]string{
		"/etc/passwd":        account + "nobody:x:65534:65534::/nonexistent:/bin/false\n",
		"/etc/group":         fmt.Sprintf("sandbox:x:%d:\nnogroup:x:65534:\n", uid),
		"/etc/hosts":         "127.0.0.1 localhost " + spec.SandboxHostname + "\n::1 localhost ip6-localhost\n",
		"/etc/hostname":      spec.SandboxHostname + "\n",
		"/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
	}
	if s.Policy.Image == "" {
		generated["/etc/gitconfig"] = git.SystemConfig
	} else {
		s.deferToImage(generated)
	}
	maps.Copy(generated, s.files)
	return generated
}
