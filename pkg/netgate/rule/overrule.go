package rule

// Overrules reports whether r, as a deny rule, refuses every host and port of
// an allow rule.
func (r Rule) Overrules(allow Rule) bool {
	return !r.Narrow() && r.coversHosts(allow.hosts) && (r.port == 0 || r.coversPorts(allow))
}
