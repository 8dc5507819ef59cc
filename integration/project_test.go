package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

func TestHardLinkCarriesNoWriteOut(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh(`mkdir ~/cache deps sealed in; for f in a b c late; do echo old >~/cache/$f; done; chmod 555 ~/cache/b
			touch -d 2001-02-03 ~/cache/a; ln ~/cache/a ~/cache/b deps; ln ~/cache/c sealed; chmod 555 sealed
			echo own | tee late >in/one; sleep 0.1`).OK()
		const describe, write = "stat -c '%n %a %u %y' deps/* sealed/*; stat -c %a sealed", "chmod u+w $f; echo box >>$f"
		before := u.Sh(describe).Stdout
		u.Sandbox("f=deps/a; "+write, "--review").OK().Omits("hard link")
		u.Run("review", "discard").OK()
		u.Sh("ln in/one two").OK()
		u.Sandbox("true", "--no-undo").OK().Says("3 files were hard links")
		u.Sh(describe).Prints(before)
		u.Sandbox("for f in deps/* sealed/c two; do " + write + "; done").OK().Omits("hard link")
		u.Sh("cat ~/cache/[abc] deps/a in/one").Prints("old\nold\nold\nold\nbox\nown\nbox\n")

		// This link changes no directory of the project. The first write is the control.
		u.Sh("ln -f late ~/cache/late; echo host >>late").OK()
		u.Sandbox("f=late; " + write).OK().Says("late was a hard link")
		u.Sh("cat ~/cache/late").Prints("own\nhost\n")
		u.Run("undo").OK()
		u.Sh("cat late").Prints("own\nhost\n")
	})
}

func TestHardLinkThatIsBeingWritten(t *testing.T) {
	u := inMemory(t)
	u.Sh("echo one >../log; ln ../log log").OK()
	writer, err := os.OpenFile(u.Path("log"), os.O_WRONLY|os.O_APPEND, 0)
	lab.Check(t, err)
	defer writer.Close()
	u.Sandbox("echo ran").Exits(ownError).Prints("").Says("log is a hard link", "another program", "--review")
	_, err = writer.WriteString("two\n")
	lab.Check(t, err)
	lab.Check(t, writer.Close())
	atEachCall(t, u, "renameat2", func(runtime string) {
		u.Sh("ln -f ../log log; " + runtime + "sandbox --net none true; aisb-runtime sandbox -- sh -c 'echo box >>log'; " +
			"ls -A; cat log ../log").Prints("log\none\ntwo\nbox\none\ntwo\n")
	})
}

func TestSecretsAreNamedOnce(t *testing.T) {
	u := lab.AsUser(t)
	key := "-----BEGIN " + "PRIVATE KEY-----\n"
	for name, text := range map[string]string{
		"api/.env": "A=1", "odd [name], this/.env.local": "A=1", "tls/server.pem": key, "masked/id_rsa": key,
		"saved/.env~":  "A=1",
		".env.example": "A=", "tls/ca.pem": "-----BEGIN CERTIFICATE-----", "node_modules/a/test.key": key, "empty/.env": "",
	} {
		u.Write(name, text)
	}
	u.Run("inspect").OK()
	said := u.Sandbox("true", "--mask", "masked").OK().Says("api/.env", "saved/.env~", "this/.env.local", "--mask tls/server.pem").
		Omits("id_rsa", ".env.example", "ca.pem", "test.key", "empty").Stderr
	u.Sandbox("true").OK().Says("masked/id_rsa").Omits("api/.env")
	u.Sandbox("true").OK().Omits("secrets")
	_, flags, _ := strings.Cut(said, "to hide them, add ")
	flags, _, _ = strings.Cut(flags, "\n")
	const read = " -- sh -c 'cat api/.env odd*/.env.local tls/server.pem | wc -c'"
	u.Sh("aisb-runtime sandbox " + flags + read).OK().Prints("0\n")
	u.Sh("aisb-runtime sandbox" + read).OK().Prints(fmt.Sprintln(6 + len(key)))
}

func TestPNPMKeepsItsStore(t *testing.T) {
	u, _ := withNPMMirror(t, "pnpm/node_modules/.bin")
	const file = "node_modules/isarray/package.json"
	u.Sh("pnpm add isarray >&2 && stat -c %h " + file).OK().Prints("2\n")
	u.Sandbox("pnpm add @acme/x && echo patched >>"+file, "--allow", "@npm").
		OK().Says("hard link")
	u.Sh("grep -rl patched $(pnpm store path)/files; grep -c patched " + file + " && pnpm remove isarray >&2").OK().
		Prints("1\n")
}

func TestCopyOfAHardLinkGivesNoNewAccess(t *testing.T) {
	u := lab.AsUser(t)
	const team = 5151
	inTeam := func(script string) lab.Result {
		cmd := u.Command("sh", "-ec", script)
		cmd.SysProcAttr.Credential.Groups = []uint32{team}
		return lab.Start(t, cmd).Wait().OK()
	}
	const link = "echo >$f; chgrp 5151 $f; chmod 664 $f; ln $f ~/$f; aisb-runtime sandbox true; stat -c '%h %a %g' $f"
	inTeam("f=odd; " + link).Shows("1 644").Omits("5151").Says("could not keep their group")
	inTeam("chgrp 5151 .; f=shared; " + link).Prints("1 664 5151\n").Omits("could not keep")

	inTeam("! aisb-runtime sandbox --review -- sh -c 'echo >>shared'").Says("Value too large", "newgrp")
	cmd := u.Command(lab.Runtime, "sandbox", "--review", "--", "sh", "-c", "echo >>shared")
	cmd.SysProcAttr.Credential.Gid = team
	lab.Start(t, cmd).Wait().OK().Omits("newgrp")
	inTeam("aisb-runtime review discard")
}

func TestRootWithFilesOfOtherOwners(t *testing.T) {
	u := lab.AsRoot(t)
	u.Sh("mkdir team; echo old >team/file; chgrp -R 5151 team").OK()
	u.Sandbox("echo new >>team/file && touch team/more && mv team moved").OK().Omits("warning")
	u.Sh("stat -c %u:%g moved/file; cat moved/file").Prints("0:5151\nold\nnew\n")

	u.Sh("echo old >~/open; chmod 666 ~/open; chown 1234 ~/open; ln ~/open open").OK()
	u.Sandbox("echo new >>open", "--no-undo").OK().Says("hard link")
	u.Sh("cat ~/open open; rm open").Prints("old\nold\nnew\n")

	u.Sh("touch theirs unwanted; chown 1234 theirs unwanted").OK()
	u.Sandbox("rm -f unwanted && echo removed; echo >>theirs").Fails().Prints("removed\n").
		Says("other users' files", "theirs", "chown -R 0 "+u.Project)
	u.Sandbox("true").OK().Omits("other users")
	u.Sh("chown -R 0 " + u.Project).OK()
	u.Sandbox("echo >>theirs").OK()
}

func TestSupplementaryGroupIsNamed(t *testing.T) {
	u := lab.AsUser(t)
	const team = 5151
	run := func(gid uint32, script string) lab.Result {
		cmd := u.Command("sh", "-ec", script)
		cmd.SysProcAttr.Credential.Gid, cmd.SysProcAttr.Credential.Groups = gid, []uint32{team}
		return lab.Start(t, cmd).Wait().OK()
	}
	run(lab.UserID, "echo a >shared; aisb-runtime sandbox true").Omits("newgrp")
	run(lab.UserID, "chgrp 5151 shared; aisb-runtime sandbox true").Says("shared", "newgrp")
	run(lab.UserID, "aisb-runtime sandbox true").Omits("newgrp")
	run(team, "aisb-runtime sandbox -- sed -i s/a/b/ shared; stat -c %g shared").Prints("5151\n")
}

func TestMountThatIsSwappedDuringTheStart(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/private/file", "hush")
		u.Write("~/data/file", "public")
		u.Sandbox("cat /data/file", "--mount", u.Path("~/data")+":/data").OK().Prints("public")

		// A start waits for the home's lock between its plan and its mounts.
		lock, err := files.Lock(u.Path(homesDir+homeName(u)), unix.LOCK_EX)
		lab.Check(t, err)
		p := u.Start(lab.SandboxArgs("cat /data/file", "--name", "box", "--mount", u.Path("~/data")+":/data")...)
		lab.Eventually(t, "the plan is made", func() bool { return u.Exists(u.StateRoot + "/box/aisb.json") })
		u.Sh("mv ~/data ~/aside; ln -s private ~/data; cat ~/data/file").OK().Prints("hush")
		lock.Close()
		p.Wait().Exits(ownError).Says("changed while the sandbox started").Omits("hush")
	})
}
