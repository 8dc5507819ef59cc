package netgate

import (
	"slices"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
)

// Outside, the kernel delivers what a program has sent just before it exits.
// Here some of that is still on its way to the gate.

const (
	// Drain gives up after drainStall without progress, and after drainMost in all.
	drainStall, drainMost = 10 * time.Second, time.Minute
	// drainDial is how long it waits for the dial of a client that has spoken first, as on port 80.
	drainDial  = 2 * time.Second
	drainPause = 2 * time.Millisecond
	// drainQuiet is how many looks in a row must find no backlog, while a connection has not ended.
	drainQuiet = 25
)

// leg is the direction of a relay that leads out of the sandbox.
type leg struct{ inside, outside *relay.Conn }

type legs struct{ open sync.Map }

func (ls *legs) add(l leg) (remove func()) {
	ls.open.Store(l, true)
	return func() { ls.open.Delete(l) }
}

// unfinished returns the legs by which the sandbox may still have something to deliver.
func (g *Gate) unfinished() (all []leg) {
	for l := range g.published.open.Range {
		all = append(all, l.(leg))
	}
	for _, f := range g.flows.all() {
		f.mu.Lock()
		all = append(all, leg{f.client, f.server})
		f.mu.Unlock()
	}
	return slices.DeleteFunc(all, func(l leg) bool { return l.outside == nil || l.inside.IsDone() })
}

// isDialling reports whether a connection that the sandbox has made is yet to get its server.
func (g *Gate) isDialling() bool {
	return slices.ContainsFunc(g.flows.all(), func(f *flow) bool {
		f.mu.Lock()
		defer f.mu.Unlock()
		sent, _ := f.client.Bytes()
		return f.closing.Kind == "" && sent > 0
	})
}

// Drain relays what a sandbox that has ended had sent, unless hurry says not to wait. It resets the
// connections that it gives up, so that no peer takes a part for the whole, and returns their number.
func (g *Gate) Drain(hurry func() bool) (cut int) {
	began, progressed := time.Now(), time.Now()
	for g.isDialling() && !hurry() && time.Since(began) < drainDial {
		time.Sleep(drainPause)
	}
	var sent int64
	for quiet := 0; quiet < drainQuiet; time.Sleep(drainPause) {
		waiting := g.unfinished()
		if len(waiting) == 0 {
			return 0
		}
		waiting = slices.DeleteFunc(waiting, func(l leg) bool { return !l.inside.HasBacklog(l.outside) })
		if len(waiting) == 0 {
			quiet++
			continue
		}
		quiet = 0
		if now := delivered(waiting); now != sent {
			sent, progressed = now, time.Now()
		}
		if hurry() || time.Since(progressed) > drainStall || time.Since(began) > drainMost {
			for _, l := range waiting {
				l.outside.Abort()
			}
			return len(waiting)
		}
	}
	return 0
}

func delivered(legs []leg) (total int64) {
	for _, l := range legs {
		total += l.outside.Sent()
	}
	return total
}
