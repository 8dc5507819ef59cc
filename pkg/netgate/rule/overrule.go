package rule

// Overrules reports whether r, as a deny rule, refuses every host and port of
// an allow rule.
func (r Rule) Overrules(allow Rule) bool {
	return !r.Narrow() && r.coversHosts(allow.hosts) && (r.port == 0 || r.coversPorts(allow))
}

// Upholds reports whether r, as an allow rule, still admits some of what another did at all of its hosts.
func (r Rule) Upholds(other Rule) bool {
	return r.coversHosts(other.hosts) && (r.coversPorts(other) || other.coversPorts(r)) && (!r.Narrow() || !other.Narrow())
}
