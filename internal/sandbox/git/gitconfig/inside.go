package gitconfig

import (
	"path"
	"slices"
	"strings"
)

// CopiesDir is where a sandbox has the files that settings name, below their host paths.
const CopiesDir = "/etc/git/host"

// Keys whose values are paths.
const (
	ExcludesFile   = "core.excludesfile"
	AttributesFile = "core.attributesfile"
	HooksPath      = "core.hookspath"
	TemplateDir    = "init.templatedir"
)

// SafeDirectory lists the repositories of other users that git may work in.
const SafeDirectory = "safe.directory"

// PathKeys name a file or a directory that git needs inside too.
var PathKeys = []string{
	ExcludesFile, AttributesFile, HooksPath, "commit.template", "mailmap.file", "diff.orderfile", TemplateDir,
	"blame.ignorerevsfile",
}

// behaviours are the sections of the global configuration that go inside. Other
// sections belong to other programs, and may hold anything.
var behaviours = strings.Fields(`add advice alias am apply author blame branch checkout clean clone color column
	commit committer core diff fetch filter format grep help hook i18n init lfs log mailmap merge notes pretty
	protocol pull push rebase receive remote rerere revert safe stash status submodule tag trailer transfer url
	user versionsort`)

// hostSections are those of git's own and of its usual helpers that a sandbox has no use for.
var hostSections = strings.Fields(`browser credential delta difftool feature gc gitk gpg gui guitool http https
	include includeif index interactive maintenance man mergetool pack pager sendemail ssh trace2 web`)

// hostPrograms name what the sandbox is unlikely to have, and git does without.
var hostPrograms = []string{"core.editor", "core.pager", "core.gitproxy", "diff.external"}

// signingKeys make git sign, with a key that stays outside.
var signingKeys = []string{"commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated", "push.gpgsign"}

// Forced hold in every repository inside. Maintenance could free nothing, and
// the other forms of the index are ones that cannot be checked.
var Forced = Settings{
	{"gc.auto", "0"},
	{"maintenance.auto", "false"},
	{"gc.writecommitgraph", "false"},
	{"fetch.writecommitgraph", "false"},
	{"core.fsmonitor", "false"},
	{"core.splitindex", "false"},
	{"index.sparse", "false"},
}

// Signs reports whether the user's commits are signed.
func (c Config) Signs() bool {
	key := signingKeys[0]
	return slices.ContainsFunc(c.Values(key), func(value string) bool { return Settings{{key, value}}.IsTrue(key) })
}

// commandNames are those of the settings whose value git runs unasked.
var commandNames = strings.Fields(`fsmonitor clean smudge process textconv command cmd driver external editor pager
	program helper sshcommand askpass`)

// CommandWords returns the words of a setting that is a command. Any may be the name of a script.
func (s Setting) CommandWords() []string {
	if _, _, name := s.Split(); !slices.Contains(commandNames, name) {
		return nil
	}
	return strings.FieldsFunc(s.Value, func(r rune) bool { return strings.ContainsRune(" \t\n'\"!;|&", r) })
}

// Translator turns the host's settings into the sandbox's.
type Translator struct {
	// Home is the host's. Project is at the same path inside.
	Home, Project string
}

// Global returns what a sandbox gets of the system's and the user's settings.
func (t Translator) Global(settings Settings) Settings {
	return t.Local(slices.DeleteFunc(slices.Clone(settings), func(s Setting) bool {
		section, target, _ := s.Split()
		// The sandbox has no ssh key, and may have a secret for https.
		toSSH := section == "url" && strings.HasPrefix(s.Value, "http") && !strings.HasPrefix(target, "http")
		return !slices.Contains(behaviours, section) || slices.Contains(hostPrograms, s.Key) || toSSH
	}))
}

// LeftOut names the user's aliases and other programs' sections that [Translator.Global] leaves out. A hook may read those.
func LeftOut(settings Settings) (names []string) {
	for _, s := range settings {
		section, _, _ := s.Split()
		if section == "alias" {
			if _, ok := withoutCredentials(s); !ok {
				names = append(names, s.Key)
			}
		} else if !slices.Contains(behaviours, section) && !slices.Contains(hostSections, section) {
			names = append(names, section+".*")
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Local returns what a sandbox gets of a repository's settings.
func (t Translator) Local(settings Settings) (inside Settings) {
	for _, s := range settings {
		section, _, name := s.Split()
		clean, ok := withoutCredentials(s)
		switch {
		case !ok && section == "filter":
			inside = append(inside, Setting{s.Key, "false"})
		case !ok, slices.Contains(signingKeys, s.Key), Forced.Get(s.Key) != "":
		case section == "filter" && name == "required":
		case slices.Contains(PathKeys, s.Key) && t.Outside(s.Value) != "":
			inside = append(inside, Setting{s.Key, CopiesDir + t.Outside(s.Value)})
		case (slices.Contains(PathKeys, s.Key) || s.Key == SafeDirectory) && strings.HasPrefix(s.Value, "~/"):
			inside = append(inside, Setting{s.Key, t.Home + s.Value[1:]})
		default:
			inside = append(inside, clean)
		}
	}
	return requireFilters(inside, settings)
}

// Outside returns the host's path for a value that leads out of the project, or "".
func (t Translator) Outside(value string) string {
	if !path.IsAbs(value) && !strings.HasPrefix(value, "~/") {
		return ""
	}
	file := path.Clean(Expand(value, t.Home, "/"))
	if strings.HasPrefix(file+"/", t.Project+"/") || file == "/dev/null" {
		return ""
	}
	return file
}

// requireFilters makes git fail where it would otherwise commit what a filter
// that cannot run inside should have encrypted.
func requireFilters(inside, host Settings) Settings {
	for _, s := range host {
		section, filter, name := s.Split()
		key := "filter." + filter + "."
		cleans := name == "clean" || name == "process" || name == "required" && host.IsTrue(s.Key)
		if section != "filter" || !cleans || inside.IsTrue(key+"required") {
			continue
		}
		// A required filter must work both ways.
		if name == "clean" && !host.IsTrue(key+"required") && host.Get(key+"smudge")+host.Get(key+"process") == "" {
			inside = append(inside, Setting{key + "smudge", "cat"})
		}
		inside = append(inside, Setting{key + "required", "true"})
	}
	return inside
}
