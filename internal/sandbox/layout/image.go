package layout

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// account is what the command's variables say of its user.
type account struct{ name, home string }

// runsAsBuilt reports whether the image's user, home and working directory apply.
func (s *Sandbox) runsAsBuilt() bool { return s.Policy.Image != "" && s.Policy.Temp }

// wantedUser returns whom a policy runs as in an image that has a USER.
func wantedUser(p spec.Policy, imageUser string) string {
	if p.Fakeroot || p.KeepRoot {
		imageUser = "root"
	}
	return cmp.Or(p.User, imageUser)
}

// writesAsCaller reports whether the command must be the caller on the host, to write the caller's files.
func writesAsCaller(p spec.Policy, h spec.Host) bool {
	isWritable := func(m spec.Mount) bool { return m.Writable }
	// Root can map the owners of a mount, but a project has more to it than that.
	return !p.Temp || !h.Privileged && (!p.EphemeralHome || slices.ContainsFunc(p.Mounts, isWritable))
}

var errWritesAsCaller = errors.New("only uid 1000 can write your own files, as --mount :rw or --home-volume asks\n" +
	"hint: drop those and use cp, or use --user 1000")

// subordinates returns the further ids of a sandbox with an image, or why it has one user.
func subordinates(p spec.Policy, h spec.Host, imageUser string) (spec.User, error) {
	isRoot := p.Fakeroot || p.KeepRoot
	if p.Temp {
		isRoot = image.IsRoot(wantedUser(p, imageUser))
	}
	if isRoot && writesAsCaller(p, h) {
		return spec.User{}, errWritesAsCaller
	}
	return host.Subordinates()
}

// Owners says who owns the files of the policy's image.
func Owners(p spec.Policy, h spec.Host) image.Owners {
	return func(imageUser string) spec.IDs {
		first, _ := subordinates(p, h, imageUser) // readImage gives the reason
		return spec.IDs{Own: User(h), First: first}
	}
}

// readImage takes from the image what the rest of the layout depends on.
func (s *Sandbox) readImage() error {
	if s.Policy.Image == "" {
		return nil
	}
	fetched := len(s.Image.Layers) > 0
	if !fetched || s.Image.IsOutdated() {
		s.Image.IDs.Own = s.Layout.User
	}
	s.Layout.Subordinates = s.Image.IDs.First
	s.Layer = rootfs.NewLayer(s.Run, s.Image, s.Policy.Limits.Disk, s.Policy.DiskInMemory(s.Host))
	if s.runsAsBuilt() {
		// What does not resolve is made, or is reported by the start.
		s.imageDir, _, _ = s.Image.Root().Resolve(cmp.Or(s.Image.WorkingDir, spec.TempWorkspace))
	}
	if !fetched {
		return nil
	}
	if home, _, _ := s.Image.Root().Resolve(spec.SandboxHome); home != spec.SandboxHome && !s.Policy.EphemeralHome {
		return fmt.Errorf("a home cannot be kept in this image, where a link leads %s to %s\n"+
			"hint: add --ephemeral-home", spec.SandboxHome, home)
	}
	if s.runsAsBuilt() {
		if err := s.chooseAccount(); err != nil {
			return err
		}
	}
	return s.checkUsers()
}

func (s *Sandbox) readAccounts(name string) []byte {
	text, _ := s.Image.Root().ReadFile(name, image.MaxAccounts) // an image need not have any
	return text
}

func (s *Sandbox) chooseAccount() error {
	found, err := image.FindAccount(wantedUser(s.Policy, s.Image.User),
		s.readAccounts("/etc/passwd"), s.readAccounts("/etc/group"))
	if err != nil {
		return err
	}
	if err := spec.CheckUser(found.User); err != nil {
		return err
	}
	s.Layout.RunAs, s.account.name = found.User, found.Name
	// A home or skills that were asked for by name have their usual place.
	s.Layout.ImageHome = s.Policy.EphemeralHome && s.Policy.NoAgents
	if s.Layout.ImageHome {
		s.account.home = cmp.Or(spec.Getenv(s.Image.Env, "HOME"), found.Home)
	}
	return nil
}

// checkUsers refuses what the users that the sandbox will have cannot do.
func (s *Sandbox) checkUsers() error {
	p, runAs := s.Policy, s.Layout.RunAs
	_, why := subordinates(p, s.Host, s.Image.User)
	if s.Layout.IDs().Many() {
		if why == nil && runAs.UID != spec.SandboxUID && writesAsCaller(p, s.Host) {
			why = errWritesAsCaller
		}
		if why != nil {
			return fmt.Errorf("the image cannot run as uid %d: %w", runAs.UID, why)
		}
		return nil
	}
	switch {
	case s.Image.IsOutdated():
		why = fmt.Errorf("an earlier release stored it without its owners and its settings\n"+
			"hint: fetch it anew: aisb-runtime image prune %s", s.Image.Ref)
	case why == nil:
		why = errors.New("the snapshot was taken with one user\nhint: take it again")
	}
	switch {
	case p.Temp && p.Fakeroot:
		return fmt.Errorf("fakeroot needs several users, and %w", why)
	case p.Temp && (runAs.UID != 0 || runAs.GID != 0):
		return fmt.Errorf("running as %s needs several users, and %w\nhint: or run it with --user root",
			s.account.name, why)
	case p.Temp || !errors.Is(why, errWritesAsCaller):
		s.Warnings = append(s.Warnings, "the command's user owns all the image's files, since "+why.Error())
	default:
		s.Warnings = append(s.Warnings, "root is you in a project, so it is the only user, and owns all the image's files")
	}
	s.Layout.RunAs.AdditionalGids = nil
	return nil
}

// deferToImage leaves out the generated files that the image has, but for those that describe this sandbox.
func (s *Sandbox) deferToImage(generated map[string]string) {
	if _, _, err := s.Image.Root().Resolve("/etc/nsswitch.conf"); err == nil {
		delete(generated, "/etc/nsswitch.conf")
	}
	for _, name := range []string{"/etc/passwd", "/etc/group"} {
		if s.runsAsBuilt() {
			delete(generated, name)
			continue
		}
		ours, _, _ := strings.Cut(generated[name], "\n")
		generated[name] = addAccount(ours, string(s.readAccounts(name)))
	}
}

// addAccount puts a line first in /etc/passwd or /etc/group, in place of one with its name.
// Another with its id stays, and is still found by name.
func addAccount(ours, theirs string) string {
	name, _, _ := strings.Cut(ours, ":")
	var merged strings.Builder
	merged.WriteString(ours + "\n")
	for line := range strings.Lines(theirs) {
		if !strings.HasPrefix(line, name+":") {
			merged.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return merged.String()
}

// addImage puts the image in a root, with the directories that it may lack.
func (s *Sandbox) addImage(content *rootfs.Content) {
	content.Layer = s.Layer
	writable := []string{"/tmp", "/var/tmp"}
	for _, dir := range writable {
		content.Needed = append(content.Needed, rootfs.Dir{Path: dir, Mode: os.ModeSticky | 0o777})
	}
	// Left to libcontainer, they would be uid 1000's.
	for _, dir := range []string{"/dev", "/proc", "/sys", "/run", "/home"} {
		content.Needed = append(content.Needed, rootfs.Dir{Path: dir, Mode: 0o755})
	}
	if s.runsAsBuilt() {
		owner := spec.User{UID: s.Layout.RunAs.UID, GID: s.Layout.RunAs.GID}
		content.Needed = append(content.Needed, rootfs.Dir{Path: s.imageDir, Mode: 0o755, Owner: owner})
		writable = append(writable, s.imageDir)
		if _, _, err := s.Image.Root().Resolve(s.account.home); s.Layout.ImageHome && err == nil {
			writable = append(writable, s.account.home)
		}
	}
	if s.Policy.ReadOnly {
		content.Writable = slices.DeleteFunc(writable, func(dir string) bool { return dir == "/" })
	}
}
