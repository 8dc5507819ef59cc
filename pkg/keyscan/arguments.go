package keyscan

import (
	"os"
	"path"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

// Each program has its own flag for a password, so no list of dangers finds them all. These tables
// and patterns say what is taken for no key, and every other word is unknown.
const (
	// textTools take patterns and messages, and log in nowhere.
	textTools = "[ afplay aplay awk basename cat cd chmod cp cut date diff dirname echo egrep exit false find " +
		"grep head jq kill logger ls mkdir mv notify-send osascript paplay pgrep printf ps pw-play read rg rm say sed " +
		"set sleep sort spd-say stat tail tee terminal-notifier test touch tr true type uniq wc which"
	// launchers are followed by the name of a program, a package or a subcommand.
	launchers = "bun bunx cargo command deno docker dotnet env exec gh git go just make nice node nohup npm npx pipx " +
		"pnpm pnpx poetry python sudo time timeout uv uvx xargs yarn"
	launcherVerbs    = "compose dlx exec run tool x"
	launcherSwitches = "-- -A -m -q -r -v -y --quiet --silent --yes"
	// packageFlags give a launcher a package or a version.
	packageFlags = "-p --extra --from --package --python --spec --with"
	shells       = "bash dash sh zsh"
	interpreters = "bun node perl python ruby"

	// plainFlags end the name of a flag or a variable whose value is no key.
	plainFlags = "agent app branch browser caps channel color config context device dir directory encoding env event " +
		"file folder format host lang language level locale mode model name output path port project region repo " +
		"repository root size source theme time timeout timezone tools toolsets transport type version workspace"
	// After loginFlags, and after a name that ends in one of loginNames, even a common word may be a password.
	loginFlags = "-H -P -U -a -k -p -u -w"
	loginNames = "auth code dsn header login otp pin pw"
	// plainValues are no key after any flag.
	plainValues = "GET POST PUT false http mcp sse stdio true"
)

func isIn(list, word string) bool { return word != "" && strings.Contains(" "+list+" ", " "+word+" ") }

// variable stands for what a shell or an agent puts in a word.
const variable = "\x00"

var (
	// In lower case and without braces, it is more likely a part of a password.
	reference = lazyregexp.New(`\$\{\w+(?::-([^}]*))?\}|\$[A-Z_][A-Z\d_]*\b|\{env:\w+\}`)
	// One dash and several letters may be a flag and its value, as in mysql -pSECRET.
	flagName    = lazyregexp.New(`^(--|--[[:alpha:]][\w.-]*|-[[:alnum:]]?|-[^pP\W\d][[:alpha:]-]+|-p(ort|roject|ath))$`)
	packageName = lazyregexp.New(`^(npm:|jsr:|github:)?@?[\w.\x00][\w./+\[\],-]*(:[a-z][\w:-]*)?((@|[=>~]=)[\w.^~-]+)?$`)
	plainText   = lazyregexp.New(`^[\w\x00][\w\x00 .,/+-]*(:\d+)?$`)
	// prose is words, names and patterns with no digit, which most passwords have, and nothing of the form of a login.
	prose = lazyregexp.New(`^([\pL\x00 _.,'*|^$()\\+-]|[\pL*.]/|: )*$`)
	// plainAnywhere matches the forms that no flag makes a key.
	plainAnywhere = lazyregexp.New(`^(` + strings.Join([]string{
		// variables, also as a header or a login
		`([\w-]+: ?)?((Bearer|Basic|[Tt]oken) )?[\x00:]*`,
		// a path, or the name of a file of a usual kind
		`(~|\.\.?|\x00)(/[\w\x00 .@/*+-]*)?`,
		`[\w\x00./*-]+\.([cm]?[jt]s|py|sh|rb|php|go|jar|dll|jsonl?|ya?ml|toml|md|txt|log|db|sqlite3?)`,
		// a URL with no query, and with no password but a variable
		`[a-z+]+://(([\w\x00-]*:)?\x00@)?[\w\x00.-]*(:[\d\x00]+)?(/[\w\x00./@-]*)?`,
		// a count, the format of printf, and a common header
		`\d{1,3}`, `(%s|\\n)+`, `(?i:content-type|accept): ?[\w/+-]+`, `@-`,
	}, "|") + `)$`)
)

// Unknown returns the indexes of the words of a program's command line that are not known to be no key.
func Unknown(words []string) []int {
	masked := make([]string, len(words))
	for i, word := range words {
		masked[i] = maskVariables(word)
	}
	return unknownWords(masked)
}

// maskVariables leaves what is written out in a word, a variable's default included.
func maskVariables(word string) string {
	if !strings.ContainsAny(word, "${") {
		return word
	}
	word = strings.ReplaceAll(word, "${/}", "/") // gemini-cli's
	return reference().ReplaceAllStringFunc(word, func(match string) string {
		if otherwise := reference().FindStringSubmatch(match)[1]; otherwise != "" {
			return otherwise
		}
		return variable
	})
}

// IsPlainSetting reports whether the value of a variable is known to be no key.
func IsPlainSetting(name, value string) bool { return isPlainForm(name, maskVariables(value)) }

func unknownWords(words []string) (unknown []int) {
	program, start := "", -1
	for i, word := range words {
		flag := ""
		if i > start+1 && isFlag(words[i-1]) {
			flag = words[i-1]
		}
		launches := program == "" || isIn(launchers, program)
		isCode := flag == "-c" || flag == "-e" || flag == "-lc" || flag == "-ec" || flag == "--eval"
		isPlain := true
		switch {
		case isCode && isIn(shells, program):
			isPlain = isPlainScript(word)
		case isCode && isIn(interpreters, program), isIn(textTools, program):
			isPlain = !InCommand(word) // code and patterns can only be searched, as a file is
		case launches && (isIn(launcherVerbs, word) && i > 0 || isIn(packageFlags, flag) && isName(word)):
		case launches && (flag == "" || isIn(launcherSwitches, flag)) && isName(word):
			if name := strings.TrimRight(path.Base(word), ".0123456789"); name != "" { // as in python3, or timeout 5
				program, start = name, i
			}
		case i == 0: // a whole command, or worse
			isPlain = isPlainForm("", word)
		case program == "sshpass" && flag == "-p": // which is no port
			isPlain = word == variable
		default:
			isPlain = isPlainArgument(flag, word)
		}
		if !isPlain {
			unknown = append(unknown, i)
		}
	}
	return unknown
}

func isFlag(word string) bool {
	return strings.HasPrefix(word, "-") && flagName().MatchString(word)
}

// isName reports whether a word can name a program or a package.
func isName(word string) bool {
	return isIn(textTools, word) || isIn(shells, word) || isHostPath(word) || word != "" && !isRandom(word) &&
		(packageName().MatchString(word) || strings.Contains(word, "/") && plainAnywhere().MatchString(word))
}

func isPlainArgument(flag, word string) bool {
	if isFlag(word) {
		return true
	}
	name, value, hasValue := strings.Cut(word, "=")
	isVariable := name == strings.ToUpper(name) && packageName().MatchString(name) && value != ""
	if hasValue && (isFlag(name) || isVariable) {
		return isPlainValue(name, value)
	}
	return !strings.HasPrefix(word, "-") && isPlainValue(flag, word)
}

// isPlainValue judges a word by the flag or the variable that it is given to, which may be "".
func isPlainValue(name, value string) bool {
	if isPlainForm(name, value) {
		return true
	}
	if isIn(loginFlags, name) || isIn(loginNames, lastPart(name)) || IsKeyName(name) || isRandom(value) {
		return false
	}
	return prose().MatchString(value) || len(name) > len("-n") && isNumber(value)
}

// isPlainForm is isPlainValue where text may be a password.
func isPlainForm(name, value string) bool {
	switch {
	case value == "" || value == variable || isIn(plainValues, value) || isHostPath(value):
		return true
	case isRandom(value), IsKeyName(name) && !strings.Contains(value, variable) && !strings.Contains(value, "/"):
		return false
	}
	return name == "-p" && len(value) <= len("65535") && isNumber(value) ||
		isIn(plainFlags, lastPart(name)) && plainText().MatchString(value) || plainAnywhere().MatchString(value)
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
