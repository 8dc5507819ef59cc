package gate

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func rules(t *testing.T, texts ...string) (parsed []rule.Rule) {
	for _, text := range texts {
		r, err := rule.Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		parsed = append(parsed, r)
	}
	return parsed
}

func TestInherits(t *testing.T) {
	for _, c := range []struct {
		policy spec.Policy
		fixed  spec.NetMode
		want   bool
	}{
		{spec.Policy{}, spec.NetAllow, true},
		{spec.Policy{}, spec.NetNone, true},
		{spec.Policy{}, spec.NetFull, false},
		{spec.Policy{Net: spec.NetDeny}, spec.NetAllow, false},
		{spec.Policy{Deny: rules(t, "a.test")}, spec.NetAllow, false},
		{spec.Policy{CA: []string{"ca.pem"}}, spec.NetAllow, false},
	} {
		if inherits(c.policy, spec.Network{Mode: c.fixed}) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func restored(t *testing.T, m memory, c netgate.Config) netgate.Config {
	if err := m.restore(&c); err != nil {
		t.Fatal(err)
	}
	return c
}

func TestMemoryKeepsRules(t *testing.T) {
	m, err := newMemory()
	if err != nil {
		t.Fatal(err)
	}
	for _, added := range []netgate.Rules{{Deny: rules(t, "a.test", "b.test")}, {Allow: rules(t, "b.test")}} {
		if err := m.add(event{Change: netgate.Change{Rules: added}}); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(m.events, "\n", `{"added":{"allow":["half.test"`) // a gate is killed as it writes
	}
	c := restored(t, m, netgate.Config{Allow: rules(t, "a.test")})
	if !slices.Equal(c.Allow, rules(t, "a.test", "b.test")) || !slices.Equal(c.Deny, rules(t, "a.test")) {
		t.Errorf("allow %v, deny %v", c.Allow, c.Deny)
	}
}

func TestMemoryKeepsAddresses(t *testing.T) {
	m, err := newMemory()
	if err != nil {
		t.Fatal(err)
	}
	pool := netip.MustParsePrefix("198.19.0.0/30") // so small that addresses are reused
	before, after := dns.NewTable(pool), dns.NewTable(pool)
	before.OnBind = restored(t, m, netgate.Config{}).OnBind
	for _, name := range []string{"a-long-name.test", "b.test", "c.test", "d.test", "b.test", "e.test"} {
		before.Bind(name)
	}
	for _, name := range restored(t, m, netgate.Config{}).Names {
		after.Bind(name)
	}
	for _, name := range []string{"b.test", "d.test", "e.test"} {
		if got, _ := after.Name(before.Bind(name)); got != name {
			t.Errorf("the address of %s now stands for %q", name, got)
		}
	}
}

// With a ca, the container's file of roots takes in those of its image, which must verify no server for the gate.
func TestTheGateReadsNoRootsOfAnImage(t *testing.T) {
	dir := t.TempDir()
	company, err := intercept.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	ca := filepath.Join(dir, "company.pem")
	if err := os.WriteFile(ca, company.PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	n := spec.Network{Mode: spec.NetAllow, SpareCA: true, CA: []string{ca}}
	in, err := prepareInspection(n, filepath.Join(dir, leaseName), dir)
	if err != nil || in.RootsFile != "" || !bytes.Contains(in.Roots, company.PEM()) {
		t.Errorf("it has %d bytes of roots, and reads %q: %v", len(in.Roots), in.RootsFile, err)
	}
}
