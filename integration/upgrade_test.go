package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestUpgrade(t *testing.T) {
	dir := lab.BuildReleased(t)
	each := func(name string, test func(t *testing.T, old func(string) lab.Result, u *lab.User)) {
		t.Run(name, func(t *testing.T) {
			lab.Each(t, func(t *testing.T, u *lab.User) {
				before := u.With("PATH=" + dir + ":" + lab.SystemPath)
				test(t, func(script string) lab.Result { return before.Sh(script).OK() }, u)
				u.Sh("find " + scratchDir + " " + u.StateRoot + " -mindepth 1 ! -name .net").Prints("")
			})
		})
	}

	each("a sandbox that runs", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		old("aisb-runtime sandbox --detach --name box --temp --allow a.test --record ~/record")
		u.Sh("cat " + u.StateRoot + "/box/aisb.json").Shows(`{"version":1,`)
		u.Run("list").OK().Shows("box", "running")
		u.Run("gate", "allow", "box", "b.test").OK()
		u.Run("inspect", "box").OK().Shows("a.test", "b.test")
		u.Run("exec", "--timeout", "60", "box", "sh", "-c", "curl -sS b.test | tee page; id -u").OK().
			Prints(lab.Hello("b.test") + "1000\n")
		u.Sandbox("true", "--temp").OK() // its collector leaves the old run alone
		u.Run("cp", "box:page", "copied").OK()
		u.Run("kill", "box").OK()
		awaitStop(t, u, "box")
		u.Run("delete", "box").OK()
		verified(t, u, "~/record")
		u.Sh("cat copied ~/record/changes/page").Prints(strings.Repeat(lab.Hello("b.test"), 2))
		u.Run("gate", "logs", "box").OK().Shows("b.test")
	})

	each("a sandbox whose monitor died", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		old("aisb-runtime sandbox --detach --name box --record ~/record")
		killAtOnce(helperOf(t, "monitor", "box"))
		u.Run("exec", "box", "touch", "file").OK()
		u.Run("delete", "--force", "box").OK()
		verified(t, u, "~/record")
		u.Sh("ls ~/record/changes").Prints("file\n")
	})

	each("a project whose monitor died", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		repository(u)
		withSubmodule(u)
		u.Write(".git/hooks/pre-push", "#!/bin/sh\n")
		old("git -C lib config core.editor mine; aisb-runtime sandbox --detach --name box")
		killAtOnce(helperOf(t, "monitor", "box"))
		u.Run("exec", "box", "sh", "-c", evilConfig+" >>.git/modules/lib/config").OK()
		u.Run("delete", "--force", "box").OK().Says("core.fsmonitor")
		u.Sh("git -C lib config --get-regexp 'editor|fsmonitor'; ls .git/hooks/pre-push").
			Prints("core.editor mine\n.git/hooks/pre-push\n")
	})

	each("an engine's container", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		old("aisb-runtime create --bundle " + u.Bundle("exec sleep 600") + " box >/dev/null 2>&1")
		u.Run("start", "box").OK()
		u.Run("exec", "box", "echo", "entered").OK().Prints("entered\n")
		if !u.Rootless() {
			u.Run("update", "--pids-limit", "77", "box").OK()
			old("aisb-runtime inspect box").Shows("77")
		}
		u.Run("delete", "--force", "box").OK()
	})

	each("what was stored", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		image := saveImage(t, u, "~/image.tar", busyboxImage(t))
		old("aisb-runtime sandbox --name past --review --record ~/record --image " + image +
			" -- sh -c 'echo held >file; echo kept >~/.profile; wget -q past.test; true'")
		u.Run("gate", "logs", "past").OK().Shows("past.test")
		u.Run("image", "ls").OK().Shows("image.tar")
		u.Run("home", "ls").OK().Shows("aisb-home")
		verified(t, u, "~/record")
		u.Sandbox("test ! -e ~/.profile", "--no-undo").OK().Says("--home-volume aisb-home")
		u.Run("home", "prune").OK().Prints("")
		u.Sandbox("cat file ~/.profile", "--review", "--image", image, "--home-volume", "aisb-home").OK().
			Prints("held\nkept\n")
		u.Run("review", "apply", "past").OK()
		u.Sh("cat file").Prints("held\n")
	})

	each("an image that was pulled", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		lab.GrantSubordinates(t)
		r := serveRegistry(t, u)
		ref, _ := r.push(t, "task:1", busyboxImage(t, layer(t, "file=stored")))
		old("aisb-runtime sandbox --detach --name box --temp --image " + ref)
		asked := r.requests.Load()
		u.Run("exec", "box", "cat", "/file").OK().Prints("stored")
		u.Run("delete", "--force", "box").OK()
		u.Sandbox("cat /file; stat -c %u /file", "--temp", "--image", ref).OK().Prints("stored0\n").Says("image prune")
		if r.requests.Load() != asked {
			t.Error("the registry was asked again")
		}
		u.Run("image", "prune", ref).OK()
		u.Sandbox("stat -c %u /file", "--temp", "--image", ref).OK().Prints("77\n")
	})

	each("a review with commits", func(t *testing.T, old func(string) lab.Result, u *lab.User) {
		repository(u)
		old("aisb-runtime sandbox --review -- sh -c 'echo old >a; git add a; git commit -qm old'")
		u.Sandbox("echo new >b; git add b; git commit -qm new", "--review").OK().Says("continuing")
		u.Run("review", "apply").OK().Omits("still holds")
		u.Sh("git fsck --strict && git log --format=%s && git status -s && cat a b").OK().Prints("new\nold\nfirst\nold\nnew\n")
	})

	// As root, version 1 finds its cgroups by its state alone, and only a real reboot removes them.
	t.Run("a run that a reboot ended", func(t *testing.T) {
		u := lab.AsUser(t)
		u.Sh(dir + "/aisb-runtime sandbox --detach --name box --temp --record ~/record").OK()
		u.Run("exec", "box", "sh", "-c", "echo work >file; curl -s first.test; true").OK()
		reboot(t, u)
		u.Sandbox("true", "--name", "box").OK()
		verified(t, u, "~/record")
		u.Sh("cat ~/record/gate.jsonl ~/record/changes/file").Shows("first.test", "work")
		noScratch(t, u)
	})
}
