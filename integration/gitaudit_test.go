package integration

import (
	"regexp"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// The audit cannot tell the user's clone from the sandbox's, so its hints must undo each repair.
func TestAuditSaysHowToUndoItsRepairs(t *testing.T) {
	const state = `cd "my clone"; .git/hooks/pre-push; readlink .git/logs/refs/link; ls ../more`
	u := lab.AsUser(t)
	repository(u)
	u.Sh(`git clone -q -c credential.helper=store . ~/clone; ln -s /log ~/clone/.git/logs/refs/link`).OK()
	u.Write("~/clone/.git/hooks/pre-push", "#!/bin/sh\necho mine\n")
	u.Write("~/more/settings", "")
	u.Sh("git config include.path ../more/settings").OK()

	id := detach(t, u)
	u.Sh(`mv ~/clone "my clone"; mv ~/more more`).OK()
	said := u.Run("delete", "--force", id).OK().Says("copy it back from my clone/.git/config.aside-").Stderr
	u.Sh(state).Prints("")
	u.Sh("grep -l store my*/.git/config*").Shows("config.aside-").Omits("config\n")
	for _, hint := range regexp.MustCompile(`(?m)mv -T .*$`).FindAllString(said, -1) {
		u.Sh(hint).OK()
	}
	u.Sh(state).Prints("mine\n/log\nsettings\n")
	u.Sandbox("true").OK().Omits("aside")
}

// A repair comes just as the user's git makes its next change.
func TestAuditKeepsTheSettingsMadeMeanwhile(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u)
	u.Sh(`git init -q; for i in $(seq 200); do
		git config credential.helper store; git config branch.b$i.remote origin || exit; done`).OK()
	u.Run("delete", "--force", id).OK().Says("credential.helper")
	u.Sh("git config credential.helper").Exits(1)
	u.Sh("git config core.bare; grep -c 'remote = origin' .git/config").Prints("false\n200\n")
}

func TestAuditFindsEveryLink(t *testing.T) {
	const link = "git init -q n; cd n; git commit -q --allow-empty -m n; "
	plants := map[string]string{
		"named as if set aside": "git checkout -qb b.aside-abcdef; ln -sf $OUTSIDE/ran .git/logs/refs/heads/b.aside-abcdef",
		"after a path that is too long": "ln -sf $OUTSIDE/ran .git/logs/HEAD; cd .git; " +
			`python3 -c 'import os; [(os.mkdir("A" * 200), os.chdir("A" * 200)) for _ in range(25)]'`,
	}
	u := lab.AsUser(t)
	repository(u)
	const hostWrites = "git -C n commit -q --allow-empty -m host || exit 2; rm -rf n; rm ~/ran"
	for name, plant := range plants {
		plant = link + strings.ReplaceAll(plant, "$OUTSIDE", u.Home)
		u.Sh(plant).OK()
		u.Sh(hostWrites).OK()
		if r := u.Sandbox(plant).OK(); u.Sh(hostWrites).Status != 1 {
			t.Errorf("%s: the host's git wrote through the link, after %v", name, r)
		}
	}
}

func TestAuditRepairsAConfigurationThatItCannotEdit(t *testing.T) {
	const plant = "git init -q n; cd n; git config pull.rebase true; " + evilConfig + " >>.git/config; "
	lab.Each(t, func(_ *testing.T, u *lab.User) {
		for _, spoil := range []string{"chmod 444 .git/config", "ln .git/config other", `sed -i 's/$/\r/' .git/config`} {
			u.Sh("rm -rf n; " + plant + spoil + "; git config core.fsmonitor && rm -rf ../n").OK()
			u.Sandbox(plant+spoil).OK().Says("core.fsmonitor", "copy it back")
			u.Sh("cd n; git config core.fsmonitor; git config pull.rebase; cat .git/config.aside-* | grep -q fsmonitor").
				OK().Prints("true\n")
		}
	})
}
