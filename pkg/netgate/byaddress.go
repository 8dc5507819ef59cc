package netgate

import (
	"context"
	"net/netip"
	"slices"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const (
	maxAnswered     = 4096
	maxNamesPerAddr = 16
)

// answered remembers which names the sandbox was given each real address for.
// Only a gate that judges by address has any.
type answered struct {
	mu    sync.Mutex
	names map[netip.Addr][]string // the latest first
}

func (a *answered) add(addr netip.Addr, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	older, known := a.names[addr]
	if a.names == nil || !known && len(a.names) == maxAnswered {
		a.names = make(map[netip.Addr][]string)
	}
	if !slices.Contains(older, name) {
		a.names[addr] = slices.Concat([]string{name}, older[:min(len(older), maxNamesPerAddr-1)])
	}
}

func (a *answered) get(addr netip.Addr) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.names[addr]
}

// openLookup answers any query from the sandbox with the real addresses.
func (g *Gate) openLookup(query string) []netip.Addr {
	name, err := rule.CanonicalName(query)
	if err != nil {
		return nil
	}
	e := gatelog.New(gatelog.DNS, name, 0)
	e.Verdict = gatelog.Allow
	addrs, err := g.uplink.lookup(context.Background(), name, g.policy.Load().Lookup(name).Exact)
	if err != nil {
		e.Error = err.Error()
	}
	g.record(e)
	for _, addr := range addrs {
		g.answered.add(addr, name)
	}
	return addrs
}

// byAnswers judges a refused address again, under the names that led the
// sandbox to it. A refusal names the latest, which is what a rule would list.
func (g *Gate) byAnswers(t rule.Target, refusal rule.Decision) (rule.Target, rule.Decision) {
	for _, name := range slices.Backward(g.answered.get(t.Addr)) {
		t.Name = name
		refusal = g.judge(t)
		if refusal.Allowed {
			break
		}
	}
	return t, refusal
}
