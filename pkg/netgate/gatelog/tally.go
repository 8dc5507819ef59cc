package gatelog

import "slices"

// A Tally keeps the hosts that were reached apart from the refusals, so that a flood of those hides none.
const (
	talliedHosts    = 64
	talliedRefusals = 16
)

// Tally sums up the latest decisions, in bounded memory.
type Tally struct {
	// Hosts has those that connections were allowed to, the latest first. Refusals are not counted there.
	Hosts []Traffic `json:"hosts"`
	// Refusals has the latest first, and Refused counts them all.
	Refusals []Refusal `json:"refusals"`
	Refused  int       `json:"refused"`
}

// Refusal is a decision that may have been made many times.
type Refusal struct {
	// Subject and Reason are printable ASCII.
	Subject string `json:"subject"`
	Reason  string `json:"reason"`
	Count   int    `json:"count"`
}

// Add counts an entry.
func (t *Tally) Add(e Entry) {
	switch {
	case e.Kind == Control, e.IsIdleLookup():
	case !e.Allowed():
		subject, reason := escape(e.Kind.subject()+e.target()), escape(e.Reason)
		t.Refusals = toFront(t.Refusals, talliedRefusals, func(r Refusal) bool {
			return r.Subject == subject && r.Reason == reason
		})
		t.Refusals[0] = Refusal{subject, reason, t.Refusals[0].Count + 1}
		t.Refused++
	case e.Kind == Connect, e.Kind == HostPort, e.Kind == Publish, e.Kind == Closed:
		t.Hosts = toFront(t.Hosts, talliedHosts, func(h Traffic) bool { return h.Host == e.Host })
		t.Hosts[0] = t.Hosts[0].plus(e)
	}
}

// AddBytes adds to the bytes of a host, if it is listed.
func (t *Tally) AddBytes(host string, sent, received int64) {
	if i := slices.IndexFunc(t.Hosts, func(h Traffic) bool { return h.Host == host }); i >= 0 {
		t.Hosts[i].Sent += sent
		t.Hosts[i].Received += received
	}
}

// Clone returns a copy that shares nothing with t.
func (t *Tally) Clone() Tally {
	return Tally{slices.Clone(t.Hosts), slices.Clone(t.Refusals), t.Refused}
}

// toFront puts the item that matches first, or else a zero one, for which a full list gives up its last.
func toFront[T any](list []T, most int, matches func(T) bool) []T {
	var item T
	if i := slices.IndexFunc(list, matches); i >= 0 {
		item = list[i]
		list = slices.Delete(list, i, i+1)
	}
	return slices.Insert(list[:min(len(list), most-1)], 0, item)
}
