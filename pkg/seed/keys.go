package seed

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

func lazily(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

// keyWords end the name of a setting, a flag or a variable that holds a key.
var keyWords = []string{"key", "token", "secret", "password", "bearer"}

// keyInText matches the ways in which a key is written out in a command.
var keyInText = lazily(strings.Join([]string{
	// the password of a URL
	`://[^/\s:@]*:[^/\s@${]+@`,
	// a well-known kind
	`\b(sk-|gh[pousr]_|github_pat_|glpat-|xox[bp]-|AIza)[\w-]{16}`,
	// a long literal after such a name
	`(?i:` + strings.Join(keyWords, "|") + `)[=: ]+["']?[[:alnum:]][\w+-]{15}`,
	// any that is assigned to one
	`(?i:passw(or)?d|_pwd|secret|token|api[_-]?key)(=|["']\s*:\s*)["']?[[:alnum:]][^\s"']{3}`,
	// a header, and the logins of curl, mysql and sshpass
	`(?i:authorization):\s*\w+ [[:alnum:]]\S{7}`,
	`\bcurl\b.*\s(-\w*u|--user)[ =]*["']?[\w$][^\s:"']*:[^\s"'$*]`,
	`\b(mysql|mariadb)\w*\b.*\s-p["']?[^\s"'$:*]|\bsshpass -p *["']?[^\s"'$]`,
}, "|"))

// keyMarks are in every text that keyInText matches. Most have none, and a start is spared compiling it.
var keyMarks = append([]string{
	"@", "sk-", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat", "xox", "aiza", "pass", "_pwd", "authorization",
	"curl", "mysql", "mariadb",
}, keyWords...)

// holdsKey reports whether a command or a rule seems to have a key written out in it.
func holdsKey(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(keyMarks, func(mark string) bool { return strings.Contains(lower, mark) }) &&
		keyInText().MatchString(text)
}

// hasRandomWord reports whether a text has a long run of letters and digits, as a key of no known kind has.
// One after @ is a revision.
func hasRandomWord(text string) bool {
	const shortest = 24
	isOther := func(r rune) bool { return r != '@' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(text, isOther) {
		word, _, _ = strings.Cut(word, "@")
		isMixed := strings.ContainsFunc(word, unicode.IsDigit) && strings.ContainsFunc(word, unicode.IsLetter)
		if len(word) >= shortest && isMixed {
			return true
		}
	}
	return false
}

var (
	pathOfURL = lazily(`https?://[^\s"'/]+(/[^\s"']*)`)
	uuid      = lazily(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
)

// hasKeyInURL reports whether a text has a URL that seems to be its own key, as that of a webhook is.
func hasKeyInURL(text string) bool {
	return strings.Contains(text, "://") &&
		slices.ContainsFunc(pathOfURL().FindAllStringSubmatch(text, -1), func(match []string) bool {
			return hasRandomWord(match[1]) || strings.Count(match[1], "-") >= 4 && uuid().MatchString(match[1])
		})
}

// isKeyFile reports whether a file's name says that it holds keys.
func isKeyFile(name string) bool {
	isSample := slices.Contains([]string{".example", ".sample", ".template"}, path.Ext(name))
	return !isSample && (strings.HasPrefix(name, ".env.") || path.Ext(name) == ".env") ||
		slices.Contains([]string{".envrc", ".netrc", ".npmrc", ".pypirc"}, name)
}

func namesKey(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(keyWords, func(word string) bool { return strings.HasSuffix(name, word) })
}

// dropKeys deletes each literal text that is a key by its name, its place or its look, and returns the names.
func dropKeys(o Object, prefix string) (dropped []string) {
	for _, name := range keys(o) {
		if name == "env_http_headers" { // Codex's, which names variables
			continue
		}
		dropped = append(dropped, dropKeys(o.child(name), prefix+name+".")...)
		for _, item := range o.list(name) {
			dropped = append(dropped, dropKeys(asObject(item), prefix+name+".")...)
		}
		// Of the names that end in key, most are a keyboard's, or a variable's.
		lower := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name))
		isKey := namesKey(lower) && (!strings.HasSuffix(lower, "key") || strings.HasSuffix(lower, "apikey"))
		isHeader := strings.HasSuffix(strings.ToLower(prefix), "headers.") &&
			!slices.Contains(plainHeaders, strings.ToLower(name))
		text := o.text(name)
		// A hook's command has been checked, and must not go in silence.
		isKey = isKey || isHeader || name != "command" && (holdsKey(text) || hasKeyInURL(text))
		if isKey && text != "" && !isReference(text) {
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
