package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Object is a JSON object whose keys are someone else's to define. Its numbers
// are json.Number, so that they keep their digits.
type Object map[string]any

// maxDepth bounds nesting, since indenting a document takes depth times its size.
const maxDepth = 32

// UnmarshalJSON implements json.Unmarshaler.
func (o *Object) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(o))
}

// child returns the object at key, or nil if something else is there.
func (o Object) child(key string) Object { return asObject(o[key]) }

func (o Object) text(key string) string {
	s, _ := o[key].(string)
	return s
}

func (o Object) list(key string) []any {
	items, _ := o[key].([]any)
	return items
}

func asObject(v any) Object {
	o, _ := v.(map[string]any)
	return o
}

func (o Object) encode() []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(o) // it holds only what was decoded, and strings
	return b.Bytes()
}

// syntaxError has the line, but never the text there, which may be a key.
type syntaxError struct {
	line   int
	reason string
}

func (e *syntaxError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.reason) }

func errorAt(data []byte, offset int, reason string) error {
	return &syntaxError{1 + bytes.Count(data[:min(max(offset, 0), len(data))], []byte("\n")), reason}
}

// parse reads a document as pi does. A relaxed one may have comments and
// trailing commas.
func parse(data []byte, relaxed bool) (Object, error) {
	data = bytes.Clone(bytes.TrimPrefix(data, []byte("\ufeff")))
	if err := scan(data, relaxed); err != nil {
		return nil, err
	}
	o, start := Object{}, len(data)-len(bytes.TrimLeft(data, " \t\r\n"))
	if start == len(data) {
		return o, nil
	}
	err := json.Unmarshal(data, &o)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, errorAt(data, int(syntax.Offset)-1, "not valid JSON")
	}
	if err != nil || data[start] != '{' {
		return nil, errorAt(data, start, "not a JSON object")
	}
	return o, nil
}

// scan checks the encoding and the depth before a recursive parser meets them,
// and blanks out what only a relaxed document may have.
func scan(data []byte, relaxed bool) error {
	var quoted, escaped bool
	depth, comma := 0, -1
	for i := 0; i < len(data); {
		c, size := utf8.DecodeRune(data[i:])
		switch {
		case c == utf8.RuneError && size == 1:
			return errorAt(data, i, "not UTF-8 text")
		case quoted:
			quoted, escaped = escaped || c != '"', !escaped && c == '\\'
		case relaxed && bytes.HasPrefix(data[i:], []byte("//")):
			comment, _, _ := bytes.Cut(data[i:], []byte("\n"))
			size = copy(comment, bytes.Repeat([]byte(" "), len(comment)))
		case relaxed && bytes.HasPrefix(data[i:], []byte("/*")):
			end := bytes.Index(data[i+2:], []byte("*/"))
			if end < 0 {
				return errorAt(data, i, "a comment does not end")
			}
			size = end + len("/**/")
			for j, b := range data[i : i+size] {
				if b != '\n' {
					data[i+j] = ' '
				}
			}
		case c == ',':
			comma = i
		case c == '{' || c == '[':
			depth, comma = depth+1, -1
			if depth > maxDepth {
				return errorAt(data, i, fmt.Sprintf("nested too deeply: the limit is %d levels", maxDepth))
			}
		case c == '}' || c == ']':
			if relaxed && comma >= 0 {
				data[comma] = ' '
			}
			depth, comma = depth-1, -1
		case c > ' ':
			quoted, comma = c == '"', -1
		}
		i += size
	}
	return nil
}

// drop deletes keys, and returns those that were there.
func drop(o Object, keys ...string) (dropped []string) {
	for _, key := range keys {
		if _, ok := o[key]; ok {
			delete(o, key)
			dropped = append(dropped, key)
		}
	}
	return dropped
}

// dropPath deletes what a dotted pattern matches, and returns the keys.
func dropPath(o Object, prefix, pattern string) (dropped []string) {
	first, rest, nested := strings.Cut(pattern, ".")
	for _, key := range keys(o) {
		switch {
		case first != "*" && first != key:
		case nested:
			dropped = append(dropped, dropPath(o.child(key), prefix+key+".", rest)...)
		default:
			delete(o, key)
			dropped = append(dropped, prefix+key)
		}
	}
	return dropped
}
