package install

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// splice replaces a span in the course of changing k.
func (d *document) splice(k key, at span, text string) {
	edited, err := parseTOML(d.text[:at.start] + strings.ReplaceAll(text, "\n", newline(d.text)) + d.text[at.end:])
	if err != nil {
		d.fail(k)
		return
	}
	edited.err = d.err
	*d = *edited
}

func (d *document) fail(k key) {
	if d.err == nil {
		d.err = fmt.Errorf("cannot change %s\n"+
			"hint: write the tables that hold it with [headers], not with { } or as other values", k)
	}
}

// set gives k a value, which is written in TOML.
func (d *document) set(k key, value string) {
	if s, ok := d.find(k); ok {
		d.splice(k, s.value, value)
		return
	}
	// The key goes after its last sibling, which may be dotted, or else after its header.
	table := k[:len(k)-1]
	s, ok := d.last(func(s statement) bool { return s.key.within(table) && table.within(s.table) })
	at, text := len(d.text), fmt.Sprintf("\n[%s]\n%s = %s\n", table, k[len(table):], value)
	switch {
	case ok:
		line := d.text[s.lines.start:]
		indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		at, text = s.lines.end, fmt.Sprintf("%s%s = %s\n", indent, k[len(s.table):], value)
	case len(table) == 0:
		at, text = 0, fmt.Sprintf("%s = %s\n", k, value)
	case d.text == "":
		text = text[1:]
	}
	if at > 0 && d.text[at-1] != '\n' {
		text = "\n" + text
	}
	d.splice(k, span{at, at}, text)
}

// remove deletes k, all that is under it, and its table's header if that is then bare.
func (d *document) remove(k key) {
	for {
		s, ok := d.last(func(s statement) bool { return s.key.within(k) })
		if !ok || d.err != nil {
			break
		}
		d.removeLines(s)
		header, ok := d.last(func(h statement) bool { return slices.Equal(h.table, s.table) })
		if ok &&
			d.isBare(header) {
			d.removeLines(header)
		}
	}
	if _, ok := get[any](d, k); ok {
		d.fail(k)
	}
}

// isBare reports whether s is a header with no comment on or below it.
func (d *document) isBare(s statement) bool {
	below, _, _ := strings.Cut(strings.TrimSpace(d.text[s.lines.end:]), "\n")
	return s.isHeader() && !strings.Contains(d.text[s.lines.start:s.lines.end]+below, "#")
}

func (d *document) removeLines(s statement) {
	if nl := newline(d.text); s.isHeader() && strings.HasSuffix(d.text[:s.lines.start], nl+nl) {
		s.lines.start -= len(nl)
	}
	d.splice(s.key, s.lines, "")
}

// addItem makes sure that the array at k has item. A new array has others too.
func (d *document) addItem(k key, item string, others []string) {
	items, isArray := d.list(k)
	s, written := d.find(k)
	switch {
	case slices.Contains(items, item):
	case !isArray || !written:
		d.set(k, array(append([]string{item}, others...)...))
	case strings.Trim(d.text[s.value.start:s.value.end], "[] \t") == "":
		d.splice(k, s.value, array(item))
	default:
		d.splice(k, span{s.value.start + 1, s.value.start + 1}, strconv.Quote(item)+", ")
	}
}

var comma = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\s|#.*\n)*, ?`) })

func (d *document) removeItem(k key, item string) {
	s, _ := d.find(k)
	if at, ok := s.items[item]; ok {
		at.end += len(comma().FindString(d.text[at.end:]))
		d.splice(k, at, "")
	}
}

func array(items ...string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
