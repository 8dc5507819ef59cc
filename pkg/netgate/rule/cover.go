package rule

import "strings"

// Covers reports whether t is among the hosts and ports of an allow rule.
func (r Rule) Covers(t Target) bool {
	return r.coversHosts(t.Rule().hosts) && r.coversPorts(Rule{port: t.Port})
}

// Overrules reports whether r, as a deny rule, refuses every host and port of
// an allow rule.
func (r Rule) Overrules(allow Rule) bool {
	return !r.Narrow() && r.coversHosts(allow.hosts) && (r.port == 0 || r.coversPorts(allow))
}

// Upholds reports whether r, as an allow rule, still admits some of what another did at all of its hosts.
func (r Rule) Upholds(other Rule) bool {
	return r.coversHosts(other.hosts) && (r.coversPorts(other) || other.coversPorts(r)) &&
		(!r.Narrow() || !other.Narrow())
}

func (h hosts) coversHosts(o hosts) bool {
	switch {
	case h.internet || o.internet:
		return h == o
	case o.prefix.IsValid():
		return h.prefix.Contains(o.prefix.Addr()) && h.prefix.Bits() <= o.prefix.Bits()
	case h.name == o.name:
		return (h.apex || !o.apex) && (h.below || !o.below)
	}
	return h.below && strings.HasSuffix(o.name, "."+h.name)
}

func (r Rule) coversPorts(o Rule) bool {
	return r.anyPort || !o.anyPort && (r.port == o.port || r.port == 0 && isWeb(o.port))
}

// coversRequests errs towards no: it compares patterns by their spelling.
func (q requests) coversRequests(o requests) bool {
	if q.path == "" {
		return true
	}
	for method := range strings.SplitSeq(o.methods, "|") {
		if !q.hasMethod(method) {
			return false
		}
	}
	dir, isTree := strings.CutSuffix(q.path, everyPath)
	return q.path == o.path || isTree && o.path != "" && strings.HasPrefix(o.path+"/", dir+"/")
}
