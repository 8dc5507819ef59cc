package integration

import (
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestInputFromAFileIsAFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/in", "hush\n1\n2\n3\n4\n")
		for _, start := range []string{"", "aisb-runtime sandbox -- ", "aisb-runtime exec " + detach(t, u) + " "} {
			u.Sh("{ read x; " + start + "sh -c 'head -n1 >/dev/null; head -n1'; echo then; cat; } <~/in").OK().
				Prints("2\nthen\n3\n4\n")
			u.Sh(start + "test -c /dev/stdin </dev/null").OK()
			if start != "" {
				u.Sh("{ read x; " + start + "sh -c 'cat /dev/stdin; echo x >/dev/stdin'; } <~/in; cat ~/in").
					Prints("1\n2\n3\n4\nhush\n1\n2\n3\n4\n")
			}
		}
	})
}

func TestOutputToTheProjectIsThatFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("notes", "found\n")
		u.Write(".env", "hush\n")
		id := detach(t, u)
		const show = "; grep -v ^aisb-runtime: log" // the runtime's warnings go there too
		for _, start := range []string{
			"", "aisb-runtime sandbox --mask .env -- ", "aisb-runtime exec " + id + " ",
			"aisb-runtime exec --ignore-paused " + id + " ",
		} {
			run := func(script string) lab.Result {
				return u.Sh("rm -f log; ulimit -f 99999; " + strings.ReplaceAll(script, "RUN ", start))
			}
			for _, to := range []string{">log", ">>log", ">log 2>&1"} {
				run("{ echo found first; RUN grep -rsh found .; echo last; } " + to + show).
					Prints("found first\nfound\nlast\n")
			}
			for _, to := range []string{">log", ">log 2>&1"} {
				run("{ for i in 1 2 3; do RUN sh -c 'for i in $(seq 500); do echo $i; done' & done; seq 9; wait; } " +
					to + show + " | wc -c").Prints("5694\n")
			}
			run(`RUN python3 -c 'import os; os.write(1, b"..cd"); os.lseek(1, 0, 0); os.write(1, b"ab")' >log; cat log`).
				Prints("abcd")
			run("RUN cp notes /dev/stdout >log && cat log").Prints("found\n")
			run("RUN sh -c 'echo bad >/dev/stderr; echo ok >>/dev/std$0' out >log 2>&1; cat log").Prints("bad\nok\n")
		}
	})
}

func TestScriptOpensItsOutput(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("script", "#!/bin/sh\nset -e; echo one; echo two >>/dev/stdout\n")
		u.Write("seek.py", `import os; os.write(1, b"..cd"); os.lseek(1, 0, 0); os.write(1, b"ab")`)
		for _, start := range []string{"", "aisb-runtime sandbox -- ", "aisb-runtime exec " + detach(t, u) + " "} {
			// bash opens the file in its child, and dash before it forks.
			u.Sh("bash -c '" + start + "./script >log; cat log'").OK().Prints("one\ntwo\n")
			u.Sh("bash -c '" + start + "python3 seek.py >log; cat log'").OK().Prints("abcd")
			u.Sh("rm log; " + start + "./script >>log && cat log").OK().Prints("one\ntwo\n").Omits("hint")
			held := u.Sh("{ " + start + "./script; } >log && cat log")
			if start == "" || u.Rootless() {
				held.OK().Prints("one\ntwo\n")
			} else {
				held.Fails().Says("cannot open /dev/stdout", ">>")
				u.Sh("{ " + start + "./script; } >log 2>errors; cat errors").Shows("cannot open /dev/stdout")
			}
			u.Sh(start + "ls missing >log").Fails().Omits("/dev/stdout")
		}
	})
}

func TestOutputGivesNoAccessToItsFile(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		repository(u)
		const kind = ` sh -c 'echo $(stat -Lc %F /proc/$$/fd/* 2>&- | grep -c regular) files >&2' >>`
		u.Sh("touch ~/outside; echo hush >real; ln -s real .env; git init -q --bare bare").OK()
		for flags, file := range map[string]string{
			"": "~/outside", "--net none": ".git/description", "--no-undo": "bare/description", "--mask .env": ".env",
			"--review": "README", "--mount ~/outside:$PWD/README": "README",
			"--mount $PWD/src": "src/main.c",
		} {
			u.Sh("aisb-runtime sandbox " + flags + " --" + kind + file).OK().Says("0 files\n")
		}
		u.Sh("aisb-runtime sandbox --" + kind + "README").Says("1 files\n")
		exec := "aisb-runtime exec " + detach(t, u, "--mask", ".env")
		u.Sh(exec + kind + "real").Says("0 files\n")
		u.Sh(exec + kind + "README").Says("1 files\n")
	})
}

func TestProcessSubstitution(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/in", "hush\n")
		for _, start := range []string{"", "aisb-runtime sandbox -- ", "aisb-runtime exec " + detach(t, u) + " "} {
			u.Sh("bash -c '" + start + "grep -h --file=<(echo b) <(echo ab; echo c) <(echo bd)'").OK().Prints("ab\nbd\n")
			u.Sh("bash -c 'echo x | " + start + "tee >(tr x y) | sort'").OK().Prints("x\ny\n")
		}
		u.Sh("cat /dev/fd/7 7<~/in").Prints("hush\n")
		u.Sh("aisb-runtime sandbox -- cat /dev/fd/7 7<~/in").Fails().Prints("")
	})
}

func TestLostOutputIsAFailure(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Sh("aisb-runtime sandbox -- echo hi >/dev/full").Exits(ownError).Says("output was lost", "no space")
		u.Sh("aisb-runtime sandbox -- yes | head -n 1").OK().Prints("y\n").Omits("lost")
	})
}

func TestReaderThatStallsHoldsNothing(t *testing.T) {
	u := lab.AsRoot(t)
	lab.Check(t, syscall.Mkfifo(u.Path("fifo"), 0o600))
	p := lab.Start(t, u.Command("sh", "-c",
		"exec aisb-runtime sandbox --name box --timeout 1 -- sh -c 'touch ran; yes' 1<>fifo"))
	lab.Eventually(t, "the sandbox to be deleted",
		func() bool { return u.Exists("ran") && u.Run("list", "-q").Stdout == "" })
	lab.Eventually(t, "the runtime to heed TERM", func() bool {
		_ = syscall.Kill(p.Pid(), syscall.SIGTERM) // it may be gone
		return len(lab.Running(t, "--name box")) == 0
	})
	p.Wait().Fails()
}
