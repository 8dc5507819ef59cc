package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMask(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		for _, flags := range [][]string{nil, {"--review"}} {
			for _, name := range []string{".env", "conf/keys/a", "x.pem", "real"} {
				u.Write(name, "hush")
			}
			u.Sh("rm -f later; ln -sf real link").OK()
			const read = "cat .env conf/keys/* *.pem link real later /mnt/keys/* 2>/dev/null; true"
			flags = append(flags, "--mount", "conf:/mnt")
			u.Sandbox(read, flags...).Prints(strings.Repeat("hush", 6))

			p := u.Start(lab.SandboxArgs(idle,
				append(flags, "--name", "box", "--mask", ".env,conf/keys,*.pem,link,later")...)...)
			p.Await("ready")
			inside := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) }
			inside(read).OK().Prints("")
			for _, change := range []string{"echo x >%s", "rm %s", "mv %s moved", "ln %s copy"} {
				inside("echo x >free; " + fmt.Sprintf(change, "free") + " && rm -f free moved copy").OK()
				inside(fmt.Sprintf(change, ".env")).Fails()
			}
			inside(`perl -e 'rename "conf", "moved" or die "refused"'`).Fails().Says("refused") // mv would copy it
			inside("touch free; git add -An; rm free").OK().Shows("free").Omits("env")
			for range 2 {
				u.Sh("for f in .env later y.pem real; do printf hush >new; mv new $f; done; rm -r conf/keys; " +
					"mkdir conf/keys; printf hush >conf/keys/b").OK()
				lab.Eventually(t, "the masks", func() bool { return inside(read).OK().Stdout == "" })
			}
			p.Signal(syscall.SIGTERM)
			p.Wait().Exits(143)
			u.Sh("cat .env; rm -r y.pem conf/keys; aisb-runtime review discard").Prints("hush")
		}
	})
}

func TestCoversOutlastAnEditor(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("policy.toml", "")
		u.Write("~/tool/readme", "shown")
		u.Write("~/tool/.npmrc", "hush")
		id := detach(t, u, "--policy", "policy.toml", "--tool", u.Path("~/tool"))
		attempt := "(cd " + u.Path("~/tool") + "; cat readme .npmrc); test -w policy.toml && echo writable; true"
		for range 2 {
			u.Sh("echo >new && mv new policy.toml && printf hush >~/tool/new && mv ~/tool/new ~/tool/.npmrc").OK()
			lab.Eventually(t, "the covers", func() bool {
				return u.Run("exec", id, "sh", "-c", attempt).OK().Stdout == "shown"
			})
		}
		u.Sh(attempt).Shows("hush", "writable")
	})
}

func TestReadOnlyFileInAWritableMountOutlastsAnEditor(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		for _, flag := range []string{"--temp", "--review", "--no-undo"} {
			u.Sh("rm -rf ~/data; mkdir ~/data; cd ~/data; touch free named policy.toml").OK()
			id := detach(t, u, flag, "--mount", "~/data:/mnt:rw", "--mount", "~/data/named:/mnt/named",
				"--policy", u.Path("~/data/policy.toml"))
			const writable = "cd /mnt; for f in *; do test -w $f && echo $f; done; true"
			for range 2 {
				u.Sh("cd ~/data; for f in *; do echo >.new && mv .new $f; done").OK()
				lab.Eventually(t, "the covers", func() bool {
					return u.Run("exec", id, "sh", "-c", writable).OK().Stdout == "free\n"
				})
			}
			// No mount holds what a link leads to.
			u.Sh("ln -sf free ~/data/named").OK()
			awaitStop(t, u, id)
			u.Sh("readlink ~/data/named").Prints("free\n")
		}
	})
}

func TestMaskAtAnyDepth(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		u.Sh(`mkdir -p a/b/c keys/x/y other; for f in .env a/b/c/.env keys/k.pem keys/x/y/k.pem other/k.pem a/x.env; do
			echo $f >$f; done`).OK()
		const read = "cat .env a/b/c/.env keys/k.pem keys/x/y/k.pem other/k.pem a/x.env"
		masks := []string{"--mask", "**/.env", "--mask", "keys/**/*.pem"}
		u.Sandbox(read).Prints(".env\na/b/c/.env\nkeys/k.pem\nkeys/x/y/k.pem\nother/k.pem\na/x.env\n")
		for _, flags := range [][]string{nil, {"--review"}} {
			u.Sandbox(read, append(flags, masks...)...).OK().Prints("other/k.pem\na/x.env\n")
		}
		u.Sandbox("find . -name .env -o -name k.pem", append(masks, "--temp", "--from", ".")...).OK().Prints("./other/k.pem\n")
		u.Sandbox("true", "--mask", "a**").Exits(ownError).Says("**/.env")

		p := u.Start(lab.SandboxArgs(idle, append(masks, "--name", "box")...)...)
		p.Await("ready")
		u.Sh("echo new >new; mv new a/b/c/.env; mkdir -p later/on; echo new | tee other/.env later/on/.env").OK()
		lab.Eventually(t, "the masks", func() bool {
			return u.Run("exec", "box", "cat", "a/b/c/.env", "other/.env", "later/on/.env").OK().Stdout == ""
		})
		p.Signal(syscall.SIGTERM)
		p.Wait()
	})
}
