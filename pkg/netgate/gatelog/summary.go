package gatelog

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Summary is a whole log in brief.
type Summary struct {
	// Hosts is sorted by name.
	Hosts []Traffic
	Needs Needs
	// Full says that the log reached its bound, so the rest falls short.
	Full bool
}

// Traffic sums up one host. Bytes are those of connections that have ended.
type Traffic struct {
	// Host is printable ASCII.
	Host        string `json:"host"`
	Connections int    `json:"connections"`
	Refused     int    `json:"refused"`
	Sent        int64  `json:"sent"`
	Received    int64  `json:"received"`
}

// Needs is the policy that a run would have needed: what it used, and what
// would have lifted its refusals. What a deny rule refused is left out.
type Needs struct {
	Allow     []Need[rule.Rule] `json:"allow"`
	HostPorts []Need[uint16]    `json:"hostPorts"`
}

// Need is one value of a key.
type Need[T comparable] struct {
	Value T `json:"value"`
	// Refused says that the run lacked it, so that it is the sandbox's wish alone.
	Refused bool `json:"refused"`
}

// Summarize reads a log to its end.
func Summarize(r io.Reader) (Summary, error) {
	s := Summary{Hosts: []Traffic{}}
	hosts := map[string]Traffic{}
	rules, ports := map[rule.Rule]bool{}, map[uint16]bool{} // to whether it was refused
	lookups, dialled := map[string]Entry{}, map[string]bool{}
	for e, err := range Read(r) {
		switch {
		case err != nil:
			return Summary{}, err
		case e.Kind == Full:
			s.Full = true
		case e.Kind != Control && e.Kind != Restart && !e.IsIdleLookup():
			hosts[e.party()] = hosts[e.party()].plus(e)
			if e.Kind == DNS && e.Allowed() {
				lookups[e.Host] = e
				continue
			}
			dialled[e.Host] = dialled[e.Host] || e.Kind != DNS
			e.noteNeeds(rules, ports)
		}
	}
	for host, e := range lookups {
		if !dialled[host] { // or else the rule for the connection lets the lookup pass too
			e.noteNeeds(rules, ports)
		}
	}
	for _, host := range slices.Sorted(maps.Keys(hosts)) {
		s.Hosts = append(s.Hosts, hosts[host])
	}
	s.Needs.Allow = needs(rules, func(a, b rule.Rule) int { return cmp.Compare(a.String(), b.String()) })
	s.Needs.HostPorts = needs(ports, cmp.Compare)
	return s, nil
}

func (e Entry) party() string { return escape(cmp.Or(e.Host, "-")) }

func (t Traffic) plus(e Entry) Traffic {
	t.Host = e.party()
	switch {
	case e.Kind == Closed:
		t.Sent, t.Received = t.Sent+e.Sent, t.Received+e.Received
	case !e.Allowed():
		t.Refused++
	case e.Kind == Connect, e.Kind == HostPort, e.Kind == Publish:
		t.Connections++
	}
	return t
}

func (e Entry) noteNeeds(rules map[rule.Rule]bool, ports map[uint16]bool) {
	flag, value, _ := strings.Cut(e.Fix, " ")
	switch {
	case !e.Allowed():
	case e.Kind == HostPort:
		flag, value = "--host-port", strconv.Itoa(int(e.Port))
	default:
		flag, value = "--allow", e.Rule
	}
	switch flag {
	case "--host-port":
		if port, err := strconv.ParseUint(value, 10, 16); err == nil {
			ports[uint16(port)] = ports[uint16(port)] || !e.Allowed()
		}
	case "--allow":
		// The sandbox had a hand in this text, and a policy file would split it at a comma.
		if r, err := rule.Parse(strings.Trim(value, "'")); err == nil && !strings.Contains(value, ",") {
			rules[r] = rules[r] || !e.Allowed()
		}
	}
}

func needs[T comparable](refused map[T]bool, compare func(a, b T) int) []Need[T] {
	list := []Need[T]{}
	for _, value := range slices.SortedFunc(maps.Keys(refused), compare) {
		list = append(list, Need[T]{value, refused[value]})
	}
	return list
}
