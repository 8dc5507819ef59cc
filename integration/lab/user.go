package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// The ordinary user. It has no subordinate ids, and its uid is not the one that
// a sandbox shows inside.
const (
	UserName = "tester"
	UserID   = 4242
)

// SystemPath is the PATH of both accounts.
const SystemPath = Dir + "/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var userRuntimeDir = "/run/user/" + strconv.Itoa(UserID)

// HasSystemd is true in the guest, and false under hack/testhost.
func HasSystemd() bool { return exists("/run/systemd/system") }

func addAccounts() error {
	err := errors.Join(
		appendTo("/etc/passwd", fmt.Sprintf("%s:x:%d:%[2]d::%s:/bin/bash\n", UserName, UserID, Dir)),
		appendTo("/etc/group", fmt.Sprintf("%s:x:%d:\n", UserName, UserID)),
	)
	if err != nil {
		return err
	}
	id := strconv.Itoa(UserID)
	if HasSystemd() {
		// What logging in would start: the user's manager, and with it the user's bus.
		return errors.Join(appendTo("/etc/shadow", UserName+":*:::::::\n"), run("systemctl", "start", "user@"+id))
	}
	return run("install", "-d", "-m", "700", "-o", id, "-g", id, userRuntimeDir)
}

// User is an account during one test, with a new home and project.
type User struct {
	UID       int      // also its gid
	Home      string   // $HOME
	Project   string   // where commands start; under Home
	StateRoot string   // where the runtime keeps this account's containers
	Env       []string // the whole environment of its commands

	t testing.TB
}

// Each runs test twice: as root and as the ordinary user.
func Each(t *testing.T, test func(*testing.T, *User)) {
	t.Run("root", func(t *testing.T) { test(t, AsRoot(t)) })
	t.Run("user", func(t *testing.T) { test(t, AsUser(t)) })
}

// AsRoot returns root, clears the servers' record and calls [CheckLeaks].
func AsRoot(t testing.TB) *User {
	t.Helper()
	return logIn(t, 0)
}

// AsUser is [AsRoot] for the ordinary user.
func AsUser(t testing.TB) *User {
	t.Helper()
	return logIn(t, UserID)
}

func logIn(t testing.TB, uid int) *User {
	t.Helper()
	u := Unchecked(t, uid)
	t.Cleanup(func() { Check(t, os.RemoveAll(u.Home)) })
	CheckLeaks(t, u.StateRoot, u.Path("~/tmp"))
	Seen()
	return u
}

// Unchecked returns an account that may leave things behind.
func Unchecked(t testing.TB, uid int) *User {
	t.Helper()
	home, err := os.MkdirTemp(Dir, "home")
	Check(t, err)
	Check(t, os.Chown(home, uid, uid))
	u := &User{
		UID:       uid,
		Home:      home,
		Project:   home + "/project",
		StateRoot: "/run/aisb",
		Env: []string{
			"HOME=" + home, "PATH=" + SystemPath, "TMPDIR=" + home + "/tmp", "LANG=C.UTF-8", "TERM=dumb",
		},
		t: t,
	}
	if uid != 0 {
		u.StateRoot, u.Env = userRuntimeDir+"/aisb", append(u.Env, "XDG_RUNTIME_DIR="+userRuntimeDir)
	}
	u.Mkdir(u.Project)
	u.Mkdir("~/tmp")
	return u
}

// Rootless reports whether u is the ordinary user.
func (u *User) Rootless() bool { return u.UID != 0 }

// With returns u with more variables, each NAME=VALUE.
func (u *User) With(env ...string) *User {
	with := *u
	with.Env = append(append([]string{}, u.Env...), env...)
	return &with
}

// In returns u with another directory for its commands.
func (u *User) In(dir string) *User {
	in := *u
	in.Project = u.Path(dir)
	return &in
}

// For returns u reporting to t, for a subtest.
func (u *User) For(t testing.TB) *User {
	sub := *u
	sub.t = t
	return &sub
}

// Path makes a name absolute: "~/" is the home, and relative names are in the project.
func (u *User) Path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(u.Home, rest)
	}
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(u.Project, name)
}

// Mkdir makes a directory of u's, with its parents, and returns its path.
func (u *User) Mkdir(name string) string {
	u.t.Helper()
	path := u.Path(name)
	if !exists(path) {
		u.Mkdir(filepath.Dir(path))
		Check(u.t, os.Mkdir(path, 0o755))
		Check(u.t, os.Chown(path, u.UID, u.UID))
	}
	return path
}

// Write makes a file of u's, with its parents, and returns its path. A text that
// starts with "#!" is made executable.
func (u *User) Write(name, text string) string {
	u.t.Helper()
	path := u.Path(name)
	u.Mkdir(filepath.Dir(path))
	mode := os.FileMode(0o644)
	if strings.HasPrefix(text, "#!") {
		mode = 0o755
	}
	// A child forked meanwhile would hold the file open, and running it would fail with ETXTBSY.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Check(u.t, os.WriteFile(path, []byte(text), mode))
	Check(u.t, os.Chown(path, u.UID, u.UID))
	return path
}

// Read returns the text of a file.
func (u *User) Read(name string) string {
	u.t.Helper()
	data, err := os.ReadFile(u.Path(name))
	Check(u.t, err)
	return string(data)
}

// Exists reports whether there is a file of that name.
func (u *User) Exists(name string) bool { return exists(u.Path(name)) }

// Command prepares a program to run as u, in a session of its own.
func (u *User) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = u.Project
	cmd.Env = u.Env
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Setsid:     true,
		Credential: &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.UID)},
	}
	return cmd
}

// Start starts the runtime.
func (u *User) Start(args ...string) *Process {
	u.t.Helper()
	return Start(u.t, u.Command(Runtime, args...))
}

// Run runs the runtime to its end.
func (u *User) Run(args ...string) Result {
	u.t.Helper()
	return u.Start(args...).Wait()
}

// Sandbox runs a shell script in a sandbox that has the given flags.
func (u *User) Sandbox(script string, flags ...string) Result {
	u.t.Helper()
	return u.Run(SandboxArgs(script, flags...)...)
}

// SandboxArgs returns the runtime's arguments for [User.Sandbox].
func SandboxArgs(script string, flags ...string) []string {
	return append(append([]string{"sandbox"}, flags...), "--", "sh", "-c", script)
}

// Sh runs a shell script on the host, outside any sandbox.
func (u *User) Sh(script string) Result {
	u.t.Helper()
	return Start(u.t, u.Command("/bin/sh", "-c", script)).Wait()
}

// Subordinates is the first of the ids that [GrantSubordinates] grants.
const Subordinates = 200_000

// GrantSubordinates gives the ordinary user a range in /etc/subuid and /etc/subgid, until the test ends.
func GrantSubordinates(t testing.TB) {
	t.Helper()
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
		old, _ := os.ReadFile(path) // it may not exist
		Check(t, os.WriteFile(path, fmt.Appendf(nil, "%s:%d:65536\n", UserName, Subordinates), 0o644))
		t.Cleanup(func() { Check(t, os.WriteFile(path, old, 0o644)) })
	}
}
