package seed

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/sys/user"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Place says where in a container a seed goes, and whose it is.
type Place struct {
	// Root is the container's root file system.
	Root string `json:"root"`
	// Home is a path in the container; if empty, its /etc/passwd is asked. Dir
	// is pi's directory, relative to it.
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
	inBundle := func(name string) string {
		if filepath.IsAbs(name) {
			return name
		}
		return filepath.Join(bundle, name)
	}
	u := s.Process.User
	p := Place{Root: inBundle(s.Root.Path), Home: getenv(s.Process.Env, "HOME"), Dir: ".pi/agent", UID: u.UID, GID: u.GID, Groups: u.AdditionalGids}
	if dir := getenv(s.Process.Env, "PI_CODING_AGENT_DIR"); strings.HasPrefix(dir, "~/") {
		p.Dir = path.Clean(dir[2:])
	} else if path.IsAbs(dir) {
		p.Home, p.Dir = "/", path.Join(".", dir)
	} else if dir != "" {
		p.Home, p.Dir = s.Process.Cwd, path.Clean(dir)
	}
	for _, m := range s.Mounts {
		below, err := filepath.Rel(m.Destination, p.Home)
		if err != nil || !filepath.IsLocal(below) {
			continue
		}
		p.Source, p.Owner = "", ""
		if below == "." && (m.Type == "bind" || slices.Contains(m.Options, "bind") || slices.Contains(m.Options, "rbind")) {
			p.Source = inBundle(m.Source)
		}
		if len(m.UIDMappings) == 1 && len(m.GIDMappings) == 1 && m.UIDMappings[0].Size == 1 {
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
func (s *Seed) Plant(pid int, p Place) (notes []string, err error) {
	h, err := enter(pid, p)
	if err != nil {
		return nil, err
	}
	defer h.root.Close()
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // and never unlocked: the thread ends with its new identity
		if err := h.becomeUser(pid); err != nil {
			done <- fmt.Errorf("cannot act as the container's user %d:%d: %w\nhint: run the container as the user that you are mapped to", p.UID, p.GID, err)
			return
		}
		done <- h.explain(s.plant(h))
	}()
	err = <-done
	return h.notes, err
}

func enter(pid int, p Place) (*home, error) {
	rootfs, err := filepath.EvalSymlinks(p.Root)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root%s", pid, rootfs), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("enter the container: %w\nhint: seeding must run as a prestart or createRuntime hook", err)
	}
	defer root.Close()
	if p.Home == "" {
		p.Home = accountHome(&home{root: root}, p.UID)
	}
	fd, err := unix.Openat2(int(root.Fd()), p.Home, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot open the container's home %s: %w\nhint: mount a volume or a tmpfs there, or set HOME", p.Home, err)
	}
	return &home{Place: p, root: os.NewFile(uintptr(fd), p.Home)}, nil
}

// accountHome returns the HOME that a runtime sets where the spec has none.
func accountHome(root *home, uid uint32) string {
	passwd, _ := root.read("etc/passwd") // without one, there is no account
	accounts, _ := user.ParsePasswdFilter(bytes.NewReader(passwd), func(u user.User) bool { return u.Uid == int(uid) })
	if len(accounts) == 0 {
		return "/"
	}
	return accounts[0].Home
}

// becomeUser gives the calling thread, and no other, the ids that the
// container's user has here, and no capabilities.
func (h *home) becomeUser(pid int) error {
	uids, uidErr := outside(pid, "uid_map", h.UID)
	gids, gidErr := outside(pid, "gid_map", append([]uint32{h.GID}, h.Groups...)...)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	if h.Owner == "" {
		h.Owner = fmt.Sprintf("%d:%d", uids[0], gids[0])
	}
	// An ordinary user's container keeps that user's groups too.
	if err := ignore(unix.Setgroups(gids), unix.EPERM); err != nil {
		return err
	}
	for _, call := range [][2]int{{unix.SYS_SETRESGID, gids[0]}, {unix.SYS_SETRESUID, uids[0]}} {
		id := uintptr(call[1])
		if _, _, errno := unix.RawSyscall(uintptr(call[0]), id, id, id); errno != 0 {
			return errno
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}

// outside translates ids of pid's user namespace into ours.
func outside(pid int, mapName string, ids ...uint32) ([]int, error) {
	ranges, err := user.ParseIDMapFile(fmt.Sprintf("/proc/%d/%s", pid, mapName))
	if err != nil {
		return nil, err
	}
	// Read from within the same namespace, the map would lead to its parent.
	ours, _ := os.Readlink("/proc/self/ns/user")
	theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/user", pid))
	mapped := make([]int, len(ids))
	for i, id := range ids {
		j := slices.IndexFunc(ranges, func(r user.IDMap) bool { return r.ID <= int64(id) && int64(id) < r.ID+r.Count })
		if j < 0 {
			return nil, fmt.Errorf("%d is not in its %s", id, mapName)
		}
		if mapped[i] = int(id); ours != theirs {
			mapped[i] += int(ranges[j].ParentID - ranges[j].ID)
		}
	}
	return mapped, err
}
