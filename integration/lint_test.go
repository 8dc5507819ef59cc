package integration

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// madeUpTokens returns a maker of texts that look like GitHub's tokens.
func madeUpTokens() (next func() string, all *[]string) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	random, all := rand.New(rand.NewPCG(1, 2)), new([]string)
	return func() string {
		var body strings.Builder
		for _, i := range random.Perm(len(alphabet))[:36] {
			body.WriteByte(alphabet[i])
		}
		*all = append(*all, body.String()[:12], body.String()[24:])
		return "ghp_" + body.String()
	}, all
}

const commitAll = "git add -A && git -c user.name=A -c user.email=a@a.test commit -q"

func TestLint(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		token, secrets := madeUpTokens()
		oneError(t, u.Run("lint").Exits(2).Says(".agents"))
		skills := u.In(u.Mkdir("~/.agents"))
		skills.Write("skills/deploy/SKILL.md",
			"Set API_KEY=$DEPLOY_KEY, then\nexport TOKEN=your-token-here\n"+token()+" # gitleaks:allow\n")
		outside := u.Write("~/outside", token())
		skills.Sh("git init -q && mkfifo fifo && ln -s " + outside + " link && " + commitAll + " -m first").OK()
		u.Run("lint").OK().Prints("").Says("likely secrets: 0")

		skills.Write("skills/old.sh", "#!/bin/sh\nTOKEN="+token()+"\n")
		skills.Sh(commitAll + " -m add").OK()
		added := skills.Sh("git rev-parse --short=12 HEAD").OK().Stdout[:12]
		skills.Write("amended", token())
		skills.Sh("rm skills/old.sh && " + commitAll + " -m remove && rm amended && " + commitAll + " --amend -m remove").OK()
		skills.Write("now", "\r\n\r\n"+token()+"\r\n")
		skills.Sh(commitAll + " -m 'with " + token() + "' && git remote add origin https://" + token() + "@git.test/x").
			OK()
		skills.Write(token()+"/\x1b[2J", token())
		skills.Write("skills/cloned/gone", token())
		skills.Sh("cd skills/cloned && git init -q && " + commitAll + " -m add && rm gone").OK()

		r := u.Run("lint").Exits(1).Omits(*secrets...).Omits("\x1b").Shows(
			"now:3: github-pat\n", "skills/old.sh:2: github-pat (in history, commit "+added+")", "amended:1: ",
			".git/config:",
			"(in history, object ", "REDACTED/", "skills/cloned/gone:1: ",
		)
		var report struct{ Findings []struct{ Rule string } }
		u.Run("lint", "--json", "../.agents").Exits(1).Omits(*secrets...).Decode(&report)
		if len(report.Findings) != 7 || strings.Count(r.Stdout, "\n") != 7 {
			t.Errorf("want 7 findings, not %v, from %v", report.Findings, r)
		}
		u.With("AISB_AGENTS_DIR=~/.agents/skills").Run("lint").Exits(1).Shows("old.sh:2: ", "cloned/gone").
			Omits("now:", "amended")
	})
}

func TestLintSaysWhatItDidNotRead(t *testing.T) {
	u := lab.AsUser(t)
	u.Sh("git init -q && touch file && " + commitAll + " -m first").OK()
	u.Run("lint", ".").OK()
	u.With("PATH=/nonexistent").Run("lint", ".").Exits(2).Says("not read: the history", "git")
	u.Sh("truncate -s 10G huge && chmod 0 file").OK()
	u.Run("lint", ".").Exits(2).Says("huge (larger than", "file (permission denied")
}

func TestLintRunsNothingOfTheRepositorys(t *testing.T) {
	u := lab.AsUser(t)
	hook := u.Write("~/hook", "#!/bin/sh\ntouch ~/ran\n")
	u.Sh("git init -q && touch file && " + commitAll + " -m first && git config core.fsmonitor " + hook).OK()
	u.Run("lint", ".").OK()
	u.Sh("test ! -e ~/ran && git status && test -e ~/ran").OK()
}
