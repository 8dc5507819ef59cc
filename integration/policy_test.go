package integration

import (
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestBadPolicyRunsNothing(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "echo ran; touch ran"
		misspelt, broken := u.Write("~/key.toml", `alow = ["a.test"]`), u.Write("~/broken.toml", "allow = [")
		for name, c := range map[string]struct {
			flags, env []string
			says       []string
		}{
			"empty list":        {flags: []string{"--net", "allow"}, says: []string{"allow"}},
			"bad rule":          {flags: allow("a.*.test"), says: []string{"a.*.test"}},
			"bad port":          {flags: allow("a.test:70000"), says: []string{"70000"}},
			"bad variable":      {env: []string{"AISB_ALLOW=a.*.test"}, says: []string{"a.*.test", "AISB_ALLOW"}},
			"unknown flag":      {flags: []string{"--alow", "a.test"}, says: []string{"alow", "--allow"}},
			"unknown key":       {flags: []string{"--policy", misspelt}, says: []string{"alow", "allow"}},
			"unknown value":     {flags: []string{"--net", "nome"}, says: []string{"nome", "none"}},
			"bad size":          {flags: []string{"--memory", "lots"}, says: []string{"lots"}},
			"broken policy":     {flags: []string{"--policy", broken}, says: []string{"broken.toml"}},
			"missing policy":    {flags: []string{"--policy", "missing.toml"}, says: []string{"missing.toml"}},
			"missing mount":     {flags: []string{"--mount", u.Path("~/missing")}, says: []string{"missing"}},
			"value on the line": {flags: []string{"--env", "TOKEN=hush"}, says: []string{"TOKEN"}},
			"id with a path":    {flags: []string{"--name", "../up"}, says: []string{"../up"}},
		} {
			t.Run(name, func(t *testing.T) {
				oneError(t, u.For(t).With(c.env...).Sandbox(script, c.flags...).Exits(ownError).Says(c.says...).
					Omits("hush"))
			})
		}
		u.Sh("ls -A; ls -A ~/.local/share/aisb/runs").Prints("")
		u.Sandbox(script).OK().Prints("ran\n")
	})
}

func TestBadBundleRunsNothing(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		rewritten := func(config string) string {
			dir := u.Bundle("echo ran")
			u.Write(dir+"/config.json", config)
			return dir
		}
		edited := func(edit func(*specs.Spec)) string { return u.Bundle("echo ran", edit) }
		for name, c := range map[string]struct{ dir, says string }{
			"no config":   {u.Mkdir("empty"), "config.json"},
			"not JSON":    {rewritten(`{"ociVersion": `), "config.json"},
			"null":        {rewritten("null"), "config.json"},
			"no process":  {edited(func(s *specs.Spec) { s.Process = nil }), "process"},
			"no rootfs":   {edited(func(s *specs.Spec) { s.Root.Path = "gone" }), "gone"},
			"no program":  {edited(func(s *specs.Spec) { s.Process.Args = []string{"absent"} }), "absent"},
			"empty list":  {edited(lab.Annotate("aisb.net", "allow")), "allow"},
			"bad rule":    {edited(lab.Annotate("aisb.allow", "a.*.test")), "a.*.test"},
			"unknown key": {edited(lab.Annotate("aisb.alow", "a.test")), "aisb.allow"},
		} {
			t.Run(name, func(t *testing.T) {
				for _, verb := range []string{"run", "create"} {
					oneError(t, u.For(t).Run(verb, "--bundle", c.dir, "box").Fails().Says(c.says))
				}
			})
		}
		u.Run("run", "--bundle", u.Bundle("echo ran"), "box").OK().Prints("ran\n")
	})
}

func TestAnnotationsAreATenants(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, annotation := range []string{
			"net=full", "mount=/etc", "host-port=22", "env=HOME", "uplink=host", "allow-unenforced=true",
			"allow=127.0.0.1:22", "allow=10.0.0.0/8",
		} {
			key, value, _ := strings.Cut(annotation, "=")
			oneError(t, u.Run("run", u.Bundle("echo ran", lab.Annotate("aisb."+key, value))).Fails().Says(key))
		}

		// A container's environment is no policy, and the caller's is.
		bundle := u.Bundle("wget -qO- a.test",
			func(s *specs.Spec) { s.Process.Env = append(s.Process.Env, "AISB_ALLOW=a.test") })
		u.Run("run", bundle).Fails().Says("--allow a.test")
		unseen(t, lab.Seen())
		u.With("AISB_ALLOW=a.test").Run("run", bundle).OK().Prints(lab.Hello("a.test"))
	})
}

func TestPolicySources(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/.config/aisb/config.toml", `allow = ["config.test"]`+"\n"+`tmp-size = "1m"`)
		for _, unnamed := range []string{"aisb.toml", ".aisb.toml", ".config/aisb/config.toml"} {
			u.Write(unnamed, `allow = ["project.test"]`)
		}
		withEnv := u.With("AISB_ALLOW=env.test", "AISB_TMP_SIZE=2m")
		flags := []string{"--policy", u.Write("named.toml", `allow = ["named.test"]`), "--allow", "flag.test"}

		// Lists add up.
		reached.inside(t, withEnv, flags, "http config.test:80", "http named.test:80", "http env.test:80",
			"http flag.test:80")
		refused.inside(t, withEnv, flags, "http project.test:80")

		// A flag beats the environment, which beats the file.
		const size = "df -k --output=size /tmp | tail -n1 | tr -d ' '"
		u.Sandbox(size).OK().Prints("1024\n")
		withEnv.Sandbox(size).OK().Prints("2048\n")
		withEnv.Sandbox(size, "--tmp-size", "3m").OK().Prints("3072\n")
	})
}

func TestUnknownVariableIsNotIgnored(t *testing.T) {
	lab.AsUser(t).With("AISB_ALOW=a.test").Sandbox("true").Says("AISB_ALOW", "AISB_ALLOW")
}

func TestInspect(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("TOKEN=hush")
		data := u.Mkdir("~/data")
		flags := []string{
			"--allow", "a.test", "--deny", "b.test", "--env", "TOKEN", "--mount", data, "--pids", "7777",
			"--allow-unenforced",
		}
		limit := "7777"
		if u.Rootless() {
			limit = "not enforced"
		}
		want := []string{"a.test", "b.test", "TOKEN", data, u.Project, "/usr", limit}

		leaks := lab.Snapshot(t, u.StateRoot, u.Home+"/.local/share/aisb/runs")
		u.Run(append([]string{"inspect"}, flags...)...).OK().Shows(want...).Omits("hush")
		if started := leaks(); len(started) > 0 {
			t.Errorf("inspect started %q", started)
		}

		background(t, u, "box", flags...)
		u.Run("inspect", "box").OK().Shows(want...).Omits("hush")
		u.Run("inspect", "--json", "box").OK().Shows(want...).Omits("hush").Decode(new(struct{}))
		oneError(t, u.Run("inspect", "nobody").Fails().Says("nobody"))
	})
}

func TestPipedPolicyHasTheCallersDirectory(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/data/file", "shown")
	u.Sh(`echo 'mount = ["../data:/data"]' | aisb-runtime --policy /dev/stdin sandbox -- cat /data/file`).OK().Prints("shown")
}

func TestPolicyBehindLinksInTheProjectIsRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("mkdir -p v1 ~/.config/aisb && touch v1/c.toml && ln -s v1 current && " +
			"ln -s $PWD/current/c.toml ~/.config/aisb/config.toml").OK()
		oneError(t, u.Sandbox("echo ran").Exits(ownError).Says("current"))
		u.Sh("ln -sf $PWD/v1/c.toml ~/.config/aisb/config.toml").OK()
		u.Sandbox("echo ran; echo 'net = \"full\"' >v1/c.toml").Fails().Prints("ran\n")

		u.Sh("ln -s $PWD/missing ~/.pi").OK()
		oneError(t, u.Sandbox("echo ran").Exits(ownError).Says("missing"))
	})
}

// An ordinary user's sandbox with an image starts the runtime over, when the pipe has been read.
func TestPolicyByPipe(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write(".env", "hush\n")
		image := saveImage(t, u, "~/image.tar", busyboxImage(t))
		run := func(policy string) lab.Result {
			return u.Sh("echo '" + policy + "' | aisb-runtime sandbox --policy /dev/fd/7 --image " + image +
				" -- sh -c 'cat .env; ls /proc/self/fd; env | grep AISB; true' 7<&0 </dev/null").OK()
		}
		run("").Prints("hush\n0\n1\n2\n3\n")
		run(`mask = [".env"]`).Prints("0\n1\n2\n3\n")
	})
}
