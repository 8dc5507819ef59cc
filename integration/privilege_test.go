package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A door runs a shell script in a sandbox.
type door func(script string) lab.Result

// sandboxDoors runs test against a sandbox's command and against an exec in one.
func sandboxDoors(t *testing.T, u *lab.User, flags []string, test func(*testing.T, door)) {
	t.Run("sandbox", func(t *testing.T) {
		test(t, func(script string) lab.Result { return u.For(t).Sandbox(script, flags...) })
	})
	t.Run("exec", func(t *testing.T) {
		background(t, u.For(t), "box", flags...)
		test(t, func(script string) lab.Result { return u.For(t).Run("exec", "box", "sh", "-c", script) })
	})
}

// bundleDoors is sandboxDoors for a bundle.
func bundleDoors(t *testing.T, u *lab.User, test func(*testing.T, door)) {
	t.Run("run", func(t *testing.T) {
		test(t, func(script string) lab.Result { return u.For(t).Run("run", u.Bundle(script)) })
	})
	t.Run("exec in a bundle", func(t *testing.T) {
		u := u.For(t)
		p := u.Start("run", "--bundle", u.Bundle(idle), "box")
		p.Await("ready")
		defer p.Wait()
		defer u.Run("kill", "box", "KILL")
		test(t, func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) })
	})
}

const (
	showPrivilege = `grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status`
	noPrivilege   = "CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n" +
		"CapBnd:\t0000000000000000\nCapAmb:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n"
)

func TestNoPrivilege(t *testing.T) {
	attempts := []string{
		"unshare -n true",
		"unshare -Urn true",
		"unshare -m true",
		"ip route add 203.0.113.0/24 dev lo",
		"ip rule add pref 1 lookup 7",
		"ip addr add 203.0.113.1/32 dev lo",
		"ip link set lo down",
	}
	// Each attempt prints its own name only if the kernel refused it.
	var script, want, control string
	for _, attempt := range attempts {
		script += "{ " + attempt + " && echo done; } 2>&1 | grep -q 'not permitted' && echo '" + attempt + "'\n"
		want += attempt + "\n"
		control += " && " + attempt
	}
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh(showPrivilege).OK().Omits("CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
		u.Sh("unshare -Urn sh -c 'ip link set lo up" + control + "'").OK()

		test := func(_ *testing.T, in door) { in(showPrivilege + "\n" + script).Prints(noPrivilege + want) }
		sandboxDoors(t, u, allow("a.test"), test)
		bundleDoors(t, u, test)
	})
}

func TestExecCannotAskForPrivilege(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box")
		process := func(capabilities string) string {
			return u.Write("~/process.json", `{"cwd": "/", "env": ["PATH=/usr/bin:/bin"], "noNewPrivileges": false,
				"user": {"uid": 1000, "gid": 1000}, "args": ["sh", "-c", "`+showPrivilege+`"]`+capabilities+`}`)
		}
		u.Run("exec", "--process", process(""), "box").OK().Prints(noPrivilege)
		const admin = `["CAP_NET_ADMIN"]`
		asks := process(`, "capabilities": {"bounding": ` + admin + `, "permitted": ` + admin + `, "effective": ` + admin + `}`)
		u.Run("exec", "--process", asks, "box").Exits(execError).Prints("").Says("NET_ADMIN")
	})
}

func TestSetuidGainsNothing(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		owner, name := lab.UserID, lab.UserName
		if u.Rootless() {
			owner, name = 0, "root"
		}
		u.Sh("cp /usr/bin/id .").OK()
		lab.Check(t, os.Chown(u.Path("id"), owner, owner))
		lab.Check(t, os.Chmod(u.Path("id"), os.ModeSetuid|0o755))
		u.Sh("./id -un").OK().Prints(name + "\n")
		sandboxDoors(t, u, nil, func(_ *testing.T, in door) { in("./id -u").OK().Prints("1000\n") })
	})
}

func TestCallersSecretsAreAbsent(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("AWS_SECRET_ACCESS_KEY=hush-variable", "SSH_AUTH_SOCK=/hush-socket", "NAMED=passed", "TZ=UTC0")
		u.Write("~/.ssh/id_ed25519", "hush-ssh")
		u.Write("~/.aws/credentials", "hush-aws")
		script := `for home in ~ ` + u.Home +
			`; do cat $home/.ssh/* $home/.aws/*; done; env; cat /proc/1/environ /proc/$$/environ`
		u.Sh(script).Shows("hush-ssh", "hush-aws", "hush-variable", "hush-socket")
		sandboxDoors(t, u, []string{"--env", "NAMED"}, func(_ *testing.T, in door) {
			in(script).Shows("NAMED=passed", "TZ=UTC0", "LANG=C.UTF-8", "TERM=dumb", "HOME=/home/sandbox").Omits("hush")
		})
	})
}

func TestPassedValueStaysPrivate(t *testing.T) {
	const value = "hush-0123456789"
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("TOKEN=" + value)
		background(t, u, "box", "--env", "TOKEN", "--allow", "a.test")
		exec := u.Start("exec", "box", "sh", "-c", `echo "$TOKEN"; until [ -e seen ]; do sleep 0.05; done`)
		exec.Await(value)

		if len(lab.Running(t, "--env TOKEN")) == 0 || len(lab.Running(t, value)) > 0 {
			t.Errorf("want the name and not the value among %v", lab.Processes(t))
		}
		u.NoLeak(u.Home, value, `"box"`) // where the logs are
		for _, path := range u.Search(u.StateRoot, value, `"box"`) {
			info, err := os.Stat(path)
			lab.Check(t, err)
			if info.Mode().Perm()&^0o600 != 0 {
				t.Errorf("%s, of mode %v, holds the value", path, info.Mode())
			}
		}
		u.Run("state", "box").OK().Omits(value)
		u.Write("seen", "")
		exec.Wait().OK()
	})
}

func TestHostProcessesAreOutOfSight(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		lab.Start(t, u.Command("sleep", "31337"))
		const script = "ps -eo args"
		u.Sh(script).OK().Shows("sleep 31337")
		u.Sandbox(script).OK().Shows(script).Omits("31337", "gate serve")
	})
}

func TestInheritedDescriptorsStayOutside(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/secret", "hush")
		const peek = ` sh -c 'cat /proc/self/fd/7/secret /proc/1/fd/7/secret; echo ran' 7<"$HOME"`
		u.Sh(peek).Shows("hush")
		u.Sh("aisb-runtime sandbox --" + peek).OK().Prints("ran\n")
	})
}

func TestGateIsConfined(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		background(t, u, "box", "--allow", "a.test")
		u.Run("exec", "box", "curl", "-sS", "http://a.test").OK().Prints(lab.Hello("a.test"))
		checkConfined(t, "box")
	})
}

// checkConfined checks every thread of a container's gate.
func checkConfined(t *testing.T, id string) {
	t.Helper()
	// The monitor is the control: it keeps what the gate gives up.
	for verb, want := range map[string]bool{"gate serve": true, "monitor": false} {
		threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", helperOf(t, verb, id)))
		lab.Check(t, err)
		for _, thread := range threads {
			status, err := os.ReadFile(thread + "/status")
			lab.Check(t, err)
			has := func(line string) bool { return strings.Contains(string(status), "\n"+line) }
			root, _ := os.ReadDir(thread + "/root") // a removed directory may not even list
			confined := len(root) == 0 && has("CapPrm:\t0000000000000000") && has("CapBnd:\t0000000000000000") &&
				has("NoNewPrivs:\t1") && has("Seccomp:\t2") && !has("Uid:\t0\t") && !has("Groups:\t0 ")
			if confined != want {
				t.Errorf("%s: confined is %v, with %d files and the status\n%s", verb, confined, len(root), status)
			}
		}
	}
}
