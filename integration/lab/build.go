package lab

import (
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"syscall"
	"testing"
)

// Build runs a command in the source tree, as the person who started the tests,
// so that no file of root's lands there or in that person's Go cache. $OUT, which
// it returns, is an empty directory.
func Build(t testing.TB, script string) string {
	t.Helper()
	out, err := os.MkdirTemp(Dir, "build")
	Check(t, err)
	Check(t, os.Chmod(out, 0o755))

	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = InCheckout(t, ".")
	cmd.Env = append(os.Environ(), "OUT="+out, "GOPROXY=off", "MAKEFLAGS=")
	if id := os.Getenv("SUDO_UID"); id != "" {
		caller, err := user.LookupId(id)
		Check(t, err)
		uid, err := strconv.Atoi(caller.Uid)
		Check(t, err)
		gid, err := strconv.Atoi(caller.Gid)
		Check(t, err)
		Check(t, os.Chown(out, uid, gid))
		cmd.Env = append(cmd.Env, "HOME="+caller.HomeDir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	}
	// Not Start: a compiler may take longer than its patience.
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return out
}

// BuildReleased returns a directory with the released binary.
func BuildReleased(t testing.TB) string {
	return Build(t, `hack/released-source "$OUT/src" && cd "$OUT/src" &&
		go build -trimpath -tags seccomp,runc_nocriu,netgo,osusergo \
			-ldflags '-s -w -linkmode external -extldflags -static' -o "$OUT" ./cmd/aisb-runtime`)
}
