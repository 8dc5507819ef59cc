package seed

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Place says where in a container a seed goes, and whose it is.
type Place struct {
	// Root is the container's root file system.
	Root         string `json:"root"`
	ReadOnlyRoot bool   `json:"readOnlyRoot,omitempty"`
	// Home is a path in the container; if empty, its /etc/passwd is asked. Dir
	// is the agent's directory, relative to it.
	Home string `json:"home"`
	Dir  string `json:"dir"`
	// The container's user, in its own user namespace.
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
	// Source is the home's path on the host, if a bind mount gives it one, and
	// Owner the "UID:GID" that the user's files have there, if an idmapped
	// mount decides that.
	Source string `json:"source,omitempty"`
	Owner  string `json:"owner,omitempty"`
}

// Locate returns the place in a spec where pi will look for its files.
func Locate(s *specs.Spec, bundle string) Place {
	return locate(s, bundle, ".pi/agent", getenv(s.Process.Env, "PI_CODING_AGENT_DIR"))
}

// locate finds a directory that is usual in the home, unless a variable has moved it.
func locate(s *specs.Spec, bundle, usual, moved string) Place {
	inBundle := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(bundle, name)
	}
	u := s.Process.User
	p := Place{
		Root: inBundle(s.Root.Path), ReadOnlyRoot: s.Root.Readonly,
		Home: getenv(s.Process.Env, "HOME"), Dir: usual,
		UID: u.UID, GID: u.GID, Groups: u.AdditionalGids,
	}
	switch dir := moved; {
	case dir == "":
	case firstSegment(dir) == "~":
		p.Dir = path.Join(".", dir[1:])
	case p.Home != "" && strings.HasPrefix(path.Clean(dir)+"/", path.Clean(p.Home)+"/"):
		p.Dir = path.Join(".", strings.TrimPrefix(path.Clean(dir), path.Clean(p.Home)))
	case path.IsAbs(dir):
		p.Home, p.Dir = "/", path.Join(".", dir)
	default:
		p.Home, p.Dir = "/", path.Join(".", path.Join("/", s.Process.Cwd, dir))
	}
	for _, m := range s.Mounts {
		// The last mount that has a part in the agent's directory decides.
		at, dir := path.Join("/", m.Destination), path.Join(p.Home, p.Dir)
		if !strings.HasPrefix(dir+"/", at+"/") && !strings.HasPrefix(at, dir+"/") {
			continue
		}
		p.Source, p.Owner = "", ""
		if at == path.Clean(p.Home) &&
			(m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")) {
			p.Source = inBundle(m.Source)
		}
		if len(m.UIDMappings) > 0 && len(m.GIDMappings) > 0 && m.UIDMappings[0].Size == 1 {
			p.Owner = fmt.Sprintf("%d:%d", m.UIDMappings[0].ContainerID, m.GIDMappings[0].ContainerID)
		}
	}
	return p
}

func getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// Plant seeds the home of the container whose first process is pid, and returns
// warnings. That process must have made its mounts and not yet changed its root,
// which is when pre-start and createRuntime hooks run. The home is reached
// through its mount namespace, so it can be any kind of mount.
func (s *Seed) Plant(pid int, p Place) (notes []string, err error) { return p.withHome(pid, s.apply) }

// withHome calls work with the container's home, as the container's user.
func (p Place) withHome(pid int, work func(*home) error) (notes []string, err error) {
	h, err := openContainerHome(pid, p)
	if err != nil {
		return nil, err
	}
	defer h.root.Close()
	uids, uidErr := hostIDs(pid, "uid_map", p.UID)
	gids, gidErr := hostIDs(pid, "gid_map", append([]uint32{p.GID}, p.Groups...)...)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, fmt.Errorf("find the container's user: %w", err)
	}
	if h.Owner == "" {
		h.Owner = fmt.Sprintf("%d:%d", uids[0], gids[0])
	}
	err = runAs(uids[0], gids, func() error { return h.explain(work(h)) })
	return h.notes, err
}

func openContainerHome(pid int, p Place) (*home, error) {
	rootfs, err := filepath.EvalSymlinks(p.Root)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root%s", pid, rootfs), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("enter the container: %w\n"+
			"hint: seeding must run as a prestart or createRuntime hook", err)
	}
	defer root.Close()
	if p.Home == "" {
		p.Home = passwdHome(&home{root: root}, p.UID)
	}
	fd, err := unix.Openat2(int(root.Fd()), p.Home, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the container's home %s: %w\n"+
			"hint: mount a volume or a tmpfs there, or set HOME", p.Home, err)
	}
	h := &home{Place: p, root: os.NewFile(uintptr(fd), p.Home)}
	// A runtime makes the root read-only only after its hooks have run.
	if p.ReadOnlyRoot && h.isOnMountOf(root) {
		h.root.Close()
		return nil, h.explain(&fs.PathError{Op: "write", Path: p.Dir, Err: unix.EROFS})
	}
	return h, nil
}

// isOnMountOf reports whether the agent's directory is, or would be made, on root's mount.
func (h *home) isOnMountOf(root *os.File) bool {
	mountOf := func(f *os.File) uint64 {
		var stat unix.Statx_t
		_ = unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat) // if unknown, all are alike
		return stat.Mnt_id
	}
	f, err := h.open(h.nearest(h.Dir), unix.O_PATH, 0)
	if err != nil {
		return false // seeding meets the same error, and explains it
	}
	defer f.Close()
	return mountOf(f) == mountOf(root)
}

// passwdHome returns the HOME that a runtime sets where the spec has none.
func passwdHome(root *home, uid uint32) string {
	passwd, _ := root.read("etc/passwd") // without one, there is no account
	accounts, _ := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool { return u.Uid == int(uid) })
	if len(accounts) == 0 {
		return "/"
	}
	return accounts[0].Home
}
