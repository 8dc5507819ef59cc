package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestInternetThenRevoke(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		id := detach(t, u, "--temp", "--allow", "@internet,a.test")
		fetch := func(host string) lab.Result { return u.Run("exec", id, "curl", "-fsS", "http://"+host) }
		for _, host := range []string{"b.test", lab.OtherAddr} {
			fetch(host).OK().Prints(lab.Hello(host))
		}
		for _, host := range []string{"private.a.test", lab.PrivateAddr, "self.a.test", lab.HostAddr, "loopback.a.test"} {
			fetch(host).Fails()
		}
		u.Run("gate", "logs", id).OK().Shows("rule @internet", "private address", "address of the host", "loopback")
		u.Run("gate", "allow", id, "private.a.test").OK()
		fetch("private.a.test").OK()

		held := u.Start("exec", id, "python3", "-c", holdOpen, "b.test")
		held.Await("ping")
		oneError(t, u.Run("gate", "revoke", id, "b.test").Fails().Says("no allow rule"))
		oneError(t, u.Run("gate", "deny", id, "@internet").Fails().Says("gate revoke"))
		u.Run("gate", "revoke", id, "@internet").OK().Says("cut: 1").Omits("still lets")
		held.Wait().Shows("reset")
		lab.Seen()
		fetch("b.test").Fails()
		fetch(lab.OtherAddr).Fails()
		unseen(t, lab.Seen())
		fetch("a.test").OK()
		u.Sandbox("true", "--deny", "@internet").Exits(ownError).Says("cannot be denied")
	})
}

func TestAChangeThatFallsShortSaysSo(t *testing.T) {
	u := lab.AsUser(t)
	id := detach(t, u, "--allow", "a.test,a.test:443,b.test,b.test:22")
	oneError(t, u.Run("gate", "deny", id).Fails().Says("the rule is missing"))
	u.Run("gate", "revoke", id, "a.test").OK().Says("allow a.test:443 still lets")
	u.Run("gate", "revoke", id, "b.test:22").OK().Omits("still lets")
}

func TestPublishPicksAPort(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("page", "served\n")
		for _, id := range []string{"one", "two"} {
			started := u.Run("sandbox", "-d", "--name", id, "--publish", "0:8000", "python3", "-m", "http.server").OK()
			t.Cleanup(func() { u.Run("delete", "--force", id).OK() })
			var shown struct{ Publish []struct{ Host string } }
			u.Run("inspect", "--json", id).OK().Decode(&shown)
			address := shown.Publish[0].Host
			started.Says("port 8000 is published on " + address)
			lab.Eventually(t, "the server", func() bool {
				return strings.Contains(u.Sh("curl -s "+address+"/page").Stdout, "served")
			})
		}
	})
}
