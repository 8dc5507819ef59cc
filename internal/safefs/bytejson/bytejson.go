// Package bytejson is encoding/json for strings that are bytes, as arguments,
// variables and paths are.
//
// encoding/json turns each byte that is not UTF-8 into U+FFFD. Here the byte 0xNN
// is written as the unpaired surrogate \udcNN, which no text can hold, and is read
// back as it was. Python's os.fsencode undoes the same convention. Valid strings
// are written as ever, so what encoding/json has stored reads unchanged.
package bytejson

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Marshal returns v as one line of JSON, without a line end.
func Marshal[T any](v T) ([]byte, error) {
	data, err := marshal(v)
	if err != nil || !bytes.Contains(data, []byte(`\ufffd`)) && !bytes.Contains(data, []byte("\ufffd")) {
		return data, err
	}
	// encoding/json has no hook for strings, so it is given a copy that has a mark for each stray byte.
	mark := rand.Text()
	data, err = marshal(mapStrings(v, func(s string) string { return markStrays(s, mark) }))
	return bytes.ReplaceAll(data, []byte(mark), []byte(`\udc`)), err
}

func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// Unmarshal decodes data over v. A stray byte may be escaped, or stand as it is.
func Unmarshal[T any](data []byte, v *T) error {
	if utf8.Valid(data) && !bytes.Contains(data, []byte(`\ud`)) && !bytes.Contains(data, []byte(`\uD`)) {
		return json.Unmarshal(data, v)
	}
	// Marks would move the offsets in an error.
	if err := json.Unmarshal(data, new(T)); err != nil {
		return err
	}
	mark := rand.Text()
	marked, err := markEscapes(markStrays(string(data), mark), mark)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(marked), v); err != nil {
		return err
	}
	*v = mapStrings(*v, func(s string) string { return unmark(s, mark) })
	return nil
}

// Encode writes v and a line end. With an indent, it writes several lines.
func Encode[T any](w io.Writer, v T, indent string) error {
	data, err := Marshal(v)
	if err != nil {
		return err
	}
	if indent != "" {
		var b bytes.Buffer
		if err := json.Indent(&b, data, "", indent); err != nil {
			return err
		}
		data = b.Bytes()
	}
	_, err = w.Write(append(data, '\n'))
	return err
}

// Decode reads the next value of a stream.
func Decode[T any](d *json.Decoder) (v T, err error) {
	var data json.RawMessage
	if err := d.Decode(&data); err != nil {
		return v, err
	}
	err = Unmarshal(data, &v)
	return v, err
}

// Altered returns the strings in v that encoding/json would not keep as they are.
func Altered[T any](v T) (altered []string) {
	visit(reflect.ValueOf(&v).Elem(), func(s string) string {
		if !utf8.ValidString(s) {
			altered = append(altered, s)
		}
		return s
	})
	return altered
}

// markStrays replaces each byte that is not UTF-8 with mark and two hex digits.
func markStrays(s, mark string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&b, "%s%02x", mark, s[0])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// markEscapes does the same to each escaped byte in valid JSON.
func markEscapes(text, mark string) (marked string, err error) {
	// An escaped backslash and a pair of surrogates are matched only to be passed over.
	escapes := regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..`)
	marked = escapes.ReplaceAllStringFunc(text, func(escape string) string {
		if len(escape) != len(`\udc80`) {
			return escape
		}
		if lower := strings.ToLower(escape); lower < `\udc80` || lower > `\udcff` {
			err = fmt.Errorf("%s is half of a character", escape)
		}
		return mark + escape[len(`\udc`):]
	})
	return marked, err
}

func unmark(s, mark string) string {
	parts := strings.Split(s, mark)
	for i, part := range parts[1:] {
		stray, _ := strconv.ParseUint(part[:2], 16, 8) // each mark has its digits
		parts[i+1] = string([]byte{byte(stray)}) + part[2:]
	}
	return strings.Join(parts, "")
}
