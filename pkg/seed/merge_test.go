package seed

import (
	"encoding/json"
	"flag"
	"reflect"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func object(t testing.TB, text string) Object {
	t.Helper()
	o, err := parse([]byte(text), true)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

var (
	// Branches and leaves have names of their own, so that every leaf can be
	// judged alone.
	leafPaths = [][]string{{"a"}, {"b"}, {"x", "a"}, {"x", "b"}, {"x", "y", "a"}}
	values    = rapid.SampledFrom([]any{
		nil, true, "s", json.Number("1"), json.Number("12345678901234567890"), []any{}, []any{"s", "t"},
	})
	documents = rapid.Custom(func(t *rapid.T) Object {
		o := Object{}
		for _, path := range leafPaths {
			if rapid.Bool().Draw(t, "has") {
				value := values.Draw(t, "value")
				for i := len(path) - 1; i > 0; i-- {
					value = map[string]any{path[i]: value}
				}
				overlay(o, Object{path[0]: value})
			}
		}
		return o
	})
)

type leaf struct {
	value any
	has   bool
}

func leafAt(o Object, path []string) (l leaf) {
	for _, key := range path[:len(path)-1] {
		o = o.child(key)
	}
	l.value, l.has = o[path[len(path)-1]]
	return l
}

func TestEveryLeafFollowsTheTable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		base, host, sandbox := documents.Draw(t, "base"), documents.Draw(t, "host"), documents.Draw(t, "sandbox")
		if rapid.Bool().Draw(t, "no base") {
			base = nil
		}
		merged := Merge(base, host, sandbox)
		for _, path := range leafPaths {
			b, h, s := leafAt(base, path), leafAt(host, path), leafAt(sandbox, path)
			want := s // changed or invented
			if !s.has || base == nil && h.has || base != nil && reflect.DeepEqual(s, b) {
				want = h
			}
			if got := leafAt(merged, path); !reflect.DeepEqual(got, want) {
				t.Fatalf("%v is %v, want %v", path, got, want)
			}
		}
	})
}

func anyValue(depth int) *rapid.Generator[any] {
	if depth == 0 {
		return values
	}
	return rapid.OneOf(values, rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), anyValue(depth-1)).AsAny())
}

func TestMergeSettlesWhateverTheShapes(t *testing.T) {
	shapes := rapid.MapOf(rapid.SampledFrom([]string{"a", "b"}), anyValue(2))
	rapid.Check(t, func(t *rapid.T) {
		base, host, sandbox := shapes.Draw(t, "base"), shapes.Draw(t, "host"), shapes.Draw(t, "sandbox")
		once := Merge(base, host, sandbox)
		if twice := Merge(host, host, once); !reflect.DeepEqual(once, twice) {
			t.Fatalf("a second seeding turns %v into %v", once, twice)
		}
		if got := Merge(base, host, base); !reflect.DeepEqual(got, Object(host)) {
			t.Fatalf("an untouched document is %v, not the host's", got)
		}
	})
}

func TestRespeltNumbersPinNothing(t *testing.T) {
	got := Merge(object(t, `{"n": 1.0, "m": 1}`), object(t, `{"n": 2.50, "m": 3}`), object(t, `{"n": 1, "m": 2}`))
	if want := object(t, `{"n": 2.50, "m": 2}`); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestTextSurvivesARelaxedParse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune(`/,}]{"\ é<`+"\n"))).Draw(t, "text")
		quoted, _ := json.Marshal(text)
		o, err := parse([]byte("\ufeff// \"{\r\n{\"k\": ["+string(quoted)+", // x\r\n],\r\n}"), true)
		if err != nil || !reflect.DeepEqual(o, Object{"k": []any{text}}) {
			t.Fatalf("got %v, %v", o, err)
		}
	})
}
