package keyscan

import (
	"slices"
	"strings"
	"unicode"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

// keyWords end the name of a setting, a flag or a variable that holds a key.
var keyWords = []string{"key", "token", "secret", "password", "bearer"}

// keyInText matches the ways in which a key is written out in a command.
var keyInText = lazyregexp.New(strings.Join([]string{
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

// InCommand reports whether a command or a rule seems to have a key written out in it.
func InCommand(text string) bool {
	lower := strings.ToLower(text)
	return slices.ContainsFunc(keyMarks, func(mark string) bool { return strings.Contains(lower, mark) }) &&
		keyInText().MatchString(text)
}

// HasRandomWord reports whether a text has a long run of letters and digits, as a key of no known kind has.
// One after @ is a revision.
func HasRandomWord(text string) bool {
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
	pathOfURL = lazyregexp.New(`https?://[^\s"'/]+(/[^\s"']*)`)
	uuid      = lazyregexp.New(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
)

// InURL reports whether a text has a URL that seems to be its own key, as that of a webhook is.
func InURL(text string) bool {
	return strings.Contains(text, "://") &&
		slices.ContainsFunc(pathOfURL().FindAllStringSubmatch(text, -1), func(match []string) bool {
			return HasRandomWord(match[1]) || slices.ContainsFunc(strings.Split(match[1], "/"), isShortKey) ||
				strings.Count(match[1], "-") >= 4 && uuid().MatchString(match[1])
		})
}

// isShortKey reports whether a segment of a path has both cases and several digits, as no name of its length has.
func isShortKey(segment string) bool {
	const shortest, fewestDigits = 16, 3
	digits := len(strings.FieldsFunc(segment, unicode.IsLetter))
	return len(segment) >= shortest && password().MatchString(segment) && digits >= fewestDigits &&
		segment != strings.ToLower(segment) && segment != strings.ToUpper(segment)
}

// IsKeyName reports whether a setting, a flag or a variable has the name of a key.
func IsKeyName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc(keyWords, func(word string) bool { return strings.HasSuffix(name, word) })
}
