package gitdir

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// MaxConfig bounds a configuration file that is read.
const MaxConfig = 1 << 20

// Setting is one line of a configuration. Key is as git prints it: in lower
// case, but for the subsection.
type Setting struct{ Key, Value string }

// Program returns the host's git, or "". It is not looked up on PATH, which may
// lead into a project.
func Program() string {
	for _, program := range []string{"/usr/bin/git", "/usr/local/bin/git"} {
		if files.Exists(program) {
			return program
		}
	}
	return ""
}

// Parse has git read a configuration, since whatever another parser read
// differently would get past us.
func Parse(config []byte) (settings []Setting, err error) {
	if len(config) == 0 {
		return nil, nil
	}
	git := exec.Command(Program(), "config", "--file", "-", "--no-includes", "--null", "--list")
	git.Dir, git.Env, git.Stdin = "/", []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=/nonexistent"}, bytes.NewReader(config)
	out, err := git.Output()
	if err != nil {
		return nil, errors.New("git cannot read it")
	}
	for entry := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
		key, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		settings = append(settings, Setting{key, value})
	}
	return settings, nil
}

// Format writes settings as a configuration.
func Format(settings []Setting) (config []byte) {
	quote := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace
	var open string
	for _, s := range settings {
		section, subsection, name := s.split()
		header := "[" + section + "]\n"
		if strings.Count(s.Key, ".") > 1 {
			header = "[" + section + ` "` + quote(subsection) + "\"]\n"
		}
		if header != open {
			config, open = append(config, header...), header
		}
		config = fmt.Appendf(config, "\t%s = \"%s\"\n", name, quote(s.Value))
	}
	return config
}

func (s Setting) split() (section, subsection, name string) {
	section, rest, _ := strings.Cut(s.Key, ".")
	last := strings.LastIndex(rest, ".")
	return section, rest[:max(last, 0)], rest[last+1:]
}

// plainNames has each section in which some setting names a program, or a file
// that can. It lists the settings there that do not.
var plainNames = map[string]string{
	"core": "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks precomposeunicode autocrlf eol safecrlf " +
		"sparsecheckout sparsecheckoutcone quotepath abbrev compression untrackedcache commentchar whitespace longpaths preloadindex fscache sharedrepository",
	"remote":     "url pushurl fetch push tagopt prune mirror promisor partialclonefilter gh-resolved",
	"branch":     "remote pushremote merge rebase description sort autosetupmerge autosetuprebase vscode-merge-base",
	"submodule":  "url active branch ignore recurse",
	"extensions": "objectformat worktreeconfig partialclone refstorage relativeworktrees",
	"diff":       "algorithm renames renamelimit colormoved context noprefix mnemonicprefix submodule",
	"merge":      "ff conflictstyle renamelimit renames log autostash",
	"pull":       "ff rebase",
	"init":       "defaultbranch",
	"gc":         "auto autodetach autopacklimit pruneexpire reflogexpire",
	"http":       "postbuffer version lowspeedlimit lowspeedtime",
	"lfs":        "repositoryformatversion",

	"alias": "", "browser": "", "credential": "", "difftool": "", "filter": "", "gpg": "", "guitool": "", "help": "",
	"hook": "", "imap": "", "include": "", "includeif": "", "instaweb": "", "interactive": "", "maintenance": "",
	"man": "", "mergetool": "", "pager": "", "protocol": "", "receive": "", "safe": "", "sendemail": "", "sequence": "",
	"ssh": "", "tar": "", "trailer": "", "uploadpack": "", "url": "", "web": "",
}

// programNames match what other sections, such as those of a newer git or of
// another tool, are likely to call a program.
var programNames = []string{"*cmd", "*command", "*program", "*helper", "*hook*", "*editor", "*pager", "*path", "*driver", "*tool", "*exec*", "*script", "*template*", "*file", "*dir", "output*"}

const lower = "abcdefghijklmnopqrstuvwxyz"

// LocalRemote returns the path in a setting that names a repository on this
// machine, whose hooks a push would run.
func (s Setting) LocalRemote() (path string, ok bool) {
	_, _, name := s.split()
	path = strings.TrimPrefix(s.Value, "file://")
	host, _, isRemote := strings.Cut(path, ":")
	isURL := name == "url" || name == "pushurl" || (name == "remote" || name == "pushremote") && strings.Contains(path, "/")
	return path, isURL && (!isRemote || strings.Contains(host, "/"))
}

// IsInert reports whether a setting is known not to make git run a program.
func (s Setting) IsInert() bool {
	section, _, name := s.split()
	plain, risky := plainNames[section]
	switch {
	case section == "alias": // a short name for one of git's own commands, with no option that takes a value
		command, options, _ := strings.Cut(s.Value, " ")
		return strings.Trim(command, lower) == "" && (options == "" || slices.Contains([]string{"log", "status", "branch"}, command) && strings.Trim(options, lower+" -") == "")
	case section == "submodule" && name == "update":
		return !strings.HasPrefix(s.Value, "!")
	case risky:
		return slices.Contains(strings.Fields(plain), name) && !strings.HasPrefix(s.Value, "ext::")
	}
	return !slices.ContainsFunc(programNames, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // the patterns are valid
		return matched
	})
}
