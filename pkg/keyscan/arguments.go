package keyscan

import (
	"path"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
)

const (
	// textTools take patterns and messages, and log in nowhere.
	textTools    = "[ awk echo egrep grep jq printf rg sed test"
	shells       = "bash dash sh zsh"
	interpreters = "bun node perl python python3 ruby"
	codeFlags    = "-c -e -ec -lc --eval"
	// fetchers and nameWords are followed by the name of a package or a module.
	fetchers  = "bunx npx pnpx uvx"
	nameWords = "-m -y --from --package --with --yes dlx exec run"
	// loginFlags give many programs a password, but none of devTools.
	loginFlags = "-P -U -a -k -p -u -w"
	devTools   = "cargo cp gh git go gradle heroku ls make mkdir mvn notify-send npm npx pnpm pytest tmux tsc uv uvx yarn"
)

// clients have the flags with which some programs take a password.
var clients = map[string]string{
	"curl": "-b -u -U --cookie --user", "ipmitool": "-P", "ldapsearch": "-w",
	"login": "-p", "mariadb": "-p", "mongosh": "-p",
	"mosquitto_pub": "-P", //nolint:misspell // that is its name
	"mysql":         "-p", "mysqladmin": "-p", "mysqldump": "-p", "redis-cli": "-a", "smbclient": "-U",
	"sqlcmd": "-P", "sshpass": "-p", "unzip": "-P", "valkey-cli": "-a", "zip": "-P",
}

func isIn(list, word string) bool { return word != "" && strings.Contains(" "+list+" ", " "+word+" ") }

// variable stands for what a shell or an agent puts in a word.
const variable = "\x00"

// In lower case and without braces, it is more likely a part of a password.
var reference = lazyregexp.New(`\$\{\w+(?::-([^}]*))?\}|\$[A-Z_][A-Z\d_]*\b|\{env:\w+\}`)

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

// InArguments returns the indexes of the words of a server's command line that may be keys.
// Most servers log in somewhere, so it suspects more than [IsPlainCommand] does.
func InArguments(words []string) []int {
	masked := make([]string, len(words))
	for i, word := range words {
		masked[i] = maskVariables(word)
	}
	return suspectWords(masked, true)
}

func suspectWords(words []string, isServer bool) (suspect []int) {
	program := ""
	for i, word := range words {
		var previous, flag string
		if i > 0 {
			previous = words[i-1]
		}
		if strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") {
			flag = previous
		}
		var isSuspect bool
		switch isCode := isIn(codeFlags, flag); {
		case isCode && isIn(shells, program):
			isSuspect = !isPlainScript(word, isServer)
		case isCode && isIn(interpreters, program), isIn(textTools, path.Base(words[0])):
			isSuspect = InCommand(word) // code and patterns can only be searched, as a file is
		case isIn(devTools, program) && isIn(loginFlags, flag):
			isSuspect = isSuspectArgument("", word, false)
		case i == 0 && strings.Contains(word, " -"): // a whole command
			isSuspect = !isPlainScript(word, isServer)
		case isIn(clients[program], flag) && !strings.HasPrefix(word, "-"),
			len(word) > 2 && isIn(clients[program], word[:2]):
			isSuspect = !strings.HasSuffix(word, variable)
		default:
			isName := i == 0 || isIn(fetchers+" "+nameWords, path.Base(previous))
			isSuspect = InCommand(strings.ReplaceAll(word, variable, "$v")) ||
				isSuspectArgument(flag, word, isServer && !isName)
		}
		if isSuspect {
			suspect = append(suspect, i)
		}
		if name := path.Base(word); i == 0 {
			program = name
		} else {
			program = programAfter(program, flag, name)
		}
	}
	return suspect
}

// programAfter returns the program that takes the next word. One that we
// know may stand anywhere, as in sudo mysql or docker exec db mysql.
func programAfter(program, flag, name string) string {
	switch {
	case clients[name] != "" || isIn(shells+" "+interpreters, name):
		return name
	case isIn(fetchers, program) && !strings.HasPrefix(name, "-") && flag != "-p",
		isIn(devTools, program) && isIn("dlx exec run", name):
		return "" // a package or a script, with flags of its own
	}
	return program
}

// pair matches --flag=VALUE, NAME=VALUE and a header.
var pair = lazyregexp.New(`(?s)^([\w.-]+)(?:=|: )(.*)$`)

func isSuspectArgument(flag, word string, isStrict bool) bool {
	if match := pair().FindStringSubmatch(word); match != nil {
		return mayBeKey(match[1], match[2], isStrict) || isLoginName(flag) && mayBeKey(flag, word, isStrict)
	}
	if !strings.HasPrefix(word, "-") {
		return mayBeKey(flag, word, isStrict)
	}
	// One dash and several letters may be a flag and its value, as in -pSECRET.
	flag, value := word[:min(2, len(word))], word[min(2, len(word)):]
	isStrict = isStrict && flag == "-p" && !isIn(plainNames, word[1:])
	return isRandom(word) || isIn(loginFlags, flag) && mayBeKey(flag, value, isStrict)
}
