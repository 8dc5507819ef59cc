package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestASyntheticAddressLeadsBackToItsName(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `python3 -c 'import socket as s; print(s.gethostbyaddr(s.gethostbyname("a.test"))[0])'`
		u.Sandbox(script, "--allow", "a.test").OK().Prints("a.test\n")
		unseen(t, lab.Seen())
	})
}

func TestAReverseLookupOfARealAddressNeedsARule(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = "getent hosts " + lab.OtherAddr // for which the lab's name server has no name
		u.Sandbox(script, "--allow", "b.test").Fails()
		u.Sandbox(script, "--allow", "@internet").Fails()
		unseen(t, lab.Seen())
		u.Sandbox(script, "--allow", "*.in-addr.arpa").Fails()
		if len(lab.Seen().Naming("in-addr.arpa")) == 0 {
			t.Error("the name server was not asked")
		}
	})
}

func TestRecordsThatInternetWithholdsAreRefused(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `node -e 'require("dns").resolveTxt("a.test", (e, r) => console.log(e ? e.code : r[0][0]))'`
		u.Sandbox(script, "--allow", "@internet").OK().Prints("ENOTFOUND\n").Says("only addresses", "--allow a.test")
		unseen(t, lab.Seen())
		u.Sandbox(script, "--allow", "@internet,a.test").OK().Prints("about a.test\n")
	})
}
