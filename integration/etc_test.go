package integration

import (
	"crypto/md5"
	"fmt"
	"os"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// ownDpkg gives the test host a dpkg database that a test may change, and returns its file.
func ownDpkg(t *testing.T, u *lab.User) string {
	const status = "/var/lib/dpkg/status"
	own := u.Write("~/status", u.Read(status))
	bindMount(t, own, status)
	return own
}

func TestEtcHasWhatPackagesInstalled(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		status := ownDpkg(t, u)
		install := func(name, text string) {
			u.Write("/etc/made-up/"+name, text)
			u.Write(status, u.Read(status)+
				fmt.Sprintf("\nPackage: %s\nConffiles:\n /etc/made-up/%[1]s %x\n", name, md5.Sum([]byte(text))))
		}
		t.Cleanup(func() {
			lab.Check(t, os.RemoveAll("/etc/made-up"))
			lab.Check(t, os.Remove("/etc/ssh/ssh_known_hosts"))
		})
		install("stock", "stock\n")
		install("edited", "stock\n")
		install("private", "hush")
		lab.Check(t, os.Chmod("/etc/made-up/private", 0o600))
		u.Write("/etc/ssh/ssh_known_hosts", "a.test ssh-ed25519 AAAA\n")

		hidden := secrets(u, "/etc/made-up/edited", "/etc/made-up/added")
		sameInside(t, u, "cd /etc; cat made-up/stock ssh/ssh_known_hosts ld.so.conf mime.types os-release | cksum")
		staysOut(t, u, append(hidden, "/etc/made-up/private")...)
		u.Sandbox("cd /etc; touch new || touch made-up/stock || touch /run/aisb/etc/new").Fails().Says("Read-only")
		u.Sandbox("cat /etc/made-up/added /etc/more/added", "--mount", hidden[1], "--mount", "/etc/made-up:/etc/more").
			OK().Prints("hushhush")

		// A running sandbox keeps its copy, and the next gets the new package.
		const copies = "ls ~/.local/share/aisb/etc | wc -l"
		id := detach(t, u)
		install("later", "later\n")
		u.Sandbox("cat /etc/made-up/later").OK().Prints("later\n")
		u.Run("exec", id, "ls", "/etc/made-up").OK().Prints("stock\n")
		u.Sh(copies).Prints("2\n")
		u.Run("kill", id).OK()
		lab.Eventually(t, "the old copies to go", func() bool {
			install("last", "last\n")
			u.Sandbox("true").OK()
			return u.Sh(copies).Stdout == "1\n"
		})
	})
}

func TestMachineIDIsTheSandboxs(t *testing.T) {
	u := lab.AsUser(t)
	const hosts = "0123456789abcdef0123456789abcdef"
	own := u.Write("~/machine-id", hosts+"\n")
	if !u.Exists("/etc/machine-id") {
		u.Write("/etc/machine-id", "")
	}
	bindMount(t, own, "/etc/machine-id")

	const script = "grep -xE '[0-9a-f]{32}' /etc/machine-id"
	u.Sh(script).OK().Shows(hosts)
	id := u.Sandbox(script).OK().Omits(hosts).Stdout
	u.Sandbox(script).OK().Prints(id)
	u.In(u.Mkdir("~/other")).Sandbox(script).OK().Omits(id)
	u.Sandbox(script, "--temp").OK().Omits(id, u.Sandbox(script, "--temp").OK().Stdout)
	u.Sandbox(script, "--mount", "/etc/machine-id").OK().Shows(hosts)
}

func TestEtcWithoutAPackageDatabase(t *testing.T) {
	u := lab.AsUser(t)
	sameInside(t, u, "cat /etc/ld.so.conf")
	u.Write(ownDpkg(t, u), "")
	u.Sandbox("cat /etc/ld.so.conf").Fails()
	sameInside(t, u, "cat /etc/mime.types /etc/python3/debian_config | cksum")
}
