// Package tomledit changes a TOML file that a person wrote, and keeps its comments and layout.
package tomledit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// A Key is the whole path of a TOML table or value.
type Key []string

// And returns the key of something under k.
func (k Key) And(parts ...string) Key { return slices.Concat(k, parts) }

func (k Key) within(table Key) bool {
	return len(k) >= len(table) && slices.Equal(k[:len(table)], table)
}

var bareKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w-]+$`) })

func (k Key) String() string {
	parts := slices.Clone(k)
	for i, part := range parts {
		if !bareKey().MatchString(part) {
			parts[i] = strconv.Quote(part)
		}
	}
	return strings.Join(parts, ".")
}

// A span is a range of bytes in a document.
type span struct{ start, end int }

func spanOf(n *unstable.Node) span {
	return span{int(n.Raw.Offset), int(n.Raw.Offset + n.Raw.Length)}
}

// A statement is a table's header, or a key with its value.
type statement struct {
	key   Key
	table Key             // the header that it stands under; a header's own key
	lines span            // with indentation, comment and line ending
	value span            // of a key
	items map[string]span // the strings in the value, if it is an array
	last  span            // the last of those
}

func (s statement) isHeader() bool { return len(s.key) == len(s.table) }

// A Document is TOML that is edited as text, since no encoder keeps comments.
// It is parsed again after each edit, and the first failure stays in err.
type Document struct {
	text       string
	tree       map[string]any
	statements []statement
	err        error
}

// Parse reads a document.
func Parse(text string) (*Document, error) {
	d := &Document{text: text}
	if err := toml.Unmarshal([]byte(text), &d.tree); err != nil {
		if decode, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := decode.Position()
			return nil, fmt.Errorf("line %d is not valid TOML: %w\n"+
				"hint: repair the file, then run this again", line, err)
		}
		return nil, err
	}
	var parser unstable.Parser
	var table Key
	for parser.Reset([]byte(text)); parser.NextExpression(); {
		s := d.statement(parser.Expression(), table)
		d.statements, table = append(d.statements, s), s.table
	}
	return d, parser.Error()
}

func (d *Document) statement(n *unstable.Node, table Key) statement {
	var own Key
	var last span
	for parts := n.Key(); parts.Next(); {
		own, last = append(own, string(parts.Node().Data)), spanOf(parts.Node())
	}
	s, end := statement{key: own, table: own}, last.end
	if n.Kind == unstable.KeyValue {
		end = spanOf(n).end
		value := strings.TrimLeft(d.text[last.end:end], " \t=")
		s = statement{
			key: table.And(own...), table: table, value: span{end - len(value), end}, items: map[string]span{},
		}
		for items := n.Value().Children(); items.Next(); {
			if item := items.Node(); item.Kind == unstable.String {
				s.items[string(item.Data)], s.last = spanOf(item), spanOf(item)
			}
		}
	}
	rest, _, _ := strings.Cut(d.text[end:], "\n")
	s.lines = span{strings.LastIndexByte(d.text[:last.start], '\n') + 1, min(end+len(rest)+1, len(d.text))}
	return s
}

// Text returns the document as it has been edited, and the first failure of an edit.
func (d *Document) Text() (string, error) { return d.text, d.err }

// Get returns the value at k, if there is one of type T.
func Get[T any](d *Document, k Key) (T, bool) {
	var v any = d.tree
	for _, part := range k {
		table, _ := v.(map[string]any)
		v = table[part]
	}
	typed, ok := v.(T)
	return typed, ok
}

// List returns the strings of the array at k.
func (d *Document) List(k Key) (items []string, ok bool) {
	array, ok := Get[[]any](d, k)
	for _, item := range array {
		if s, ok := item.(string); ok {
			items = append(items, s)
		}
	}
	return items, ok
}

func (d *Document) find(k Key) (statement, bool) {
	return d.last(func(s statement) bool { return !s.isHeader() && slices.Equal(s.key, k) })
}

func (d *Document) last(match func(statement) bool) (statement, bool) {
	for _, s := range slices.Backward(d.statements) {
		if match(s) {
			return s, true
		}
	}
	return statement{}, false
}
