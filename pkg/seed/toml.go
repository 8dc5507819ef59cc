package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func isTOML(name string) bool { return path.Ext(name) == ".toml" }

// parseFile is parse for either format. TOML's values are held as JSON's, so one merge serves both.
func parseFile(name string, data []byte, relaxed bool) (Object, error) {
	if !isTOML(name) {
		return parse(data, relaxed)
	}
	// The parser recurses, and the home's file is the adversary's.
	if bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{"))+bytes.Count(data, []byte(".")) > 100_000 {
		return nil, &syntaxError{1, "too many tables and arrays"}
	}
	table := map[string]any{}
	if err := toml.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &table); err != nil {
		line := 1
		if where, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ = where.Position()
		}
		return nil, &syntaxError{line, "not valid TOML"}
	}
	asJSON, err := json.Marshal(mapLeaves(table, fromTOML))
	if err != nil {
		return nil, err
	}
	return parse(asJSON, false)
}

// tomlMark begins a text that stands for a value which JSON lacks, and is followed by that value in TOML.
const tomlMark = "\x00toml:"

// fromTOML marks dates, times, inf and nan, and keeps 1.0 from becoming an integer.
func fromTOML(value any) any {
	switch value.(type) {
	case string, bool, int64:
		return value
	}
	line, _ := toml.Marshal(map[string]any{"v": value}) // it was decoded from TOML
	text := strings.TrimSpace(strings.TrimPrefix(string(line), "v ="))
	if json.Valid([]byte(text)) {
		return json.Number(text)
	}
	return tomlMark + text
}

func toTOML(value any) any {
	const longest = 64 // a run can forge the mark, and the parser recurses
	text, _ := value.(string)
	literal, isMarked := strings.CutPrefix(text, tomlMark)
	var table map[string]any
	if !isMarked || len(literal) > longest || toml.Unmarshal([]byte("v = "+literal), &table) != nil {
		return value
	}
	return table["v"]
}

// mapLeaves converts, in place, all that is no table or array.
func mapLeaves(v any, convert func(any) any) any {
	switch v := v.(type) {
	case map[string]any:
		for key, item := range v {
			v[key] = mapLeaves(item, convert)
		}
	case []any:
		for i, item := range v {
			v[i] = mapLeaves(item, convert)
		}
	default:
		return convert(v)
	}
	return v
}

func (o Object) encodeFor(name string) []byte {
	if !isTOML(name) {
		return o.encode()
	}
	var b bytes.Buffer
	table := mapLeaves(clone(map[string]any(o)), toTOML)
	_ = toml.NewEncoder(&b).SetMarshalJSONNumbers(true).Encode(table) // it was decoded from TOML
	return b.Bytes()
}
