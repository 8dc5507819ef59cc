package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const scratchDir = "~/.local/share/aisb/scratch"

// noScratch waits until no workspace, and no loop device, is left of u's runs.
func noScratch(t *testing.T, u *lab.User) {
	t.Helper()
	lab.Eventually(t, "the workspaces to go", func() bool {
		left, _ := os.ReadDir(u.Path(scratchDir))
		loops, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
		for _, loop := range loops {
			if backing, _ := os.ReadFile(loop); strings.Contains(string(backing), filepath.Base(u.Home)) {
				return false
			}
		}
		return len(left) == 0
	})
}

func TestTempIsFresh(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/.agents/skill", "shown")
		u.Write("file", "the project's\n")
		const look = "ls -A . ~ ~/.agents 2>/dev/null; echo x >made; echo x >~/made"
		u.Sandbox(look).Shows("file", "skill")
		for range 2 {
			u.Sandbox("pwd; "+look, "--temp").OK().Prints("/workspace\n.:\n\n/home/sandbox:\n")
		}
		u.In("~/").Sandbox("ls ~/.agents ~/made", "--temp", "--agents-dir", "~/.agents", "--home-volume", homeName(u)).
			OK().Shows("skill")

		u.Sh("mkdir -p task/ro; cd task; echo a >ro/a; printf '#!/bin/sh\necho ran' >run; chmod 755 run; " +
			"chmod 555 ro; ln -s /etc/passwd link; mkfifo fifo; echo hush >.env").OK()
		u.Sandbox("./run; cat ro/a; stat -c '%u %a' ro; readlink link; ls -A; echo b >>run", "--temp", "--from", "task",
			"--mask", ".env").OK().
			Prints("ran\na\n1000 555\n/etc/passwd\nlink\nro\nrun\n").Says("fifo was not copied")
		u.Sh("task/run; chmod 755 task/ro").Prints("ran\n")
		noScratch(t, u)

		for flags, complaint := range map[string]string{
			"--from task": "add --temp", "--temp --from missing": "name a directory", "--temp --from ~": "own data",
			"--temp --review": "contradicts", "--disk 8m": "add --temp or --review", "--mask ../x": "not a path in the project",
		} {
			oneError(t, u.Sandbox("echo ran", strings.Fields(flags)...).Exits(ownError).Says(complaint))
		}
	})
}

func TestTempLimits(t *testing.T) {
	u := lab.AsRoot(t)
	const limits = "cd /sys/fs/cgroup; cat memory/memory.limit_in_bytes memory.max pids/pids.max pids.max " +
		"cpu/cpu.cfs_quota_us cpu.max 2>/dev/null; df -k /tmp"
	u.Sandbox(limits, "--temp").Shows("536870912\n256\n100000", " 262144 ")
	u.Sandbox(limits, "--temp", "--memory", "1g", "--cpus", "0.5").Shows("1073741824\n256\n50000")
}

func TestTempGoesOnEveryPathOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const spoil = "mkdir -p a/b/c; touch a/b/c/f; chmod 0 a/b/c; chmod 500 a/b a; "
		deep := `python3 -c 'import os
for i in range(3000): os.mkdir("d" * 99); os.chdir("d" * 99)'; `
		u.Sandbox(spoil+deep+"chmod 0 .", "--temp").OK()
		noScratch(t, u)
		u.Sandbox(spoil+"sleep 600", "--temp", "--timeout", "0.5").Exits(timedOut)
		noScratch(t, u)

		for _, victims := range [][]string{{"caller"}, {"monitor"}, {"monitor", "caller"}} {
			p := u.Start(lab.SandboxArgs(spoil+idle, "--temp", "--disk", "8m", "--name", "box")...)
			p.Await("ready")
			if !u.Exists(scratchDir) || u.Sh("ls "+scratchDir).Stdout == "" {
				t.Fatal("the check would see no workspace")
			}
			killRun(t, u, p, victims)
			noScratch(t, u)
		}

		id := detach(t, u, "--temp", "--timeout", "0.5")
		awaitStop(t, u, id)
		noScratch(t, u)

		// After a reboot there is no state, only the directory.
		u.Write(scratchDir+"/old-0000/workspace/file", "")
		u.Sandbox("true").OK()
		noScratch(t, u)
	})
}

func TestDisk(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		write := func(megabytes int) string { return fmt.Sprintf("dd if=/dev/zero of=f bs=1M count=%d", megabytes) }
		u.Sandbox(write(40), "--temp").OK()
		u.Sandbox("ls -A; "+write(24), "--temp", "--disk", "32m", "--tmp-size", "1m").OK().Prints("")
		u.Sandbox(write(40), "--temp", "--disk", "32m").Exits(1).Says("No space left on device")
		u.Sh("mkdir task; cd task; " + write(8)).OK()
		oneError(t, u.Sandbox("echo ran", "--temp", "--from", "task", "--disk", "4m").Exits(ownError).
			Says("raise --disk"))
		noScratch(t, u)

		if u.Rootless() {
			u.Run("inspect", "--temp", "--disk", "32m").OK().
				Shows("32m, as a tmpfs whose size is added to the memory limit")
			oneError(t, u.Sandbox("echo ran", "--review", "--disk", "32m").Exits(ownError).Says("cannot be enforced"))
			return
		}
		// A quota above the memory limit still ends in ENOSPC.
		u.Sandbox(write(200), "--temp", "--disk", "128m", "--memory", "64m").Exits(1).Says("No space left on device")
		u.Sandbox("echo kept >note; "+write(40), "--review", "--disk", "32m").Exits(1).Says("No space left on device")
		oneError(t, u.Sandbox("echo ran", "--review").Exits(ownError).Says("another limit on disk (32m)"))
		id := detach(t, u, "--review", "--disk", "32m")
		u.Run("exec", id, "rm", "f").OK()
		u.Run("review", "diff").OK().Shows("+kept").Omits("b/f")
		u.Run("delete", "--force", id).OK()
		u.Run("review", "apply").OK()
		u.Sh("ls; cat note").Prints("note\ntask\nkept\n")
		noScratch(t, u)
	})
}
