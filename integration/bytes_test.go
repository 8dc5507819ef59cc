package integration

import (
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// latin is not UTF-8. replaced is what encoding/json would make of it, and escaped what we write.
const (
	latin    = "caf\xe9"
	replaced = "caf\ufffd"
	escaped  = `caf\udce9`
)

func TestArgumentsAndVariablesAreBytes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u = u.With("V=" + latin)
		show := []string{"sh", "-c", `echo "$0" "$V"`, latin + replaced}
		want := latin + replaced + " " + latin + "\n"
		u.Run(append([]string{"sandbox", "--env", "V", "--"}, show...)...).OK().Prints(want)
		u.With("AISB_ENV=V").Run(append([]string{"sandbox", "--"}, show...)...).OK().Prints(want)

		// The variable comes back from the stored state.
		id := detach(t, u, "--env", "V")
		u.Run(append([]string{"exec", id}, show...)...).OK().Prints(want)
		u.Run("exec", "--env", "W="+latin, id, "printenv", "W").OK().Prints(latin + "\n")
		u.Write("process.json", `{"cwd": "/", "user": {"uid": 1000, "gid": 1000}, "args": ["/bin/echo", "`+escaped+
			`"]}`)
		u.Run("exec", "--process", "process.json", id).OK().Prints(latin + "\n")

		u.Run("sandbox", "--detach", "--", latin).Exits(127).Says(`caf\xe9: command not found`)
	})
}

func TestPathsAreBytes(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write(latin, "hush")
		u.Write(replaced, "other")
		const read = "cat " + latin + " " + replaced
		u.Sandbox(read).OK().Prints("hushother")
		u.Sandbox(read, "--mask", latin).OK().Prints("other")

		u.Write("~/from"+latin+"/"+latin, "copied")
		record := "~/record" + latin
		u.Sandbox("cp "+latin+" new"+latin, "--temp", "--from", "~/from"+latin, "--record", record).OK()
		u.Run("record", "verify", u.Path(record)).OK()
		u.In(record).Sh("cat changes/new"+latin+" manifest.json").OK().
			Shows("copied", `"cp `+escaped, `"path": "new`+escaped).Omits(replaced)

		id := detach(t, u, "--temp")
		u.Run("cp", u.Path("~/from"+latin), id+":in"+latin).OK()
		u.Run("exec", id, "ln", "-s", latin, "in"+latin+"/link").OK()
		u.Run("cp", id+":in"+latin, "out"+latin).OK()
		u.Sh("cat out" + latin + "/link").OK().Prints("copied")

		u.Sandbox("echo reviewed >"+latin, "--review").OK()
		u.Run("review", "apply", latin).OK()
		u.Sh(read).OK().Prints("reviewed\nother")
	})
}

func TestHistoryFindsAProjectThatIsNotUTF8(t *testing.T) {
	u := lab.AsRoot(t)
	bundle := u.Bundle("wget -q b.test")
	in := u.In(u.Mkdir(latin))
	in.Run("run", bundle).Fails().Says("--allow b.test")
	in.Run("gate", "logs").OK().Shows("b.test")
	u.In(u.Mkdir(replaced)).Run("gate", "logs").Fails().Omits("b.test")
}

func TestWhatLibcontainerWouldChangeIsRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		// Each has a twin, which would be taken for it.
		for _, name := range []string{latin, replaced} {
			u.Write("~/"+name+"/file", name)
		}
		u.Sandbox("cat /mnt/file", "--mount", "~/"+replaced+":/mnt").OK().Prints(replaced)
		oneError(t, u.Sandbox("cat /mnt/file", "--mount", "~/"+latin+":/mnt").Exits(ownError).
			Says(`caf\xe9" is not UTF-8`))
		oneError(t, u.In("~/"+latin).Sandbox("cat file").Exits(ownError).Says(`caf\xe9`, "is not UTF-8"))
		id := detach(t, u)
		u.Write(latin+"/file", latin)
		u.Write(replaced+"/file", replaced)
		oneError(t, u.Run("exec", "--ignore-paused", "--cwd", latin, id, "true").Exits(execError).Says("is not UTF-8"))
		// PID 1 forks these.
		u.Run("exec", "--cwd", latin, id, "cat", "file").OK().Prints(latin)
		u.Run("exec", "--detach", "--cwd", latin, id, "cat", "file").OK().Prints(latin)

		for _, edit := range []func(*specs.Spec){
			func(s *specs.Spec) { s.Process.Args = append(s.Process.Args, "WORD") },
			func(s *specs.Spec) { s.Process.Env = append(s.Process.Env, "V=WORD") },
			func(s *specs.Spec) { s.Linux.MaskedPaths = append(s.Linux.MaskedPaths, "/WORD") },
		} {
			bundle := u.Bundle("echo ran", edit)
			config := u.Read(bundle + "/config.json")
			u.Run("run", bundle).OK().Prints("ran\n")
			for _, word := range []string{latin, escaped} {
				u.Write(bundle+"/config.json", strings.Replace(config, "WORD", word, 1))
				oneError(t, u.Run("run", bundle).Fails().Says("is not UTF-8"))
				oneError(t, u.Run("create", "--bundle", bundle, "box").Fails().Says("is not UTF-8"))
			}
		}
	})
	u := lab.AsRoot(t)
	running(t, u, "box")
	oneError(t, u.Run("exec", "box", "echo", latin).Exits(execError).Says("argument 1 is not UTF-8"))
	oneError(t, u.Run("exec", "--env", "V=hush"+latin, "box", "true").Exits(execError).Says(`"V"`).Omits("hush"))
}
