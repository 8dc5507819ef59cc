package integration

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runc/types"
	specs "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func statsOf(u *lab.User, id string) types.Stats {
	var event struct{ Data types.Stats }
	u.Run("events", "--stats", id).OK().Decode(&event)
	return event.Data
}

func TestListAndPs(t *testing.T) {
	u := lab.AsRoot(t)
	u.Run("list", "--quiet").OK().Prints("")
	running(t, u, "box")
	pid := stateOf(u, "box").Pid

	u.Run("list", "-q").OK().Prints("box\n")
	u.Run("list").OK().Shows("ID ", "OWNER", "box", strconv.Itoa(pid), "running", "root")
	var listed []specs.State
	u.Run("list", "--format", "json").OK().Decode(&listed)
	if len(listed) != 1 || listed[0].Pid != pid {
		t.Errorf("list gave %+v", listed)
	}
	u.Run("ps", "--format", "json", "box").OK().Prints(fmt.Sprintf("[%d]\n", pid))
	u.Run("ps", "box").OK().Shows("PID", "sleep 600").Omits("monitor")
	u.Run("ps", "box", "-eo", "pid,comm").OK().Shows("COMMAND", "sleep")
}

func TestPauseAndResume(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "box")
	u.Run("pause", "box").OK()
	awaitStatus(t, u, "box", "paused")
	oneError(t, u.Run("exec", "box", "true").Exits(execError).Says("paused"))
	u.Run("resume", "box").OK()
	u.Run("exec", "box", "true").OK()
	oneError(t, u.Run("resume", "box").Fails())
	u.Run("pause", "box").OK() // the forced delete that ends the test must cope
}

func TestTimeoutEndsAPausedContainer(t *testing.T) {
	u := lab.AsRoot(t)
	container := running(t, u, "box", "--timeout", "4")
	u.Run("pause", "box").OK()
	container.Wait()
	awaitStatus(t, u, "box", specs.StateStopped)
}

func TestUpdateStaysWithinThePolicy(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "box", "--memory", "256m", "--pids", "100")
	expect := func(memory, pids uint64) {
		t.Helper()
		s := statsOf(u, "box")
		if s.Memory.Usage.Limit != memory<<20 || s.Memory.Swap.Limit != memory<<20 || s.Pids.Limit != pids {
			t.Errorf("want %d MiB with swap and %d pids, got %+v, %+v and %+v", memory, pids, s.Memory.Usage,
				s.Memory.Swap, s.Pids)
		}
	}
	expect(256, 100)
	u.Run("update", "--memory", "64m", "--memory-swap", "-1", "box").OK()
	expect(64, 100)
	u.Sh(`echo '{"memory": {"limit": 0}, "pids": {"limit": 50}}' | aisb-runtime update --resources - box`).OK()
	expect(64, 50)
	oneError(t, u.Run("update", "--memory", "257m", "box").Fails().Says("256m"))
	oneError(t, u.Run("update", "--pids-limit", "101", "box").Fails().Says("100"))
	expect(64, 50)
	u.Run("update", "--memory", "-1", "--pids-limit", "-1", "box").OK()
	expect(256, 100)
	u.Run("exec", "box", "true").OK()
}

func TestEventsReportOutOfMemory(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "box", "--memory", "32m")
	events := u.Start("events", "--interval", "50ms", "box")
	events.Await(`"type":"stats"`)
	u.Run("exec", "box", "dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1").Exits(killed)
	events.Await(`{"type":"oom","id":"box"}`)
	u.Run("delete", "--force", "box").OK()
	events.Wait().OK()
}

func TestKillAll(t *testing.T) {
	u := lab.AsRoot(t)
	container := create(t, u, "box",
		u.Bundle("sleep 600 & echo ready; wait $!; echo child ended with $?; exec sleep 600"))
	u.Run("start", "box").OK()
	container.Await("ready")
	u.Run("kill", "--all", "box", "15").OK() // PID 1 has no handler, and so lives on
	container.Await("child ended with 143")
}

func TestExecDetachedFromAFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		running(t, u, "box")
		u.Write("process.json", `{"args": ["sh", "-c", "echo $A; grep -E 'CapBnd|NoNew' /proc/self/status"],
			"env": ["A=b", "PATH=/bin"], "cwd": "/"}`)
		u.Run("exec", "--detach", "--pid-file", "pid", "--process", "process.json", "box").OK().
			Prints("b\nCapBnd:\t0000000000000000\nNoNewPrivs:\t1\n")
		if _, err := strconv.Atoi(u.Read("pid")); err != nil {
			t.Error(err)
		}
	})
}

func TestPreservedDescriptors(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("in", "passed\n")
		bundle := u.Bundle("cat <&3")
		u.Sh("aisb-runtime run --preserve-fds 1 " + bundle + " 3<in").OK().Prints("passed\n")
		u.Sh("aisb-runtime run " + bundle + " 3<in").Fails().Prints("").Says("Bad file descriptor")
		oneError(t, u.Run("run", "--preserve-fds", "1", bundle).Fails().Says("descriptor 3"))

		background(t, u, "sandbox")
		u.Sh("aisb-runtime exec --preserve-fds 1 sandbox sh -c 'cat <&3; ls /proc/$$/fd' 3<in").OK().
			Prints("passed\n0\n1\n2\n3\n")
	})
}

func TestConsoleSocket(t *testing.T) {
	u := lab.AsRoot(t)
	bundle := u.Bundle("tty", withTerminal)
	oneError(t, u.Run("create", "--bundle", bundle, "box").Fails().Says("--console-socket"))

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: u.Path("console")})
	lab.Check(t, err)
	defer listener.Close()
	create(t, u, "box", bundle, "--console-socket", "console")
	conn, err := listener.AcceptUnix()
	lab.Check(t, err)
	defer conn.Close()
	buf, control := make([]byte, 64), make([]byte, syscall.CmsgSpace(4))
	_, n, _, _, err := conn.ReadMsgUnix(buf, control)
	lab.Check(t, err)
	messages, err := syscall.ParseSocketControlMessage(control[:n])
	lab.Check(t, err)
	fds, err := syscall.ParseUnixRights(&messages[0])
	lab.Check(t, err)
	terminal := os.NewFile(uintptr(fds[0]), "terminal")
	defer terminal.Close()

	u.Run("start", "box").OK()
	if n, err = terminal.Read(buf); !strings.HasPrefix(string(buf[:max(n, 0)]), "/dev/pts/0") {
		t.Errorf("the terminal said %q, %v", buf, err)
	}
}

func TestTheSpecsOwnHooks(t *testing.T) {
	u := lab.AsRoot(t)
	hook := func(name, then string) []specs.Hook {
		return []specs.Hook{
			{Path: "/bin/sh", Args: []string{"sh", "-c", "echo " + name + " >>" + u.Path("hooks") + "; " + then}},
		}
	}
	hooks := specs.Hooks{
		Prestart:      hook("prestart", "grep -q creating"), //nolint:staticcheck // engines still use it
		CreateRuntime: hook("createRuntime", ""),
		Poststart:     hook("poststart", lab.Dir+"/bin/aisb-runtime state box"),
		Poststop:      hook("poststop", "grep -q stopped"),
	}
	withHooks := func(s *specs.Spec) { s.Hooks = &hooks }
	u.Run("run", "--bundle", u.Bundle("echo ran", withHooks), "box").OK().Prints("ran\n")
	if got := u.Read("hooks"); got != "prestart\ncreateRuntime\npoststart\npoststop\n" {
		t.Errorf("the hooks ran as %q", got)
	}
	hooks.CreateRuntime = hook("createRuntime", "echo no thanks >&2; exit 1")
	u.Run("run", u.Bundle("echo ran", withHooks)).Fails().Says("no thanks").Prints("")
}

func TestErrorsReachTheJSONLogAndStderr(t *testing.T) {
	u := lab.AsRoot(t)
	u.Run("--log", "log.json", "--log-format", "json", "state", "box").Exits(1).Says("does not exist")
	var line struct{ Level, Msg, Time string }
	lab.Check(t, json.Unmarshal([]byte(u.Read("log.json")), &line))
	if line.Level != "error" || !strings.Contains(line.Msg, "does not exist") || line.Time == "" {
		t.Errorf("the log holds %+v", line)
	}
}

func TestFeaturesAndRefusedVerbs(t *testing.T) {
	u := lab.AsRoot(t)
	var f features.Features
	u.Run("features").OK().Decode(&f)
	if !*f.Linux.Seccomp.Enabled || !slices.Contains(f.Hooks, "createRuntime") ||
		slices.Contains(f.Linux.Capabilities, "CAP_SYS_ADMIN") {
		t.Errorf("features gave %+v", f)
	}
	for _, verb := range []string{"checkpoint", "restore"} {
		oneError(t, u.Run(verb, "--image-path", "x", "box").Fails().Says(verb+" is not supported"))
	}
}

// Engines hand all their runtimes one state directory.
func TestAnotherRuntimesStateIsLeftAlone(t *testing.T) {
	u := lab.AsRoot(t)
	u.Mkdir("root/theirs")
	u.Write("root/theirs/state.json", "{}")
	u.Write("root/theirs/owner", "")
	u.Run("--root", "root", "run", u.Bundle("true")).OK()
	u.Run("--root", "root", "delete", "--force", "theirs").OK()
	u.Run("--root", "root", "list", "-q").OK().Prints("")
	if !u.Exists("root/theirs/state.json") {
		t.Error("it was deleted")
	}
}

// A harness may share one root file system between users who cannot write it.
func TestNamesResolveWithOrWithoutAResolvConf(t *testing.T) {
	u := lab.AsUser(t)
	bundle := u.Bundle("wget -qO- b.test; wget -qO- a.test", lab.Annotate("aisb.allow", "a.test"))
	lab.Check(t, os.Chown(bundle+"/rootfs/etc", 0, 0))
	u.Run("run", bundle).OK().Prints(lab.Hello("a.test")).Says("--allow b.test")

	lab.Check(t, os.WriteFile(bundle+"/rootfs/etc/resolv.conf", []byte("nameserver 192.0.2.53\n"), 0o644))
	u.Run("run", bundle).OK().Prints(lab.Hello("a.test")).Says("--allow b.test")
	unseen(t, lab.Seen().Naming("b.test"))
}

func TestHookMayAskForTheState(t *testing.T) {
	u := lab.AsRoot(t)
	ask := []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", lab.Runtime + " state box; true"}}}
	bundle := u.Bundle("echo ran", func(s *specs.Spec) { s.Hooks = &specs.Hooks{CreateRuntime: ask, Poststop: ask} })
	u.Run("run", "--bundle", bundle, "box").OK().Prints("ran\n")
}

func TestUpdateLiftsAQuotaThatThePolicyDidNotSet(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "box")
	const quota = "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us | sed 's/max.*/-1/'"
	u.Run("update", "--cpu-quota", "20000", "box").OK()
	u.Run("exec", "box", "sh", "-c", quota).Shows("20000")
	u.Run("update", "--cpu-quota", "-1", "box").OK()
	u.Run("exec", "box", "sh", "-c", quota).Prints("-1\n").Omits("20000")
}

func TestUnknownSubcommandListsTheOthers(t *testing.T) {
	u := lab.AsUser(t)
	oneError(t, u.Run("image", "rm", "x").Exits(1).Says(`image has no command "rm"`, "ls, prune"))
	u.Run("image").OK().Shows("prune")
}
