package seed

import (
	"bytes"
	"encoding/json"
	"errors"
	"path"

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
	asJSON, err := json.Marshal(table)
	if err != nil {
		return nil, &syntaxError{1, "it has a number that is not finite"}
	}
	return parse(asJSON, false)
}

func (o Object) encodeFor(name string) []byte {
	if !isTOML(name) {
		return o.encode()
	}
	var b bytes.Buffer
	_ = toml.NewEncoder(&b).SetMarshalJSONNumbers(true).Encode(map[string]any(o)) // it was decoded from TOML
	return b.Bytes()
}
