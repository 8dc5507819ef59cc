// Package dns has both ends of the gate's name service. The sandbox asks a
// [Server], which answers from a [Table] of synthetic addresses. The gate asks
// a [Resolver] for the real ones when it dials, and for other kinds of record.
package dns

import (
	"container/list"
	"net/netip"
	"sync"
)

// maxBindings bounds a Table: under a wildcard the sandbox can invent names.
const maxBindings = 16384

// Table binds names to synthetic addresses, one each. When it is full, the
// binding that has gone unused the longest gives up its address. It is safe for
// concurrent use.
type Table struct {
	// OnBind, if set before the first use, is told of each new binding and the
	// number of its address. An empty table hands out addresses in that order.
	OnBind func(n int, name string)

	pool netip.Prefix

	mu     sync.Mutex
	last   netip.Addr // the highest address handed out
	recent list.List  // of binding, last used first
	byName map[string]*list.Element
	byAddr map[netip.Addr]*list.Element
}

type binding struct {
	name string
	addr netip.Addr
	n    int
}

// NewTable returns a Table that hands out all but the first address of pool.
func NewTable(pool netip.Prefix) *Table {
	return &Table{
		pool:   pool,
		last:   pool.Addr(),
		byName: make(map[string]*list.Element),
		byAddr: make(map[netip.Addr]*list.Element),
	}
}

// Pool returns the addresses that the table draws from.
func (t *Table) Pool() netip.Prefix { return t.pool }

// Bind returns the address that stands for name.
func (t *Table) Bind(name string) netip.Addr {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, ok := t.byName[name]; ok {
		return t.use(e).addr
	}
	addr, n := t.last.Next(), t.recent.Len()
	if t.recent.Len() < maxBindings && t.pool.Contains(addr) {
		t.last = addr
	} else {
		oldest := t.recent.Remove(t.recent.Back()).(binding)
		delete(t.byName, oldest.name)
		addr, n = oldest.addr, oldest.n
	}
	e := t.recent.PushFront(binding{name, addr, n})
	t.byName[name], t.byAddr[addr] = e, e
	if t.OnBind != nil {
		t.OnBind(n, name)
	}
	return addr
}

// Name returns the name that addr stands for.
func (t *Table) Name(addr netip.Addr) (string, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	e, ok := t.byAddr[addr]
	if !ok {
		return "", false
	}
	return t.use(e).name, true
}

func (t *Table) use(e *list.Element) binding {
	t.recent.MoveToFront(e)
	return e.Value.(binding)
}
