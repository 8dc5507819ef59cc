package rule_test

import (
	"net/netip"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func TestInternetIsPublicAddressesAlone(t *testing.T) {
	denied, err := rule.Parse("192.0.2.66")
	if err != nil {
		t.Fatal(err)
	}
	p := rule.NewPolicy([]rule.Rule{rule.Internet()}, []rule.Rule{denied})
	host := []netip.Addr{netip.MustParseAddr("192.0.2.2")}
	for text, want := range map[string]bool{
		"192.0.2.7": true, "2001:db8::1": true, "64:ff9b::192.0.2.7": true,
		"192.0.2.66": false, "192.0.2.2": false, "10.0.0.1": false, "100.64.0.1": false, "fd00::1": false,
		"127.0.0.1": false, "0.0.0.0": false, "169.254.169.254": false, "168.63.129.16": false,
		"::ffff:10.0.0.1": false, "64:ff9b::10.0.0.1": false, "224.0.0.1": false,
	} {
		addr := netip.MustParseAddr(text)
		byAddress := p.Connect(rule.Target{Addr: addr, Port: 5432}, host)
		byName := p.Resolved(rule.Target{Name: "any.test", Addr: addr, Port: 5432}, host)
		if byAddress.Allowed != want || byName.Allowed != want {
			t.Errorf("%s: by address %+v, by name %+v", text, byAddress, byName)
		}
	}
}

func TestOnlyTheCeilingGrantsInternet(t *testing.T) {
	internet := rule.Internet()
	name, err := rule.Parse("db.internal")
	if err != nil {
		t.Fatal(err)
	}
	if err := rule.CheckTenant(internet, []rule.Rule{internet}, nil); err != nil {
		t.Error(err)
	}
	// A name that is spelled out opens a private address, which @internet does not.
	if rule.CheckTenant(name, []rule.Rule{internet}, nil) == nil ||
		rule.CheckTenant(internet, nil, nil) == nil || rule.CheckTenant(internet, []rule.Rule{name}, nil) == nil {
		t.Error("a tenant got more than the ceiling")
	}
}
