package netgate

import "github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"

// Status is what a watcher sees of a gate.
type Status struct {
	// Tally includes the bytes of the connections that are open.
	gatelog.Tally
	// Questions has the oldest first.
	Questions []Question `json:"questions"`
}

// Status returns what the gate has decided, and what it asks.
func (g *Gate) Status() Status {
	g.tallying.Lock()
	s := Status{Tally: g.tally.Clone()}
	g.tallying.Unlock()
	for _, f := range g.flows.all() {
		f.mu.Lock()
		host := f.closing.Host
		f.mu.Unlock()
		sent, received := f.client.Bytes()
		s.AddBytes(host, sent, received)
	}
	s.Questions = g.questions.list()
	return s
}
