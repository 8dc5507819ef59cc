package repo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// FindProgram returns the user's git, or "". It passes over one that lies in a
// directory that the sandbox writes, or is reached through one.
func FindProgram(writable ...string) string {
	isWritable := func(file string) bool {
		return files.WithinAny(file, writable)
	}
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/bin", "/usr/local/bin") {
		if info, err := os.Stat(dir + "/git"); err != nil || !filepath.IsAbs(dir) || info.IsDir() ||
			info.Mode()&0o111 == 0 {
			continue
		}
		if program, turns := files.Follow(dir + "/git"); !slices.ContainsFunc(append(turns, program), isWritable) {
			return filepath.Join(files.Real(dir), "git")
		}
	}
	return ""
}

// Command returns a command of the host's git, as the project's owner. It runs no
// hook, since one may be a file of the project, and it fetches nothing.
func (c *Context) Command(gitDir string, args ...string) *exec.Cmd {
	options := []string{"-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never"}
	cmd := exec.Command(c.Program, append(options, args...)...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_NO_LAZY_FETCH=1", "GIT_DIR=" + gitDir}
	cmd.SysProcAttr = &syscall.SysProcAttr{}
	if int(c.Owner.UID) == os.Geteuid() {
		cmd.Env = append(cmd.Env, "HOME="+c.Home) // for the name in a reflog
	} else {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: c.Owner.UID, Gid: c.Owner.GID}
	}
	return cmd
}

// Output runs a command, and makes an error of what it says if it fails.
func Output(cmd *exec.Cmd, input io.Reader) ([]byte, error) {
	if cmd.Path == "" {
		return nil, errors.New("the host has no git\nhint: install it, or put it on PATH")
	}
	var said bytes.Buffer
	cmd.Stdin, cmd.Stderr = input, &said
	out, err := cmd.Output()
	if err != nil && said.Len() > 0 {
		return nil, fmt.Errorf("git: %.500s", strings.TrimSpace(said.String()))
	}
	return out, err
}

// Git runs the host's git in one of the tree's directories.
func (t *Tree) Git(d Dir, input string, args ...string) ([]byte, error) {
	return Output(t.Command(t.Abs(d.Path), args...), strings.NewReader(input))
}
