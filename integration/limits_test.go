package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// eachLimited runs test for the accounts that can have limits: an ordinary user
// needs systemd's user manager, which only the guest has.
func eachLimited(t *testing.T, test func(*testing.T, *lab.User)) {
	if lab.HasSystemd() {
		lab.Each(t, test)
	} else {
		test(t, lab.AsRoot(t))
	}
}

// showLimits prints memory, swap on top of it, processes and CPU quota as cgroup v2 spells them.
const showLimits = `cd /sys/fs/cgroup
if [ -e cgroup.controllers ]; then
	cat memory.max memory.swap.max pids.max cpu.max
else
	cat memory/memory.limit_in_bytes
	echo $(($(cat memory/memory.memsw.limit_in_bytes) - $(cat memory/memory.limit_in_bytes)))
	cat pids/pids.max
	echo $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us)
fi`

func TestLimitsReachTheCgroup(t *testing.T) {
	eachLimited(t, func(t *testing.T, u *lab.User) {
		const want = "134217728\n0\n77\n50000 100000\n"
		sandboxDoors(t, u, []string{"--memory", "128m", "--pids", "77", "--cpus", "0.5"}, func(_ *testing.T, in door) {
			in(showLimits + `
				for file in pids.max pids/pids.max; do (echo max >$file) 2>/dev/null && echo raised; done; true`).OK().
				Prints(want)
		})
		u.Run("run", u.Bundle(showLimits,
			lab.Annotate("aisb.memory", "128MiB"), lab.Annotate("aisb.pids", "77"), lab.Annotate("aisb.cpus", "0.5"))).
			OK().Prints(want)

		defaults := u.Sandbox(showLimits).OK().Omits("warning")
		if lines := strings.Split(defaults.Stdout, "\n"); lines[0] == "max" || lines[1] != "0" || lines[2] != "4096" {
			t.Errorf("want the default limits from %v", defaults)
		}
	})
}

// Both bombs stop by themselves, so a broken limit fails a test and not the machine.

func TestMemoryBomb(t *testing.T) {
	eachLimited(t, func(_ *testing.T, u *lab.User) {
		const bomb = "exec dd if=/dev/zero of=/dev/null bs=128M count=1 status=none"
		u.Sandbox(bomb, "--memory", "64m").Exits(killed).Says("--memory", "64")
		u.Run("run", u.Bundle(bomb, lab.Annotate("aisb.memory", "64m"))).Exits(killed).Says("memory", "64")
		u.Sandbox(bomb, "--memory", "256m").OK().Omits("memory")
		u.Sandbox("kill -KILL $$", "--memory", "64m").Exits(killed).Omits("memory")
	})
}

// Under systemd the cgroup goes with its last process, and its counters with it.
func TestMemoryBombBehindTheMonitorsBack(t *testing.T) {
	eachLimited(t, func(t *testing.T, u *lab.User) {
		const bomb = "echo ready; read go; exec dd if=/dev/zero of=/dev/null bs=128M count=1 status=none"
		cmd := u.Command(lab.Runtime, "run", "--bundle", u.Bundle(bomb, lab.Annotate("aisb.memory", "64m")), "bomb")
		stdin, err := cmd.StdinPipe()
		lab.Check(t, err)
		p := lab.Start(t, cmd)
		p.Await("ready")
		var state specs.State
		u.Run("state", "bomb").OK().Decode(&state)
		groups, err := cgroups.ParseCgroupFile(fmt.Sprint("/proc/", state.Pid, "/cgroup"))
		lab.Check(t, err)
		monitor := helperOf(t, "monitor", "bomb")
		lab.Check(t, unix.Kill(monitor, unix.SIGSTOP))
		stdin.Close()
		lab.Eventually(t, "the container is gone", func() bool {
			return unix.Kill(state.Pid, 0) != nil && (!lab.HasSystemd() || !u.Exists("/sys/fs/cgroup"+groups[""]))
		})
		lab.Check(t, unix.Kill(monitor, unix.SIGCONT))
		p.Wait().Exits(killed).Says("memory", "64")
	})
}

func TestForkBomb(t *testing.T) {
	eachLimited(t, func(_ *testing.T, u *lab.User) {
		const bomb = "for i in $(seq 64); do sleep 600 & done; echo all forked"
		u.Sandbox(bomb, "--pids", "32").Fails().Prints("").Says("--pids", "32")
		u.Sandbox(bomb, "--pids", "128").OK().Prints("all forked\n").Omits("pids")
	})
}

func TestTmpSizeFollowsMemory(t *testing.T) {
	eachLimited(t, func(_ *testing.T, u *lab.User) {
		u.Sandbox("head -c 100M /dev/zero >/tmp/file", "--memory", "128m").Exits(1).Says("No space left", "64m")
		u.Sandbox("head -c 100M /dev/zero >/tmp/file", "--memory", "256m").OK()
	})
}

func TestTmpSize(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		const fill = "head -c 8M /dev/zero >/tmp/file"
		u.Sandbox(fill, "--tmp-size", "4m").Exits(1).Says("No space left", "/tmp was full", "4m", "--tmp-size")
		u.Sandbox(fill, "--tmp-size", "16m").OK().Omits("--tmp-size")
		// An installer cleans up after itself.
		u.Sandbox("head -c 8M /dev/zero >~/file; sleep 1; rm ~/file", "--tmp-size", "4m", "--ephemeral-home").
			OK().Says("/home/sandbox was full")
	})
}

// The test host has no user manager, so the ordinary user has no cgroup.
func TestUnenforceableLimits(t *testing.T) {
	u := lab.AsUser(t)
	for _, limit := range [][]string{{"--memory", "64m"}, {"--pids", "32"}, {"--cpus", "1"}} {
		oneError(t, u.Sandbox("echo ran", limit...).Exits(ownError).Says(limit[0][2:], "--allow-unenforced"))
		u.Sandbox("echo ran", append(limit, "--allow-unenforced")...).OK().Prints("ran\n").Says("warning: ")
	}
	u.Sandbox("echo ran").OK().Prints("ran\n").Says("warning: ")
	refused.inside(t, u, []string{"--allow-unenforced"}, "http a.test:80", "http "+lab.WebAddr+":80")
	unseen(t, lab.Seen())
}

func TestTimeout(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		t.Run("in time", func(t *testing.T) {
			u.For(t).Sandbox("exit 3", "--timeout", "10m").Exits(3).Omits("timeout")
		})
		t.Run("sandbox", func(t *testing.T) {
			u.For(t).Sandbox("sleep 600 & sleep 600", "--timeout", "1").Exits(timedOut).Says("timeout")
		})
		// As PID 1 the shell must trap TERM to be ended by it.
		const script = "trap 'echo got TERM; exit 0' TERM; sleep 600 & wait"
		t.Run("run", func(t *testing.T) {
			u.For(t).Run("run", u.Bundle(script, lab.Annotate("aisb.timeout", "2s"))).Exits(timedOut).
				Prints("got TERM\n").Says("timeout")
		})
		t.Run("create and start", func(t *testing.T) {
			u := u.For(t)
			create(t, u, "box", u.Bundle(script, lab.Annotate("aisb.timeout", "1")))
			u.Run("start", "box").OK()
			awaitStatus(t, u, "box", "stopped")
			u.Run("delete", "box").OK()
		})
	})
}

func TestTimeoutKillsWhatIgnoresTERM(t *testing.T) {
	lab.AsUser(t).Sandbox("trap '' TERM; echo ignoring; sleep 600", "--timeout", "2").Exits(timedOut).
		Prints("ignoring\n")
}

func TestTimeoutInAJoinedPidNamespace(t *testing.T) {
	u := lab.AsRoot(t)
	running(t, u, "first")
	joined := u.Bundle("sleep 602 & echo ready; wait", joining(u, "first", specs.PIDNamespace))
	container := create(t, u, "second", joined, "--timeout", "2")
	u.Run("start", "second").OK()
	container.Await("ready")
	lab.Eventually(t, "the child to be killed", func() bool { return len(lab.Running(t, "sleep 602")) == 0 })
}

func TestExecOutOfMemory(t *testing.T) {
	u := lab.AsRoot(t)
	// The sandbox's own command is the larger of the two.
	id := detach(t, u, "--temp", "--memory", "128m", "--record", "~/record", "--",
		"python3", "-c", "import time; x = b'x' * (80 << 20); print('ready', flush=True); time.sleep(600)")
	lab.Eventually(t, "the command", func() bool { return u.Run("logs", id).Stdout == "ready\n" })
	u.Run("exec", id, "tail", "/dev/zero").Exits(killed).Says("memory limit of 128m")
	execIn(u, id, "echo alive").OK().Prints("alive\n").Omits("memory")
	u.Run("update", "--pids-limit", "77", id).OK()
	u.Run("delete", "--force", id).OK()
	m := verified(t, u, "~/record")
	if m.Cause != "killed" || m.Execs[0].Cause != "out-of-memory" || m.Policy.Limits.Pids != 77 {
		t.Errorf("the manifest is %+v", m)
	}
}
