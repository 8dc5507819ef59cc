package integration

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// The plan sees the earlier project's home, which is seeded already.
func TestNewProjectAtAnOldPathIsSeeded(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = withStandIns(u)
		u.Write("~/.claude/settings.json", `{"env": {"KEY": "hush"}, "permissions": {"deny": ["Mine"]}}`)
		work := u.In(u.Mkdir("~/work"))
		const look = "cat ~/.claude/settings.json"
		as(work, "claude", look).OK().Shows(`"Mine"`).Says("env.KEY")
		u.Sh("rm -r ~/work; mkdir ~/work").OK()
		as(work, "claude", look).OK().Shows(`"Mine"`).Says("another project", "env.KEY")
	})
}

// An overlay keeps no time of creation.
func TestNewProjectAtAnOldPathOnAnOverlay(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/lower/src/work/file", "")
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s",
			u.Path("~/lower"), u.Mkdir("~/upper"), u.Mkdir("~/scratch"))
		merged := u.Mkdir("~/merged")
		mount := func() { lab.Check(t, syscall.Mount("overlay", merged, "overlay", 0, options)) }
		unmount := func() { lab.Check(t, syscall.Unmount(merged, syscall.MNT_DETACH)) }
		mount()
		t.Cleanup(func() { unmount(); lab.AsRoot(t).Sh("rm -r " + u.Path("~/scratch")).OK() })
		work := u.In("~/merged/src/work")
		const read = "cat ~/note 2>/dev/null || echo none"
		run := func(script string) lab.Result { return work.Sandbox(script).OK() }
		run("echo transcript >~/note")

		work.Sh("touch copied-up; git init -q; git remote add origin https://a.test/one").OK()
		run(read).Prints("transcript\n")
		unmount()
		mount()
		work.Sh("git remote set-url origin https://a.test/fork").OK()
		run(read).Prints("transcript\n")

		const anew = "cd ~/merged/src; rm -rf work; mkdir work; cd work; "
		u.Sh(anew + "git init -q; git remote add origin https://a.test/fork").OK()
		run(read).Prints("transcript\n")
		u.Sh(anew).OK()
		run(read + "; echo second >~/note").Prints("none\n").Says("another project")
		u.Sh(anew).OK()
		run(read).Prints("none\n").Says("another project")
	})
}
