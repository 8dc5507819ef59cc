package keyscan

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

const (
	// plainNames end the name of a flag or a variable whose value is no key, and loginNames that of one whose value is.
	plainNames = "agent app branch browser caps channel color config context device dir directory encoding env event " +
		"features file folder format host lang language level locale mode model name output path port profile " +
		"project python ref region repo repository root size source target theme time timeout timezone " +
		"tools toolsets transport type version workspace"
	loginNames = "auth authorization cookie login otp pass passphrase passwd pin pw pwd"
	// plainValues are no key after any flag.
	plainValues = "GET POST PUT false http mcp none oauth sse stdio true"
)

var (
	plainText = lazyregexp.New(`^[\w\x00][\w\x00 .,/+-]*(:\d+)?$`)
	// plainAnywhere matches the forms that no flag makes a key.
	plainAnywhere = lazyregexp.New(`^(` + strings.Join([]string{
		// variables, also in a header or a login
		`([\w-]+: ?)?((Bearer|Basic|[Tt]oken) )?[\x00:]*`,
		// a path, or the name of a file of a usual kind
		`(~|\.\.?|\x00)(/[\w\x00 .@/*+-]*)?`, `[a-z_-]+(/[a-z\x00{}_-]+)+`,
		`[\w\x00./*-]+\.([cm]?[jt]s|py|sh|rb|php|go|jar|dll|jsonl?|ya?ml|toml|md|txt|log|db|sqlite3?)`,
		// a URL with no query, and with no password but a variable
		`[a-z+]+://(([\w\x00-]*:)?\x00@)?[\w\x00.-]*(:[\d\x00]+)?(/[\w\x00./@-]*)?`,
		`\d{1,3}`,
	}, "|") + `)$`)
	// login matches USER:PASSWORD@HOST, a token in the place of a URL's user, and a connection string.
	login = lazyregexp.New(`:[^\s@\x00/:]+@([[:alpha:]][\w.-]*[(/:]|[\w.-]+$)|` +
		`https?://[^/\x00]+@|(?i:;\s*(password|pwd)=)[^\x00]`)
	// userAndPassword is what -u takes.
	userAndPassword = lazyregexp.New(`^[[:alpha:]][\w.@-]*:[^\s\x00]+$`)
	// password matches one unbroken word.
	password = lazyregexp.New(`^[[:alnum:]!#%&*+@^$]{6,}$`)
)

// IsPlainSetting reports whether the value of a variable or a parameter is known to be no key.
func IsPlainSetting(name, value string) bool { return isPlain(name, maskVariables(value)) }

func isPlain(name, value string) bool {
	switch {
	case value == "" || value == variable || isIn(plainValues, value) || isHostPath(value):
		return true
	case isRandom(value), IsKeyName(name) && !strings.Contains(value, variable) && !strings.Contains(value, "/"):
		return false
	}
	return name == "-p" && len(value) <= len("65535") && isNumber(value) ||
		isIn(plainNames, lastPart(name)) && plainText().MatchString(value) || plainAnywhere().MatchString(value)
}

// mayBeKey judges a word by the flag or the variable that it is given to, which may be "". If
// it is strict, either a flag of loginFlags or the look of a password is enough. Otherwise it takes both.
func mayBeKey(name, value string, isStrict bool) bool {
	switch {
	case isPlain(name, value):
		return false
	case isRandom(value), isLoginName(name), login().MatchString(strings.TrimPrefix(value, "npm:")),
		(name == "-u" || name == "--user") && userAndPassword().MatchString(value):
		return true
	case strings.Contains(value, "://"):
		return mayHoldKey(value, isStrict)
	case isIn(loginFlags, name):
		return isStrict || looksLikePassword(value)
	}
	isAmount := len(name) > len("-n") && isNumber(value)
	return isStrict && !isAmount && looksLikePassword(value)
}

// mayHoldKey judges a URL by its user and the parameters of its query.
func mayHoldKey(url string, isStrict bool) bool {
	_, rest, _ := strings.Cut(url, "://")
	if user, _, hasUser := strings.Cut(rest, "@"); hasUser && looksLikePassword(user) {
		return true
	}
	_, query, _ := strings.Cut(url, "?")
	return slices.ContainsFunc(strings.Split(query, "&"), func(parameter string) bool {
		name, value, _ := strings.Cut(parameter, "=")
		return mayBeKey(name, value, isStrict) || !isPlain(name, value) && looksLikePassword(value)
	})
}

func isLoginName(name string) bool { return IsKeyName(name) || isIn(loginNames, lastPart(name)) }

func looksLikePassword(word string) bool {
	return strings.ContainsAny(word, "0123456789") && password().MatchString(word)
}

func lastPart(name string) string { return strings.ToLower(name[strings.LastIndexAny(name, "-_")+1:]) }

func isNumber(word string) bool { return strings.Trim(word, "0123456789.") == "" }

func isRandom(word string) bool { return HasRandomWord(word) || InURL(word) }

// isHostPath reports whether a word is a file that the host has, or one in a directory other than the root.
func isHostPath(word string) bool {
	if !path.IsAbs(word) {
		return false
	}
	if _, err := os.Lstat(word); err == nil {
		return true
	}
	top, below, _ := strings.Cut(word[1:], "/")
	_, err := os.Lstat("/" + top)
	return err == nil && !isRandom(word) && plainAnywhere().MatchString("./"+below)
}
