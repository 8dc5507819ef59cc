package integration

import (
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

			p := u.Start(lab.SandboxArgs(idle, append(flags, "--name", "box", "--mask", ".env,conf/keys,*.pem,link,later")...)...)
			p.Await("ready")
			inside := func(script string) lab.Result { return u.Run("exec", "box", "sh", "-c", script) }
			inside(read + "; echo x >.env || rm .env || mv conf moved || ln .env copy || ! git add -An | grep env").OK().Prints("")
			for range 2 {
				u.Sh("for f in .env later y.pem real; do printf hush >new; mv new $f; done; rm -r conf/keys; mkdir conf/keys; printf hush >conf/keys/b").OK()
				lab.Eventually(t, "the masks", func() bool { return inside(read).OK().Stdout == "" })
			}
			p.Signal(syscall.SIGTERM)
			p.Wait().Exits(143)
			u.Sh("cat .env; rm -r y.pem conf/keys; aisb-runtime review discard").Prints("hush")
		}
	})
}
