package rule

import "strings"

// NoProxy rewrites a NO_PROXY list so that Go's httpproxy reads it as curl does:
// spaces separate too, and a dot at either end of a name makes no difference.
func NoProxy(list string) string {
	entries := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for i, entry := range entries {
		entries[i] = strings.Trim(entry, ".")
	}
	return strings.Join(entries, ",")
}
