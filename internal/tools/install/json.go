package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// parseJSON is as strict as dockerd, to which a comment is an error.
func parseJSON(text string) (hujson.Value, error) {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(json.RawMessage))); ok {
		line := 1 + strings.Count(text[:max(syntax.Offset-1, 0)], "\n")
		return hujson.Value{}, fmt.Errorf("line %d is not valid JSON: %w\n"+
			"hint: repair the file, then run this again", line, syntax)
	}
	return hujson.Parse([]byte(text))
}

func isString(v hujson.Value, s string) bool {
	literal, ok := v.Value.(hujson.Literal)
	return ok && literal.Kind() == '"' && literal.String() == s
}

// An object is a JSON object that lays new members out like those it has.
type object struct {
	*hujson.Object
	margin string // a line ending and the indentation of the object's own line
	step   string // what its members add to that
}

func asObject(v *hujson.Value, what, margin, step string) (object, error) {
	if v.Value.Kind() == 'n' {
		v.Value = &hujson.Object{}
	}
	o, ok := v.Value.(*hujson.Object)
	if !ok {
		return object{}, fmt.Errorf("%s is not a JSON object", what)
	}
	if len(o.Members) > 0 {
		if own, ok := strings.CutPrefix(string(o.Members[0].Name.BeforeExtra), margin); ok {
			step = own
		}
	}
	return object{o, margin, step}, nil
}

// index finds the last member of that name, which is the one that dockerd obeys.
func (o object) index(key string) int {
	for i, m := range slices.Backward(o.Members) {
		if isString(m.Name, key) {
			return i
		}
	}
	return -1
}

// member returns the value of key, which is added as null if it is missing.
func (o object) member(key string) *hujson.Value {
	if o.index(key) < 0 {
		if len(o.Members) == 0 {
			o.AfterExtra = hujson.Extra(o.margin)
		}
		o.Members = append(o.Members, hujson.ObjectMember{
			Name:  hujson.Value{BeforeExtra: hujson.Extra(o.margin + o.step), Value: hujson.String(key)},
			Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: hujson.Literal("null")},
		})
	}
	return &o.Members[o.index(key)].Value
}

func (o object) child(key string) (object, error) {
	return asObject(o.member(key), fmt.Sprintf("%q", key), o.margin+o.step, o.step)
}

func (o object) remove(key string) bool {
	if o.index(key) < 0 {
		return false
	}
	o.Members = slices.DeleteFunc(o.Members, func(m hujson.ObjectMember) bool { return isString(m.Name, key) })
	if len(o.Members) == 0 {
		o.AfterExtra = nil
	} else {
		o.Members[len(o.Members)-1].Value.AfterExtra = nil // or hujson writes a comma after it
	}
	return true
}
