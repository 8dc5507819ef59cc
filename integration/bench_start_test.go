package integration

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const startRounds = 61

// benchBundles returns a bundle that runs a command with no seccomp profile, with Docker's, and with ours.
func benchBundles(b *testing.B, u *lab.User, command ...string) (plain, dockers, ours string) {
	gated := func(s *specs.Spec) {
		s.Process.Args = command
		lab.Annotate("aisb.allow", "a.test")(s)
		if !u.Rootless() {
			s.Linux.Resources = &specs.LinuxResources{
				Memory: &specs.LinuxMemory{Limit: new(int64(1 << 30)), Swap: new(int64(1 << 30))},
				Pids:   &specs.LinuxPids{Limit: new(int64(4096))},
			}
		}
	}
	return u.Bundle("", gated), u.Bundle("", gated, func(s *specs.Spec) {
			var err error
			s.Process.Capabilities = &specs.LinuxCapabilities{}
			s.Linux.Seccomp, err = seccomp.GetDefaultProfile(s)
			lab.Check(b, err)
		}), u.Bundle("", gated, func(s *specs.Spec) {
			plan, err := spec.Harden(spec.DoorRun, "bench", spec.Template(), spec.Policy{}, spec.Host{})
			lab.Check(b, err)
			s.Linux.Seccomp = plan.Spec.Linux.Seccomp
		})
}

func trueSandbox(flags ...string) []string {
	return slices.Concat([]string{"sandbox", "--allow", "a.test"}, flags, []string{"--", "true"})
}

func BenchmarkStart(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		repository(u)
		dir := peers(b, u)
		plain, dockers, ours := benchBundles(b, u, "/bin/true")
		u = u.With("PATH="+lab.SystemPath+":"+dir+"/node_modules/.bin", "LD_LIBRARY_PATH="+dir+"/crun/lib")
		compare(b, "ms", startRounds, []string{"runc", "crun"},
			timed(b, u, "runc", dir+"/runc", "run", "--bundle", dockers, "bench"),
			timed(b, u, "runc, our profile", dir+"/runc", "run", "--bundle", ours, "bench"),
			timed(b, u, "crun", dir+"/crun/bin/crun", "run", "--bundle", dockers, "bench"),
			timed(b, u, "bubblewrap", "bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev",
				"/dev", "true"),
			timed(b, u, "run", lab.Runtime, "run", "--bundle", plain, "bench"),
			timed(b, u, "run, both profiles", lab.Runtime, "run", "--bundle", dockers, "bench"),
			timed(b, u, "sandbox", lab.Runtime, trueSandbox()...),
			timed(b, u, "sandbox-runtime", dir+"/node_modules/.bin/srt", "true"),
		)
	})
}

func BenchmarkExec(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		repository(u)
		dir := peers(b, u)
		_, dockers, _ := benchBundles(b, u, "/bin/sh", "-c", idle)
		u = u.With("LD_LIBRARY_PATH=" + dir + "/crun/lib")
		crun := dir + "/crun/bin/crun"
		peer := lab.Start(b, u.Command(crun, "run", "--bundle", dockers, "bench"))
		defer peer.Wait()
		defer func() { lab.Start(b, u.Command(crun, "kill", "bench", "KILL")).Wait().OK() }()
		peer.Await("ready")
		background(b, u, "box", "--allow", "a.test")
		compare(b, "ms", startRounds, []string{"crun"},
			timed(b, u, "crun", crun, "exec", "bench", "/bin/true"),
			timed(b, u, "exec", lab.Runtime, "exec", "box", "/bin/true"),
			timed(b, u, "exec --timeout", lab.Runtime, "exec", "--timeout", "1m", "box", "/bin/true"),
			timed(b, u, "exec, by libcontainer", lab.Runtime, "exec", "--ignore-paused", "box", "/bin/true"))
	})
}

func BenchmarkHundredStarts(b *testing.B) {
	u := lab.AsRoot(b)
	plain, dockers, _ := benchBundles(b, u, "/bin/true")
	atOnce := func(name, program, bundle string) contender {
		return contender{name, func() float64 {
			time.Sleep(2 * time.Second) // for the last hundred's namespaces to go
			start, all := time.Now(), make([]*lab.Process, 100)
			for i := range all {
				all[i] = lab.Start(b, u.Command(program, "run", "--bundle", bundle, fmt.Sprint("bench", i)))
			}
			for _, p := range all {
				p.Wait().OK()
			}
			return time.Since(start).Seconds() * 1000
		}}
	}
	compare(b, "ms", 3, []string{"runc"}, atOnce("runc", peers(b, u)+"/runc", dockers),
		atOnce("run", lab.Runtime, plain))
}

func BenchmarkStartWithManyRules(b *testing.B) {
	u := lab.AsRoot(b)
	with := func(n int) contender {
		var policy strings.Builder
		for i := range n {
			fmt.Fprintf(&policy, "'host%d.example.test',\n", i)
		}
		file := u.Write(fmt.Sprint("~/rules", n), "allow = [\n"+policy.String()+"]")
		return timed(b, u, fmt.Sprint(n, " rules"), lab.Runtime, trueSandbox("--policy", file)...)
	}
	compare(b, "ms", startRounds, []string{"1000 rules"}, with(1), with(1000), with(10_000))
}

func BenchmarkStartAmongOthers(b *testing.B) {
	u := lab.AsRoot(b)
	var running []*lab.Process
	scale := func(n int) {
		for ; len(running) > n; running = running[:len(running)-1] {
			running[len(running)-1].Signal(syscall.SIGTERM)
			running[len(running)-1].Wait()
		}
		for len(running) < n {
			running = append(running, u.Start(lab.SandboxArgs(idle, "--allow", "a.test")...))
			running[len(running)-1].Await("ready")
		}
		time.Sleep(time.Second)
	}
	defer scale(0)
	among := func(n int) contender {
		start := timed(b, u, "", lab.Runtime, trueSandbox()...)
		return contender{fmt.Sprint("among ", n), func() float64 {
			scale(n)
			samples := make([]float64, 11)
			for i := range samples {
				samples[i] = start.measure()
			}
			return median(samples)
		}}
	}
	compare(b, "ms", 3, []string{"among 10"}, among(10), among(100))
}

func BenchmarkWorkspace(b *testing.B) {
	for _, dirs := range []int{1, 1000} {
		b.Run(fmt.Sprint(100*dirs, " files"), func(b *testing.B) {
			asEach(b, func(b *testing.B, u *lab.User) {
				u.Sh(fmt.Sprintf("git init -q; for d in $(seq %d); do mkdir $d; (cd $d; touch $(seq 100)); done; git add -A; sync", dirs)).OK()
				with := func(name string, flags ...string) contender {
					return timed(b, u, name, lab.Runtime, trueSandbox(flags...)...)
				}
				image := saveImage(b, u, "~/image.tar", busyboxImage(b))
				compare(b, "ms", 15, []string{"plain"}, with("plain"), with("review", "--review"),
					with("image", "--image", image))
			})
		})
	}
}

func BenchmarkSeed(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		u = withStandIns(u)
		provide(u, "https://a.test", literalKey)
		for i := range 20 {
			u.Write(fmt.Sprintf("~/.pi/agent/skills/%d/SKILL.md", i), strings.Repeat("text ", 1000))
		}
		compare(b, "ms", startRounds, []string{"unseeded"},
			timed(b, u, "unseeded", lab.Runtime, "sandbox", "--no-pi-config", "--allow", "a.test:443", "pi", "true"),
			timed(b, u, "seeded", lab.Runtime, "sandbox", "pi", "true"))
	})
}

// BenchmarkBridge has a set-up like that of a daily user, in a home that is up to date.
func BenchmarkBridge(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		u = withStandIns(u)
		for i := range 20 {
			u.Write(fmt.Sprintf("~/.claude/skills/%d/SKILL.md", i), strings.Repeat("text ", 1000))
		}
		u.Write("~/.claude/CLAUDE.md", strings.Repeat("text ", 1000))
		u.Write("~/.claude/hooks/guard", "#!/bin/sh\n")
		u.Write("~/.claude/settings.json", `{"permissions": {"deny": ["Read(./.env)"]},
			"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/.claude/hooks/guard"}]}]}}`)
		u.Write("~/.claude.json", `{"mcpServers": {"a": {"command": "sh"}, "b": {"url": "https://a.test"}},
			"history": [`+strings.Repeat(`{"display": "some earlier prompt"}, `, 2000)+`{}]}`)
		compare(b, "ms", startRounds, []string{"plain"},
			timed(b, u, "plain", lab.Runtime, "sandbox", "--allow", "a.test", "--", "claude", "true"),
			timed(b, u, "bridged", lab.Runtime, "sandbox", "claude", "true"))
	})
}
