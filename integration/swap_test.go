package integration

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// afterThePlan runs a script in a sandbox, and has the host run change between its plan and its mounts.
// The project must have a home already: a start waits there for the home's lock.
func afterThePlan(t *testing.T, u *lab.User, change, script string, flags ...string) lab.Result {
	t.Helper()
	lock, err := files.Lock(u.Path(homesDir+homeName(u)), unix.LOCK_EX)
	lab.Check(t, err)
	defer lock.Close()
	p := u.Start(lab.SandboxArgs(script, append(flags, "--name", "late")...)...)
	// Any sooner, the change could meet the checkpoint, which stops the start with an error of its own.
	var home unix.Stat_t
	lab.Check(t, unix.Fstat(int(lock.Fd()), &home))
	waiter := regexp.MustCompile(fmt.Sprintf(`-> FLOCK .*:%d `, home.Ino))
	lab.Eventually(t, "the start waits for the home", func() bool {
		locks, _ := os.ReadFile("/proc/locks") // then it has no waiter
		return waiter.Match(locks)
	})
	u.Sh(change).OK()
	lock.Close()
	return p.Wait()
}

func TestProgramThatIsMovedDuringTheStart(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/bin/hello", "#!/bin/sh\necho hello\n")
		u = onPath(u, "~/bin")
		u.Sandbox("hello").OK().Prints("hello\n")
		afterThePlan(t, u, "mv ~/bin/hello ~/bin/hi", "true").Exits(ownError).Says("bin/hello", "start again")
		u.Sandbox("hi").OK().Prints("hello\n")
	})
}

func TestPinnedDirectoryThatIsSwappedDuringTheStart(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		script := "cat " + u.Write("~/private/file", "hush") + "; echo ran"
		u.Write("config/key", "masked")
		u.Sh(script).OK().Prints("hushran\n")
		u.Sandbox(script, "--mask", "config/key").OK().Prints("ran\n")
		afterThePlan(t, u, "mv config aside; ln -s ~/private config", script, "--mask", "config/key").
			Omits("hush").Exits(ownError).Says("changed while the sandbox started")
	})
}

func TestReviewedProjectThatIsSwappedDuringTheStart(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("~/private/file", "hush")
	u.Write("file", "public")
	u.Sandbox("cat file", "--review").OK().Prints("public")
	afterThePlan(t, u, "mv "+u.Project+" ~/aside; ln -s ~/private "+u.Project, "cat file", "--review").
		Omits("hush").Exits(ownError).Says("changed while the sandbox started")
}

func TestSourceOfACopyThatIsSwappedDuringTheStart(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/private/file", "hush")
		u.Write("~/task/file", "public")
		flags := []string{"--temp", "--from", u.Path("~/task"), "--home-volume", homeName(u)}
		u.Sandbox("cat file", flags...).OK().Prints("public")
		afterThePlan(t, u, "mv ~/task ~/aside; ln -s private ~/task", "cat file", flags...).
			Omits("hush").Exits(ownError).Says("changed while the sandbox started")
	})
}
