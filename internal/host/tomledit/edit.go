package tomledit

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// splice replaces a span in the course of changing k.
func (d *Document) splice(k Key, at span, text string) {
	edited, err := Parse(d.text[:at.start] + strings.ReplaceAll(text, "\n", Newline(d.text)) + d.text[at.end:])
	if err != nil {
		d.fail(k)
		return
	}
	edited.err = d.err
	*d = *edited
}

func (d *Document) fail(k Key) {
	if d.err == nil {
		d.err = fmt.Errorf("cannot change %s\n"+
			"hint: write the tables that hold it with [headers], not with { } or as other values", k)
	}
}

// Set gives k a value, which is written in TOML.
func (d *Document) Set(k Key, value string) {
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

// Remove deletes k, all that is under it, and its table's header if that is then bare.
func (d *Document) Remove(k Key) {
	for {
		s, ok := d.last(func(s statement) bool { return s.key.within(k) })
		if !ok || d.err != nil {
			break
		}
		d.removeLines(s)
		header, ok := d.last(func(h statement) bool { return slices.Equal(h.table, s.table) })
		if ok && d.isBare(header) {
			d.removeLines(header)
		}
	}
	if _, ok := Get[any](d, k); ok {
		d.fail(k)
	}
}

// isBare reports whether s is a header with no comment on or below it.
func (d *Document) isBare(s statement) bool {
	below, _, _ := strings.Cut(strings.TrimSpace(d.text[s.lines.end:]), "\n")
	return s.isHeader() && !strings.Contains(d.text[s.lines.start:s.lines.end]+below, "#")
}

func (d *Document) removeLines(s statement) {
	if nl := Newline(d.text); s.isHeader() && strings.HasSuffix(d.text[:s.lines.start], nl+nl) {
		s.lines.start -= len(nl)
	}
	d.splice(s.key, s.lines, "")
}

// AddItem makes sure that the array at k has item. A new array has others too.
func (d *Document) AddItem(k Key, item string, others []string) {
	items, isArray := d.List(k)
	s, written := d.find(k)
	switch {
	case slices.Contains(items, item):
	case !isArray || !written:
		d.Set(k, Array(append([]string{item}, others...)...))
	case strings.Trim(d.text[s.value.start:s.value.end], "[] \t") == "":
		d.splice(k, s.value, Array(item))
	default:
		d.splice(k, span{s.value.start + 1, s.value.start + 1}, strconv.Quote(item)+", ")
	}
}

// Append adds item after the last string of the array at k, on a line of its own if that has one.
// A lone string at k becomes the first of an array.
func (d *Document) Append(k Key, item string) {
	s, written := d.find(k)
	_, isArray := d.List(k)
	quoted := strconv.Quote(item)
	switch {
	case !written:
		d.Set(k, Array(item))
		return
	case !isArray:
		d.splice(k, s.value, "["+strings.ReplaceAll(d.text[s.value.start:s.value.end], "\r\n", "\n")+", "+quoted+"]")
		return
	case len(s.items) == 0:
		d.splice(k, span{s.value.start + 1, s.value.start + 1}, quoted)
		return
	}
	indent := d.text[strings.LastIndexByte(d.text[:s.last.start], '\n')+1 : s.last.start]
	rest, _, hasMoreLines := strings.Cut(d.text[s.last.end:s.value.end], "\n")
	if strings.TrimSpace(indent) != "" || !hasMoreLines {
		d.splice(k, span{s.last.end, s.last.end}, ", "+quoted)
		return
	}
	if !comma().MatchString(d.text[s.last.end:]) {
		d.splice(k, span{s.last.end, s.last.end}, ",")
		rest = "," + rest
	} else if !strings.HasPrefix(strings.TrimSpace(rest), ",") { // it is on a later line
		d.splice(k, span{s.last.end, s.last.end}, ", "+quoted)
		return
	}
	next := s.last.end + len(rest) + 1
	d.splice(k, span{next, next}, indent+quoted+",\n")
}

var comma = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\s|#.*\n)*, ?`) })

// RemoveItem takes item out of the array at k.
func (d *Document) RemoveItem(k Key, item string) {
	s, _ := d.find(k)
	if at, ok := s.items[item]; ok {
		at.end += len(comma().FindString(d.text[at.end:]))
		d.splice(k, at, "")
	}
}

// Array returns an array of strings, written in TOML.
func Array(items ...string) string {
	quoted := make([]string, len(items))
	for i, item := range items {
		quoted[i] = strconv.Quote(item)
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// Newline returns the line ending that text uses.
func Newline(text string) string {
	if strings.Contains(text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
