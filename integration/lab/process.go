package lab

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Process is a running command whose output is being collected.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr *output
	exited         chan struct{}
	patience       time.Duration
}

// Start starts cmd, and kills it if it outlives the test.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	var ends [2]*os.File
	var outputs [2]*output
	for i := range ends {
		r, w, err := os.Pipe()
		Check(t, err)
		defer w.Close()
		own(t, w, cmd)
		ends[i], outputs[i] = w, collect(r)
	}
	cmd.Stdout, cmd.Stderr = ends[0], ends[1]
	return launch(t, cmd, outputs[0], outputs[1])
}

// own gives a pipe or terminal to the account that will run cmd, as if its shell had made it.
func own(t testing.TB, f *os.File, cmd *exec.Cmd) {
	t.Helper()
	if attr := cmd.SysProcAttr; attr != nil && attr.Credential != nil {
		Check(t, f.Chown(int(attr.Credential.Uid), int(attr.Credential.Gid)))
	}
}

func launch(t testing.TB, cmd *exec.Cmd, stdout, stderr *output) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, stdout: stdout, stderr: stderr, exited: make(chan struct{}), patience: Patience}
	Check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // the status is in cmd.ProcessState
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
	})
	return p
}

// Within gives a long command more time than [Patience].
func (p *Process) Within(patience time.Duration) *Process {
	p.patience = patience
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns both outputs so far.
func (p *Process) Output() string { return p.stdout.String() + p.stderr.String() }

// Signal sends a signal to the process alone.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	Check(p.t, p.cmd.Process.Signal(sig))
}

// Await waits for text on standard output, after what earlier calls matched.
func (p *Process) Await(text string) {
	p.t.Helper()
	var found bool
	poll(p.patience, func() bool {
		ended := isClosed(p.stdout.ended)
		found = p.stdout.advance(text)
		return found || ended
	})
	if !found {
		p.t.Fatalf("no %q in the output of %v", text, p.result())
	}
}

// Exited waits for the process alone. Use it for a command, such as create,
// that hands its output to a container.
func (p *Process) Exited() Result {
	p.t.Helper()
	p.waitFor(p.exited, "did not exit")
	if p.result().Status != 0 {
		// Nothing should have inherited the output, and the error is wanted whole.
		poll(time.Second, func() bool { return isClosed(p.stderr.ended) })
	}
	return p.result()
}

// Wait waits for the process and for the end of its output.
func (p *Process) Wait() Result {
	p.t.Helper()
	p.waitFor(p.exited, "did not exit")
	p.waitFor(p.stdout.ended, "left its stdout open in another process")
	p.waitFor(p.stderr.ended, "left its stderr open in another process")
	return p.result()
}

func (p *Process) waitFor(event chan struct{}, complaint string) {
	p.t.Helper()
	select {
	case <-event:
	case <-time.After(p.patience):
		p.t.Fatalf("the command %s: %v", complaint, p.result())
	}
}

func (p *Process) result() Result {
	r := Result{Stdout: p.stdout.String(), Stderr: p.stderr.String(), Status: -1, t: p.t, args: p.cmd.Args}
	if isClosed(p.exited) {
		status := p.cmd.ProcessState.Sys().(syscall.WaitStatus)
		r.Status = status.ExitStatus()
		if status.Signaled() {
			r.Status = 128 + int(status.Signal())
		}
	}
	return r
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// output is what has come out of a pipe or terminal so far.
type output struct {
	mu      sync.Mutex
	text    strings.Builder
	matched int
	ended   chan struct{}
}

func collect(r io.ReadCloser) *output {
	o := &output{ended: make(chan struct{})}
	go func() {
		defer close(o.ended)
		defer r.Close()
		_, _ = io.Copy(o, r) // a terminal ends with EIO
	}()
	return o
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *output) advance(text string) bool {
	i := strings.Index(o.String()[o.matched:], text)
	if i >= 0 {
		o.matched += i + len(text)
	}
	return i >= 0
}
