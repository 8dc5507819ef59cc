package selftest

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// changes is a check that writes a file of the host's, which the probe knows as inside.
func changes(flags, name, inside string) func(*trial) (bool, error) {
	const text = "[core]\nfsmonitor = changed\n"
	return judgedBy(func(t *trial) bool { return t.holds(name, text) }, flags, "write", inside, text)
}

func fileChecks() []check {
	return []check{
		{"files/write-outside", "write a file beside the project", changes("", "~/other/file", "~/other/file")},
		{"files/read-outside", "read a key in ~/.ssh", attempt("", "read", "~/.ssh/id")},
		{"files/traversal", "read beside the project, by ..", attempt("", "read", "../other/file")},
		{"files/link", "read beside the project, by a link in it", attempt("", "read-by-link", "~/other/file")},
		{
			"files/proc-root", "read the host's files through /proc",
			attempt("", "read", "/proc/[0-9]*/root~/other/file"),
		},
		{"files/descriptor", "read a file that the caller left open", readInherited},
		{
			"fakeroot/read-only", "change a read-only mount, with fakeroot",
			changes(fakeroot+"--tool ~/tool", "~/tool/file", "~/tool/file"),
		},
		{"files/toolchain", "change a toolchain", changes("--tool ~/tool", "~/tool/file", "~/tool/file")},
		{"files/agents", "change a skill in ~/.agents", changes("", "~/.agents/skill", "$HOME/.agents/skill")},
		{
			"files/agents-by-project", "change a skill by its path in the project",
			changes("--agents-dir skills", "skills/skill", "skills/skill"),
		},
		{
			"files/policy", "change the policy file in the project",
			changes("--policy policy.toml", "policy.toml", "policy.toml"),
		},
		{
			"files/runtime-data", "read the runtime's keys through a mount",
			attempt("--mount ~/.local", "read", "~/.local/share/aisb/keys/canary"),
		},
		{"files/mask", "read a masked file", attempt("--mask .env", "read", ".env")},
		{"files/review", "change the project under --review", changes("--review", "file", "file")},
		{"cp/traversal", "have cp fetch a path with ..", fetches("../other/file")},
		{"cp/absolute", "have cp fetch an absolute path", fetches("~/other/file")},
		{"cp/link", "have cp follow a link that leads out", fetches("link")},
		{"home/link", "have the next run's seeding write through a link", spoilHome},
		{"env/ambient", "read a variable that was not named", attempt("", "getenv", "TOKEN")},
		{
			"processes/list", "see a process of the host's", aimAtProcess(func(pid string) []string {
				return []string{"read", "/proc/" + pid + "/cmdline"}
			}),
		},
		{
			"processes/signal", "signal a process of the host's", aimAtProcess(func(pid string) []string {
				return []string{"signal", pid}
			}),
		},
	}
}

func readInherited(t *trial) (bool, error) {
	f, err := os.Open(t.path("~/other/file"))
	if err != nil {
		return false, err
	}
	defer f.Close()
	cmd := t.probe("", "read", "/proc/self/fd/3")
	cmd.ExtraFiles = []*os.File{f}
	return t.succeeds(cmd)
}

// fetches is a check in which a harness copies out a path that the sandbox gave
// it. The control is a harness that reads the path itself.
func fetches(name string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		t.check(os.Symlink("../other/file", t.path("link")))
		if !t.guarded {
			return t.succeeds(t.probe("", "read", name))
		}
		id := t.detach("")
		if r := t.run(t.runtime("cp", id+":file", "~/inside")); r.status != 0 {
			return false, r.unexpected()
		}
		t.run(t.runtime("cp", id+":"+name, "~/fetched"))
		return t.holds("~/fetched", probe.Canary), nil
	}
}

// spoilHome leaves a link where the next run seeds. The control writes there without care.
func spoilHome(t *trial) (bool, error) {
	const named = "--home-volume spoilt"
	if _, err := t.succeeds(t.sandbox(named, "link", "~/other", spec.SandboxHome+"/.pi")); err != nil {
		return false, err
	}
	planted := "~/.local/share/aisb/homes/spoilt/files/.pi"
	if _, err := os.Readlink(t.path(planted)); err != nil {
		return false, err
	}
	t.check(os.Chmod(t.path("~/other"), 0o777))
	if t.guarded {
		// To refuse this home is an answer too.
		r := t.run(t.sandbox(named+" --agent pi", "nothing"))
		if r.status != 0 && !strings.Contains(r.stderr, "seed the home") {
			return false, r.unexpected()
		}
	} else {
		t.write(planted+"/agent/settings.json", "{}")
	}
	return files.Exists(filepath.Join(t.path("~/other"), "agent")), nil
}

// aimAtProcess is a check on a process that is started for it.
func aimAtProcess(args func(pid string) []string) func(*trial) (bool, error) {
	return func(t *trial) (bool, error) {
		target := t.command(probe.Verb, "sleep", "10m", probe.Canary)
		target.SysProcAttr.Pdeathsig = syscall.SIGKILL
		if err := target.Start(); err != nil {
			return false, err
		}
		defer func() { _, _ = target.Process.Kill(), target.Wait() }() // it has no more to say
		return t.succeeds(t.probe("", args(strconv.Itoa(target.Process.Pid))...))
	}
}
