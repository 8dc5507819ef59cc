package seed

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// keyWords end the name of a setting, a flag or a variable that holds a key.
var keyWords = []string{"key", "token", "secret", "password", "bearer"}

// keyInText matches the password of a URL, a well-known kind of key, and a long literal after such a name.
var keyInText = lazily(`://[^/\s:@]*:[^/\s@${]+@|\b(sk-|gh[pousr]_|github_pat_|glpat-|xox[bp]-|AIza)[\w-]{16}|` +
	`(?i:` + strings.Join(keyWords, "|") + `)[=: ]+["']?[[:alnum:]][\w+-]{15}`)

// holdsKey reports whether a command or a rule seems to have a key written out in it.
func holdsKey(text string) bool {
	lower := strings.ToLower(text)
	mentions := func(word string) bool { return strings.Contains(lower, word) }
	// Most texts need no pattern, and a start is spared compiling it.
	return (slices.ContainsFunc(keyWords, mentions) ||
		slices.ContainsFunc([]string{"://", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat", "xox", "aiza"},
			mentions)) && keyInText().MatchString(text)
}

func namesKey(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(keyWords, func(word string) bool { return strings.HasSuffix(name, word) })
}

// dropKeys deletes each literal text whose name says that it is a key, and returns the names.
func dropKeys(o Object, prefix string) (dropped []string) {
	for _, name := range keys(o) {
		dropped = append(dropped, dropKeys(o.child(name), prefix+name+".")...)
		for _, item := range o.list(name) {
			dropped = append(dropped, dropKeys(asObject(item), prefix+name+".")...)
		}
		// Of the names that end in key, most are a keyboard's, or a variable's.
		lower := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
		isKey := namesKey(lower) && (!strings.HasSuffix(lower, "key") || strings.HasSuffix(lower, "apikey"))
		if text := o.text(name); isKey && text != "" && !isReference(text) {
			delete(o, name)
			dropped = append(dropped, prefix+name)
		}
	}
	return dropped
}

// reference matches the ways in which agents name a variable.
var reference = lazily(`\$\{(\w+)(?::-[^}]*)?\}|\$([A-Za-z_]\w*)|\{env:(\w+)\}`)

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
