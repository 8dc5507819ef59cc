package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/transfer"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Path is a path in a running sandbox.
type Path struct {
	// Name is relative to the workspace. Any lets it be absolute, or lead out of that.
	Name string
	Any  bool
	// User, if set, is whose rights count, in place of the command's.
	User string
}

// OpenPath returns the end of a copy that lies in a sandbox.
func OpenPath(root, id string, p Path) (transfer.End, error) {
	c, err := Load(root, id)
	if err != nil {
		return nil, err
	}
	workspace, err := c.openWorkspace()
	if err != nil {
		c.Close()
		return nil, err
	}
	// From outside we can act as the one user, at no cost to the sandbox's limits.
	if ids := spec.IDsOf(c.Plan().Spec); !ids.Many() && !p.Any && p.User == "" {
		c.Close()
		return transfer.In(workspace, p.Name, ids.Own), nil
	}
	workspace.Close()
	run := func(args []string, stdin io.Reader, stdout io.Writer) error {
		defer c.Close()
		return c.runInside(args, p, stdin, stdout)
	}
	return transfer.Inside{Path: p.Name, AnyPath: p.Any, Run: run}, nil
}

// openWorkspace opens the workspace of a running sandbox as the sandbox sees it.
func (c *Container) openWorkspace() (*os.Root, error) {
	if c.Plan().Door != spec.DoorSandbox {
		return nil, fmt.Errorf("%s has no workspace: it was not started by the sandbox command", c.ID)
	}
	pid, err := c.Pid()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(pid1.Workspace(pid))
	// Only now is it certain that the pid was still the container's.
	if c.HasStopped() {
		if err == nil {
			root.Close()
		}
		err = fmt.Errorf("the sandbox %s has ended\n"+
			"hint: copy while it runs, or start it with --record to keep the changed files", c.ID)
	}
	return root, err
}

// runInside runs this binary in a sandbox, as exec would.
func (c *Container) runInside(args []string, at Path, stdin io.Reader, stdout io.Writer) error {
	if c.state.Version == 1 {
		return errors.New("the sandbox's release cannot copy from inside\nhint: drop --any-path and --user")
	}
	process := *c.Plan().Spec.Process
	process.Args = append([]string{pid1.PathIn(c.Plan().Spec)}, args...)
	process.Env, process.Terminal = []string{"GOMAXPROCS=1"}, false
	if at.Any && filepath.IsAbs(at.Name) { // the command may have moved its workspace
		process.Cwd = "/"
	}
	if at.User != "" {
		if err := c.SetUser(&process, at.User); err != nil {
			return err
		}
	}
	var theirs, ours [3]*os.File
	for i := range theirs {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		defer r.Close()
		defer w.Close()
		ours[i], theirs[i] = r, w
	}
	ours[0], theirs[0] = theirs[0], ours[0]
	e := Exec{Process: &process, IO: IO{Detach: true, stdio: theirs, reaps: true}}
	hardened, err := c.harden(e)
	if err != nil {
		return err
	}
	p, err := c.spawn(hardened, e.IO, false)
	if err != nil {
		return err
	}
	for _, f := range theirs {
		f.Close()
	}
	return p.converse(ours, stdin, stdout)
}

// converse feeds a process through pipes until it ends, and returns its complaint if it fails.
func (p *Process) converse(pipes [3]*os.File, stdin io.Reader, stdout io.Writer) error {
	const maxComplaint = 4 << 10
	go func() {
		defer pipes[0].Close()
		_, _ = io.Copy(pipes[0], stdin) // the process fails on a stream that is cut short
	}()
	complaint := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(pipes[2], maxComplaint)) // its status tells too
		pipes[2].Close()
		complaint <- text
	}()
	if _, err := io.Copy(stdout, pipes[1]); err != nil {
		p.abort()
		return err
	}
	if _, err := p.inner.Wait(); err != nil {
		text := strings.TrimSpace(string(<-complaint))
		if strings.Contains(text, "pthread_create failed") || strings.Contains(text, "failed to create new OS thread") {
			return container.ErrProcessLimit // which Go's runtime words as a crash
		}
		if text != "" {
			return errors.New(strings.ReplaceAll(text, "aisb-runtime: ", ""))
		}
		return fmt.Errorf("the copy inside the sandbox ended: %w", err)
	}
	return nil
}
