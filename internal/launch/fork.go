package launch

import (
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
)

// suitsFork reports whether an exec can be a child of a sandbox's PID 1, which lives in the sandbox's own
// cgroup and is frozen with it. The caller of a detached exec who asks for its pid may be a subreaper,
// and expect to become its parent.
func (io IO) suitsFork() bool {
	isLeft := io.PidFile == "" && io.PidfdSocket == "" && io.ConsoleSocket == "" && !io.reaps
	return (!io.Detach || isLeft) && len(io.cgroups) == 0 && !io.ignorePaused
}

// fork has a sandbox's PID 1 start an exec.
func (c *Container) fork(p *Process, step pid1.Launch, io IO) error {
	pidfdSocket, err := io.pidfdSocket()
	if err != nil {
		return err
	}
	defer pidfdSocket.Close()
	if err := c.openPipesToAll(p, false); err != nil {
		return err
	}
	streams := io.stdio[:]
	if s := p.streams; s != nil && s.Console == nil {
		streams = []*os.File{s.Stdin, s.Stdout, s.Stderr}
	} else if s != nil {
		streams = []*os.File{s.Console}
		if size := stdio.Size(); size != nil {
			step.Process.ConsoleSize = size
		}
	}
	if p.forked, err = step.Fork(streams, pidfdSocket); err != nil {
		return err
	}
	p.Pid = p.forked.Pid
	return nil
}
