package bytejson

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

type embedded struct{ Promoted string }

type label string

// everywhere has a string in each place that JSON can have one.
type everywhere struct {
	embedded
	Named   label
	List    []string
	Array   [1]string
	Map     map[string]*embedded
	Any     any
	Bytes   []byte
	private string
}

func filled(s string) everywhere {
	return everywhere{
		embedded: embedded{s}, Named: label(s), List: []string{"", s}, Array: [1]string{s},
		Map: map[string]*embedded{s: {s}}, Any: []any{s}, Bytes: []byte(s),
	}
}

func TestAnyBytesSurvive(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"a", "\xe9", "\xff", "\x80", "\xc3", "é", "\ufffd", "\U00010080", "\xed\xb2\x80",
		`\`, `"`, `udce9`, `ufffd`, "\x00",
	})
	rapid.Check(t, func(t *rapid.T) {
		s := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		in := filled(s)
		data, err := Marshal(in)
		if err != nil || !json.Valid(data) || !utf8.Valid(data) {
			t.Fatalf("wrote %q, %v", data, err)
		}
		var out everywhere
		if err := Unmarshal(data, &out); err != nil || !reflect.DeepEqual(out, filled(s)) {
			t.Fatalf("read %#v, %v from %s", out, err, data)
		}
		if !reflect.DeepEqual(in, filled(s)) {
			t.Fatalf("the input became %#v", in)
		}
		if plain, _ := json.Marshal(in); utf8.ValidString(s) && string(plain) != string(data) {
			t.Fatalf("text is written as %s, and by encoding/json as %s", data, plain)
		}
	})
}

func TestFormat(t *testing.T) {
	var b strings.Builder
	if err := Encode(&b, []string{"caf\xe9 <"}, " "); err != nil || b.String() != "[\n \"caf\\udce9 <\"\n]\n" {
		t.Errorf("wrote %q, %v", b.String(), err)
	}
	for text, want := range map[string]string{
		`"\uDCE9"`: "\xe9", "\"\xe9\"": "\xe9", `"\\udce9"`: `\udce9`, `"\ud800\udc80"`: "\U00010080",
		`"\ud55c"`: "한", `"\ufffd"`: "\ufffd",
	} {
		if got, err := Decode[string](json.NewDecoder(strings.NewReader(text))); got != want || err != nil {
			t.Errorf("%q reads as %q, %v", text, got, err)
		}
	}
	for _, text := range []string{`"\ud800"`, `"\udc00"`, `"\udd00"`, `"\udce"`, "\xe9"} {
		if got, err := Decode[string](json.NewDecoder(strings.NewReader(text))); err == nil {
			t.Errorf("%q reads as %q", text, got)
		}
	}
}

func TestAltered(t *testing.T) {
	v := everywhere{List: []string{"é", "\xe9"}, private: "\xff"}
	if got := Altered(&v); !slices.Equal(got, []string{"\xe9"}) {
		t.Errorf("got %q", got)
	}
}
