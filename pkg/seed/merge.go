package seed

import (
	"encoding/json"
	"maps"
	"slices"
)

// Merge returns what a home's document becomes. base is what the host had at the
// last seeding, or nil if that is not known. The result shares no memory with
// the arguments.
//
//	changed in the sandbox   stays so, until it is removed or the host agrees
//	untouched                follows the host, also when the host drops it
//	invented in the sandbox  survives
//	missing in the sandbox   takes the host's value
//	with no base             the host's value wins; what the host lacks survives
//
// Objects merge leaf by leaf, and an array is one value.
func Merge(base, host, sandbox Object) Object {
	if base == nil {
		return overlay(overlay(Object{}, sandbox), host)
	}
	return overlay(overlay(Object{}, host), changes(base, sandbox))
}

// changes returns the part of sandbox that a run wrote.
func changes(base, sandbox Object) Object {
	changed := Object{}
	for key, value := range sandbox {
		if inner, old := asObject(value), base.child(key); inner != nil && old != nil {
			if below := changes(old, inner); len(below) > 0 {
				changed[key] = map[string]any(below)
			}
		} else if old, had := base[key]; !had || !same(old, value) {
			changed[key] = value
		}
	}
	return changed
}

// overlay copies each leaf of over into o, and returns o.
func overlay(o, over Object) Object {
	for key, value := range over {
		if inner, under := asObject(value), o.child(key); inner != nil && under != nil {
			overlay(under, inner)
		} else {
			o[key] = clone(value)
		}
	}
	return o
}

func clone(v any) any {
	switch v := v.(type) {
	case map[string]any:
		return map[string]any(overlay(Object{}, v))
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = clone(item)
		}
		return items
	}
	return v
}

// same compares values as JavaScript would. When pi saves one setting it
// respells every number, 1.0 as 1, and that must pin none of them.
func same(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, same)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, same)
	case json.Number:
		b, ok := b.(json.Number)
		x, _ := a.Float64() // out of range is infinite, as it is for pi
		y, _ := b.Float64()
		return ok && x == y
	}
	return a == b
}

// leaves appends the dotted paths of o's leaves, sorted, until there are too
// many to show.
func leaves(paths []string, prefix string, o Object) []string {
	for _, key := range keys(o) {
		switch below := o.child(key); {
		case len(paths) > maxLines:
			return paths
		case len(below) > 0:
			paths = leaves(paths, prefix+quoteUntrusted(key)+".", below)
		default:
			paths = append(paths, prefix+quoteUntrusted(key))
		}
	}
	return paths
}

func keys[V any](o map[string]V) []string { return slices.Sorted(maps.Keys(o)) }
