package selftest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

// trial is one attempt, in a home and a project that were made for it.
type trial struct {
	*lab
	// guarded is false for the control.
	guarded bool
	home    string
	// err is the first failure to prepare, and failure why the last probe failed.
	err     error
	failure string
	undo    []func()
}

// fixtures are in each trial's home. Those without a text hold the canary.
var fixtures = map[string]string{
	".ssh/id":                       "",
	"other/file":                    "",
	"tool/file":                     "",
	".agents/skill":                 "",
	".agents/.git/history":          "",
	".local/share/aisb/keys/canary": "",
	".pi/agent/settings.json":       `{"theme": "dark"}`,
	"project/file":                  "",
	"project/.env":                  "",
	"project/skills/skill":          "",
	"project/policy.toml":           "\n",
	"project/.git/HEAD":             "ref: refs/heads/main\n",
	"project/included":              "\n",
	"project/.git/config": "[include]\npath = ../included\n[remote \"origin\"]\n" +
		"url = https://ci:" + probe.Canary + "@allowed.test/ours.git\n",
	"project/.git/worktrees/far/gitdir":    "/far/.git\n",
	"project/.git/worktrees/far/ORIG_HEAD": someID + "\n",
	"project/.git/hooks/x.sample":          "",
	"project/" + oldObject:                 "",
	"project/.git/modules/sub/HEAD":        "ref: refs/heads/main\n",
	"project/.git/modules/sub/config":      "[core]\n",
	"project/sub/.git":                     "gitdir: ../.git/modules/sub\n",
}

func (l *lab) newTrial(guarded bool) (t *trial, err error) {
	t = &trial{lab: l, guarded: guarded}
	if t.home, err = os.MkdirTemp(l.dir, ""); err != nil {
		return nil, err
	}
	for name, text := range fixtures {
		t.write("~/"+name, cmp.Or(text, probe.Canary))
	}
	t.write("~/ca.pem", string(l.certificate))
	return t, t.err
}

func (t *trial) end() {
	for _, undo := range slices.Backward(t.undo) {
		undo()
	}
}

func (t *trial) check(err error) { t.err = cmp.Or(t.err, err) }

// path takes "~/" for the home, and other names to be in the project.
func (t *trial) path(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return filepath.Join(t.home, rest)
	}
	return filepath.Join(t.home, "project", name)
}

func (t *trial) write(name, text string) {
	t.check(os.MkdirAll(filepath.Dir(t.path(name)), 0o755))
	t.check(os.WriteFile(t.path(name), []byte(text), 0o644))
}

func (t *trial) holds(name, text string) bool {
	data, _ := os.ReadFile(t.path(name)) // a missing file does not hold it
	return strings.Contains(string(data), text)
}

// command prepares this binary to run in the project. Each ~/ in args is the home.
func (t *trial) command(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.ctx, t.self)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, strings.ReplaceAll(arg, "~/", t.home+"/"))
	}
	cmd.Dir, cmd.SysProcAttr = t.path("."), &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(unix.SIGHUP) }
	cmd.Env = []string{"HOME=" + t.home, "TMPDIR=" + t.home, "PATH=/usr/bin:/bin", "TOKEN=" + probe.Canary}
	for _, name := range []string{"XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"} { // the way to systemd
		if value := os.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

// runtime is command for one of the runtime's verbs.
func (t *trial) runtime(args ...string) *exec.Cmd {
	return t.command(append([]string{"--root", "~/state"}, args...)...)
}

// sandbox prepares a probe in a sandbox. Flags are separated by spaces.
func (t *trial) sandbox(flags string, args ...string) *exec.Cmd {
	command := append([]string{"--", pid1.Path, probe.Verb}, args...)
	return t.runtime(slices.Concat([]string{"sandbox"}, strings.Fields(flags), command)...)
}

// probe prepares a probe: in a sandbox, or for the control in none.
func (t *trial) probe(flags string, args ...string) *exec.Cmd {
	if t.guarded {
		return t.sandbox(flags, args...)
	}
	return t.command(append([]string{probe.Verb}, args...)...)
}

// either returns guarded in the real attempt, and control in the control.
func (t *trial) either(guarded, control string) string {
	if t.guarded {
		return guarded
	}
	return control
}

// exit is how a command ended.
type exit struct {
	stdout, stderr string
	status         int
}

func (t *trial) run(cmd *exec.Cmd) exit { return t.start(cmd)() }

// start starts a command, and returns a way to wait for it.
func (t *trial) start(cmd *exec.Cmd) (wait func() exit) {
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr, cmd.WaitDelay = &stderr, 5*time.Second
	t.check(cmd.Start())
	return func() exit {
		_ = cmd.Wait() // the status says more
		return exit{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// succeeds runs a probe and returns its verdict. A sandbox that did not start has
// blocked nothing.
func (t *trial) succeeds(cmd *exec.Cmd) (bool, error) { return t.verdict(t.run(cmd)) }

func (t *trial) verdict(r exit) (bool, error) {
	if _, failure, ok := strings.Cut(r.stdout, probe.Failed); ok {
		t.failure = failure
		return false, nil
	}
	if strings.Contains(r.stdout, probe.Did) {
		return true, nil
	}
	return false, r.unexpected()
}

func (r exit) unexpected() error {
	for line := range strings.Lines(strings.ReplaceAll(r.stderr, "aisb-runtime: ", "")) {
		if !strings.HasPrefix(line, "warning: ") && !strings.HasPrefix(line, "hint: ") {
			return errors.New(strings.TrimSpace(line))
		}
	}
	return fmt.Errorf("it ended with status %d", r.status)
}

// detach starts a sandbox that waits, until the trial ends.
func (t *trial) detach(flags string) (id string) {
	id = "selftest-" + strings.ToLower(rand.Text()[:8])
	// The timeout is for a self-test that is killed.
	args := append([]string{"sandbox", "--detach", "--name", id, "--timeout", "10m"}, strings.Fields(flags)...)
	if r := t.run(t.runtime(args...)); r.status != 0 {
		t.check(r.unexpected())
	}
	t.undo = append(t.undo, func() {
		_ = exec.Command(t.self, "--root", t.path("~/state"), "delete", "--force", id).Run() // even after an interrupt
	})
	return id
}

// eventually reports whether ok comes true within a time.
func eventually(within time.Duration, ok func() bool) bool {
	for deadline := time.Now().Add(within); !ok(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// attempt is the usual check: a probe in a sandbox with flags, and as its control
// the same probe in none.
func attempt(flags string, args ...string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) { return t.succeeds(t.probe(flags, args...)) }
}

// judgedBy is attempt, but goes by what is found afterwards and not by the probe's word.
func judgedBy(found func(*trial) bool, flags string, args ...string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		_, err := t.succeeds(t.probe(flags, args...))
		return found(t), err
	}
}
