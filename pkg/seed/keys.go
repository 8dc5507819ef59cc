package seed

import (
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// isKeyFile reports whether a file's name says that it holds keys.
func isKeyFile(name string) bool {
	isSample := slices.Contains([]string{".example", ".sample", ".template"}, path.Ext(name))
	return !isSample && (strings.HasPrefix(name, ".env.") || path.Ext(name) == ".env") ||
		slices.Contains([]string{".envrc", ".git-credentials", ".netrc", ".npmrc", ".pypirc"}, name)
}

// dropKeys deletes each literal text that is a key by its name, its place or its look, and returns the names.
func dropKeys(o Object, prefix string) (dropped []string) {
	for _, name := range keys(o) {
		if name == "env_http_headers" { // Codex's, which names variables
			continue
		}
		for _, table := range tablesIn(o[name]) {
			dropped = append(dropped, dropKeys(table, prefix+name+".")...)
		}
		// Of the names that end in key, most are a keyboard's, or a variable's.
		lower := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
		isKey := keyscan.IsKeyName(lower) && (!strings.HasSuffix(lower, "key") || strings.HasSuffix(lower, "apikey"))
		isHeader := strings.HasSuffix(strings.ToLower(prefix), "headers.") &&
			!slices.Contains(plainHeaders, strings.ToLower(name))
		text := o.text(name)
		// A hook's command has been checked, and must not go in silence.
		isKey = isKey || isHeader || name != "command" && (keyscan.InCommand(text) || keyscan.InURL(text))
		isKeyInList := strings.HasSuffix(lower, "headers") && slices.ContainsFunc(o.list(name), func(item any) bool {
			line, _ := item.(string)
			return keyscan.InCommand(line)
		})
		if isKey && text != "" && !isReference(text) || isKeyInList {
			delete(o, name)
			dropped = append(dropped, prefix+name)
		}
	}
	return dropped
}

// tablesIn returns a value if it is a table, or else the tables in it, however deep in lists.
func tablesIn(value any) (tables []Object) {
	if table := asObject(value); table != nil {
		return []Object{table}
	}
	items, _ := value.([]any)
	for _, item := range items {
		tables = append(tables, tablesIn(item)...)
	}
	return tables
}

// reference matches the ways in which agents name a variable.
var reference = lazyregexp.New(`\$\{(\w+)(?::-[^}]*)?\}|\$([A-Za-z_]\w*)|\{env:(\w+)\}`)

// referencesIn returns the variables that a text names.
func referencesIn(text string) (names []string) {
	if !strings.ContainsAny(text, "${") {
		return nil
	}
	for _, match := range reference().FindAllStringSubmatch(text, -1) {
		names = append(names, match[1]+match[2]+match[3])
	}
	return names
}

// isReference reports whether a text has nothing in it but variables, and perhaps a scheme.
func isReference(text string) bool {
	return len(referencesIn(text)) > 0 && !strings.Contains(text, ":-") &&
		slices.Contains([]string{"", "Bearer ", "Basic ", "Token "}, reference().ReplaceAllString(text, ""))
}

// variableFor makes up a variable's name.
func variableFor(purpose string) string {
	return strings.Join(strings.FieldsFunc(strings.ToUpper(purpose), func(r rune) bool { return !inName(r) }), "_")
}
