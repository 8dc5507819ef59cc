package integration

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// These tests hold the OCI verbs to what callers of runc expect.

func withTerminal(s *specs.Spec) { s.Process.Terminal = true }

func TestTerminalGivesPlainLineEndsToAPipe(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		const script = `test -t 1 && printf 'a\nb\r\n'`
		bundle := u.Bundle(script, withTerminal)
		u.Run("run", bundle).OK().Prints("a\nb\r\n")
		u.Terminal(lab.Runtime, "run", bundle).Wait().OK().Shows("a\r\nb")
		// The caller's terminal is raw meanwhile, yet must end the lines of the pipe's reader.
		reads := u.Bundle("echo asked; read answer", withTerminal)
		term := u.Terminal("sh", "-c", "aisb-runtime run "+reads+" | cat")
		term.Await("asked\r\n")
		term.Type("\r")
		term.Wait().OK()
	})
	u := lab.AsRoot(t)
	running(t, u, "box")
	u.Run("exec", "--tty", "box", "echo", "hi").OK().Prints("hi\n")
	u.Run("exec", "--tty", detach(t, u), "echo", "hi").OK().Prints("hi\n")
}

func TestSpecIsSafeUnderOtherRuntimes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		bundle := u.Bundle("stat -c %g $(tty)", withTerminal)
		var s specs.Spec
		lab.Check(t, json.Unmarshal([]byte(u.Read(bundle+"/config.json")), &s))
		if !slices.Contains(s.Linux.MaskedPaths, "/proc/kcore") ||
			!slices.Contains(s.Linux.ReadonlyPaths, "/proc/sys") {
			t.Errorf("masked are %q, and read-only %q", s.Linux.MaskedPaths, s.Linux.ReadonlyPaths)
		}
		group := "5\n"
		if u.Rootless() {
			group = "0\n" // no other is mapped
		}
		u.Run("run", bundle).OK().Prints(group)
	})
}

func TestKeepRootWithTheSpecVerbsConfig(t *testing.T) {
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		bundle := u.Bundle("echo read >/tmp/file; chmod 0 /tmp/file; cat /tmp/file")
		u.Run("run", bundle).Fails().Says("Permission denied")
		u.Run("run", "--insecure-keep-root", bundle).OK().Prints("read\n")
	})
}

func TestTextLog(t *testing.T) {
	u := lab.AsRoot(t)
	expect := func(text, level string) {
		t.Helper()
		if !regexp.MustCompile(`^(time="[^"]+" level=\w+ msg=.*\n)+$`).MatchString(text) ||
			!regexp.MustCompile(` level=`+level).MatchString(text) {
			t.Errorf("want runc's text format, with level=%s, in:\n%s", level, text)
		}
	}
	bundle := u.Bundle("true")
	expect(u.Run("--debug", "run", bundle).OK().Stderr, `debug msg="child process in init`)
	u.Run("--debug", "--log", "debug.log", "run", bundle).OK().Omits("level=", "child process")
	expect(u.Read("debug.log"), "debug")

	oneError(t, u.Run("--log", "error.log", "--log-format", "text", "state", "box").Fails().Says("does not exist"))
	expect(u.Read("error.log"), `error msg="container does not exist`)
	u.Terminal(lab.Runtime, "--debug", "run", "./\x1b[2J").Wait().Fails().Shows("level=error").Omits("\x1b")
}

func TestErrnoRetNeedsAnActionThatTakesOne(t *testing.T) {
	u := lab.AsRoot(t)
	run := func(action specs.LinuxSeccompAction) lab.Result {
		return u.Run("run", u.Bundle("mkdir /tmp/dir", func(s *specs.Spec) {
			s.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
				{Names: []string{"mkdir", "mkdirat"}, Action: action, ErrnoRet: new(uint(100))},
			}}
		}))
	}
	run(specs.ActErrno).Fails().Says("Network is down")
	oneError(t, run(specs.ActAllow).Fails().Says("SCMP_ACT_ALLOW takes no errnoRet"))
}

// These are rules of the runtime spec that libcontainer leaves to its caller.
func TestSpecRulesBeyondLibcontainer(t *testing.T) {
	u := lab.AsRoot(t)
	nofile := specs.POSIXRlimit{Type: "RLIMIT_NOFILE", Hard: 512, Soft: 512}
	for complaint, edit := range map[string]func(*specs.Spec){
		"twice":                func(s *specs.Spec) { s.Process.Rlimits = []specs.POSIXRlimit{nofile, nofile} },
		"not an absolute path": func(s *specs.Spec) { s.Hooks = &specs.Hooks{Poststop: []specs.Hook{{Path: "true"}}} },
		"timeout of 0": func(s *specs.Spec) {
			s.Hooks = &specs.Hooks{Poststart: []specs.Hook{{Path: "/bin/true", Timeout: new(0)}}}
		},
		"empty key":  lab.Annotate("", "x"),
		"ociVersion": func(s *specs.Spec) { s.Version = "1.x" },
	} {
		oneError(t, u.Run("run", u.Bundle("echo ran", edit)).Fails().Says(complaint))
	}
	create(t, u, "box", u.Bundle("true", func(s *specs.Spec) {
		s.Hooks = &specs.Hooks{Poststop: []specs.Hook{{Path: "/bin/false"}, {Path: "/bin/sh", Args: []string{"sh", "-c", "cat >" + u.Path("state")}}}}
	}))
	u.Run("delete", "--force", "box").OK().Says("warning: poststop hook #0")
	u.Sh("cat state").Shows(`"status":"stopped"`)
}
