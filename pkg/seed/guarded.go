package seed

import (
	"fmt"
	"slices"
	"strings"
)

// Guarded lists the keys of a document that a run cannot weaken for later runs. They are dotted, and * is any key.
type Guarded struct {
	// Forced keys have the host's value on every run. To a list, a run can add.
	Forced []string `json:"forced,omitempty"`
	// Fixed ones have nothing but the host's value.
	Fixed []string `json:"fixed,omitempty"`
	// Sealed ones are fixed if the host has a guard, which they could outweigh. See [Seal].
	Sealed []string `json:"sealed,omitempty"`
}

// hasGuard reports whether the host's document restricts something, at a key that is forced or fixed.
// Hooks are not looked at: most only notify.
func (g Guarded) hasGuard(host Object) bool {
	return slices.ContainsFunc(slices.Concat(g.Forced, g.Fixed), func(key string) bool {
		return key != "hooks.*" && restricts(host, key)
	})
}

// covers reports whether a dotted key is forced or fixed, or lies above or below one that is.
func (g Guarded) covers(key string) bool {
	names := strings.Split(key, ".")
	return slices.ContainsFunc(slices.Concat(g.Forced, g.Fixed), func(pattern string) bool {
		parts := strings.Split(pattern, ".")
		n := min(len(parts), len(names))
		return slices.EqualFunc(parts[:n], names[:n], func(part, name string) bool { return part == "*" || part == name })
	})
}

func restricts(o Object, pattern string) bool {
	first, rest, nested := strings.Cut(pattern, ".")
	return slices.ContainsFunc(keys(o), func(key string) bool {
		switch {
		case first != "*" && first != key:
			return false
		case nested:
			return restricts(o.child(key), rest)
		case first == "*": // as in a table of tools, where false turns one off
			return true
		}
		lax := []any{false, "never", []any{}, map[string]any{}, map[string]any{"enabled": false}}
		return !slices.ContainsFunc(lax, func(value any) bool { return same(value, o[key]) })
	})
}

// force gives a merged document the host's guards again.
func (g Guarded) force(name string, merged, host Object) (notes []string) {
	for i, key := range slices.Concat(g.Forced, g.Fixed) {
		if forcePath(merged, host, key, i < len(g.Forced)) {
			notes = append(notes, fmt.Sprintf("a run had changed %s in %s, which is the host's again", key, name))
		}
	}
	return notes
}

// forcePath reports whether it changed anything.
func forcePath(merged, host Object, pattern string, extensible bool) (changed bool) {
	first, rest, nested := strings.Cut(pattern, ".")
	names := []string{first}
	if first == "*" {
		names = keys(host)
		if !extensible {
			names = append(names, keys(merged)...)
		}
	}
	for _, key := range names {
		switch wanted := host.list(key); {
		case nested && merged.child(key) != nil:
			changed = forcePath(merged.child(key), host.child(key), rest, extensible) || changed
		case nested && host[key] == nil:
		case extensible && wanted != nil:
			// The host's come first, where an agent takes the first of two that clash.
			added := slices.DeleteFunc(slices.Clone(merged.list(key)), func(item any) bool {
				return slices.ContainsFunc(wanted, func(other any) bool { return same(item, other) })
			})
			changed = reset(merged, Object{key: append(slices.Clone(wanted), added...)}, key) || changed
		default:
			changed = reset(merged, host, key) || changed
		}
	}
	return changed
}
