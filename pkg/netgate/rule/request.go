package rule

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
)

// requests narrows a rule to some HTTP requests. The zero value does not.
type requests struct {
	methods string // sorted, and joined by "|"; empty for all
	path    string // a pattern; set whenever methods is
}

var knownMethods = []string{
	"DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY",
	"COPY", "LOCK", "MKCOL", "MOVE", "PROPFIND", "PROPPATCH", "REPORT", "UNLOCK",
}

// cutMethods takes the leading "GET|HEAD " off a rule.
func cutMethods(s string) (methods, rest string, err error) {
	fields := strings.Fields(s)
	if len(fields) < 2 {
		return "", s, nil
	}
	list := strings.Split(strings.ToUpper(fields[0]), "|")
	if len(fields) > 2 || slices.ContainsFunc(list, func(m string) bool { return !slices.Contains(knownMethods, m) }) {
		return "", "", errors.New("a space may only follow the methods, as in GET|HEAD example.com/docs/**\n" +
			"hint: separate rules with commas")
	}
	slices.Sort(list)
	return strings.Join(slices.Compact(list), "|"), fields[1], nil
}

func parseRequests(methods, path string) (requests, error) {
	switch {
	case methods == "" && (path == "" || path == "/"):
		return requests{}, nil
	case path == "":
		path = everyPath
	}
	return requests{methods, path}, checkPattern(path)
}

// Narrow reports whether r has a method or a path, and so concerns requests.
func (r Rule) Narrow() bool { return r.path != "" }

func (q requests) hasMethod(method string) bool {
	return q.methods == "" || slices.Contains(strings.Split(q.methods, "|"), method)
}

// narrowAt returns the method and path rules for t.
func (p *Policy) narrowAt(t Target) (allow, deny []Rule) {
	for _, r := range p.narrowAllow {
		if r.Covers(t) {
			allow = append(allow, r)
		}
	}
	for _, r := range p.narrowDeny {
		if r.Covers(t) || r.port == 0 && r.coversHosts(t.Rule().hosts) {
			deny = append(deny, r)
		}
	}
	return allow, deny
}

// Inspects reports whether the requests on an allowed connection to t must each
// pass [Policy.Request]. host lists the host's own addresses.
func (p *Policy) Inspects(t Target, host []netip.Addr) bool {
	_, deny := p.narrowAt(t)
	return len(deny) > 0 || p.Connect(t, host).Rule.Narrow()
}

// Request decides on an HTTP request to t, whose path is as it was sent, without
// the query. Servers differ in how they read a path: an allow rule must match
// every reading, and a deny rule any one, in upper or lower case.
func (p *Policy) Request(t Target, host []netip.Addr, method, path string) Decision {
	d := p.Connect(t, host)
	if !d.Allowed {
		return d
	}
	allow, deny := p.narrowAt(t)
	doubt := ambiguity(withoutDots(path))
	unclear := Decision{Reason: "servers disagree on what a path with " + doubt + " means"}
	for _, r := range deny {
		switch {
		case !r.hasMethod(strings.ToUpper(method)):
		case r.path == everyPath, doubt == "" && mayMatch(r.path, path):
			return denied(r)
		case doubt != "":
			unclear.Rule = r
			return unclear
		}
	}
	if !d.Rule.Narrow() {
		return d
	}
	names := make([]string, len(allow))
	for i, r := range allow {
		if r.hasMethod(method) && (r.path == everyPath || doubt == "" && mustMatch(r.path, path)) {
			d.Rule = r
			return d
		}
		names[i] = r.String()
	}
	if doubt != "" {
		return unclear
	}
	d = Decision{Reason: "the rules for this host allow only " + strings.Join(names, ", ")}
	if !strings.ContainsAny(path, "*,'") { // which a rule, a list or a shell would misread
		d.Missing, _ = parse(method + " " + t.Rule().String() + path) // zero if no rule can say it
	}
	return d
}
