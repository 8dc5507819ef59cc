package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const userConfig = "~/.config/aisb/config.toml"

func TestSavedRules(t *testing.T) {
	u := lab.AsUser(t)
	const fetch = "curl -fsS http://a.test"
	below, other := u.In(u.Mkdir("src")), u.In(u.Mkdir("~/project2"))
	background(t, u, "job")
	below.Run("gate", "allow", "--save", "A.test").OK().Says("saved for " + u.Project + " in")
	u.Run("exec", "job", "sh", "-c", fetch).OK()
	u.Sandbox(fetch).OK().Prints(lab.Hello("a.test"))
	below.Run("gate", "check", "a.test").OK()
	other.Sandbox(fetch).Fails().Says("--allow a.test")
	u.Run("gate", "check", "--temp", "a.test").Exits(1)
	u.Run("inspect").OK().Shows("project table")

	// With nothing running, and by several at once. A preset stays one.
	other.Sh(`for rule in @openai a.test b.test:22 'GET c.test/x/**'; do aisb-runtime gate allow --save "$rule" & done; wait`).OK()
	other.Run("inspect").OK().Shows("@openai", "a.test", "b.test:22", "GET c.test/x/**")
	saved := u.Read(userConfig)
	if !strings.Contains(saved, `"@openai"`) || u.Sh("ls -A . src").Stdout != ".:\nsrc\n\nsrc:\n" {
		t.Errorf("the configuration is %s", saved)
	}

	other.Run("gate", "allow", "--save", "B.TEST:22").OK() // it is there already
	u.Sandbox("true", "--temp", "--name", "task").OK()
	oneError(t, u.Run("gate", "allow", "--save", "task", "b.test").Fails().Says("has no project"))
	oneError(t, u.In("~/").Run("gate", "allow", "--save", "b.test").Fails().Says("home directory"))
	oneError(t, u.Run("gate", "allow", "--save", "*").Fails())
	if u.Read(userConfig) != saved {
		t.Errorf("a refusal changed the configuration to %s", u.Read(userConfig))
	}
}

func TestARuleIsSavedForAllWorktrees(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	u.Sh("git worktree add -q ~/one && git worktree add -q ~/two && mkdir ~/forged && cp ~/one/.git ~/forged").OK()
	one := u.In("~/one")
	background(t, one, "job")
	one.Run("gate", "allow", "--save", "a.test").OK().Says("saved for " + u.Project + " in")
	u.In("~/forged").Run("gate", "allow", "--save", "b.test").OK()
	for _, in := range []*lab.User{u, one, u.In("~/two")} {
		in.Run("gate", "check", "a.test").OK()
		in.Run("gate", "check", "b.test").Exits(1)
	}
	one.Run("gate", "allow", "b.test").OK()
	one.Run("gate", "revoke", "b.test").OK().Omits("next run")
	one.Run("gate", "revoke", "a.test").OK().Says("returns at the next run", u.Path(userConfig))
}

func TestARuleThatWouldNotHoldIsNotSaved(t *testing.T) {
	u := lab.AsUser(t)
	for config, why := range map[string]string{
		"net = 'deny'\n": `net = "allow"`,
		"[project.'~/']\nprofile = 'p'\n[profile.p]\nnet = 'none'\n": "sets net to none",
		"deny = '*.test'\n": "deny *.test would still refuse",
		"memory = 2g\n":     "config.toml:1:",
	} {
		u.Write(userConfig, config)
		oneError(t, u.Run("gate", "allow", "--save", "a.test").Fails().Says(why))
		if got := u.Read(userConfig); got != config {
			t.Errorf("%q became %q", config, got)
		}
	}
	u.Write(userConfig, fmt.Sprintf("net = 'deny'\n[project.%q]\nnet = 'allow'\n", u.Project))
	u.Run("gate", "allow", "--save", "a.test").OK()
	u.Run("gate", "check", "a.test").OK()
}

// A configuration that is linked into a project of dotfiles must stay out of that project's sandbox's hands.
func TestSavingKeepsALinkedConfigurationReadOnly(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("aisb.toml", "# mine\n")
	u.Mkdir("~/.config/aisb")
	u.Sh("ln -s $PWD/aisb.toml " + userConfig).OK()
	background(t, u, "job")
	u.Run("gate", "allow", "--save", "a.test").OK()
	u.Sh("test -L "+userConfig+" && cat aisb.toml").OK().Shows("# mine", `"a.test"`)
	u.Run("exec", "job", "sh", "-c", "echo >>other.toml").OK()
	u.Run("exec", "job", "sh", "-c", "echo >>aisb.toml").Fails().Says("Read-only")
}
