package gitconfig

import (
	"net/url"
	"slices"
	"strings"
)

// safeNames lists, by section, the settings that are known to name no program and no file.
var safeNames = map[string]string{
	"core": `repositoryformatversion filemode bare logallrefupdates ignorecase symlinks precomposeunicode autocrlf
		eol safecrlf sparsecheckout sparsecheckoutcone quotepath abbrev compression untrackedcache whitespace
		longpaths preloadindex fscache sharedrepository`,
	"remote":      "url pushurl fetch push tagopt prune mirror promisor partialclonefilter gh-resolved",
	"branch":      "remote pushremote merge rebase description sort autosetupmerge autosetuprebase vscode-merge-base",
	"submodule":   "url active branch ignore recurse",
	"extensions":  "objectformat worktreeconfig partialclone refstorage relativeworktrees",
	"user":        "name email useconfigonly",
	"diff":        "algorithm renames renamelimit colormoved context noprefix mnemonicprefix submodule",
	"merge":       "ff conflictstyle renamelimit renames log autostash",
	"pull":        "ff rebase",
	"push":        "default autosetupremote followtags",
	"fetch":       "prune prunetags",
	"receive":     "denynonfastforwards",
	"rebase":      "autosquash autostash updaterefs",
	"rerere":      "enabled autoupdate",
	"commit":      "gpgsign verbose",
	"tag":         "gpgsign sort",
	"status":      "showuntrackedfiles short branch",
	"color":       "ui",
	"advice":      "detachedhead",
	"index":       "version",
	"init":        "defaultbranch",
	"gc":          "auto autodetach autopacklimit pruneexpire reflogexpire",
	"maintenance": "auto",
	"http":        "postbuffer version lowspeedlimit lowspeedtime",
	"lfs":         "repositoryformatversion access locksverify",
}

// IsSafe reports whether a setting is known not to make git run a program. A
// setting with a [Setting.LocalRemote] needs a further check.
func (s Setting) IsSafe() bool {
	section, _, name := s.Split()
	switch {
	case section == "alias": // a short name for one of git's own commands, with no option that takes a value
		command, options, _ := strings.Cut(s.Value, " ")
		takesOptions := slices.Contains([]string{"log", "status", "branch"}, command)
		return strings.Trim(command, letters) == "" &&
			(options == "" || takesOptions && strings.Trim(options, letters+" -") == "")
	case section == "submodule" && name == "update":
		return !strings.HasPrefix(s.Value, "!")
	}
	// In a URL, "name::" picks a program, and so does a scheme that git does not have.
	if _, isLocal := s.LocalRemote(); s.isURL() && !isLocal && !isPlainURL(s.Value, "https", "http", "ssh", "git") {
		return false
	}
	return slices.Contains(strings.Fields(safeNames[section]), name)
}

func (s Setting) isURL() bool {
	_, _, name := s.Split()
	orName := name == "remote" || name == "pushremote" || name == "partialclone"
	return name == "url" || name == "pushurl" || orName && strings.ContainsAny(s.Value, "/:")
}

// LocalRemote returns the path in a setting that names a repository on this
// machine, whose hooks a push would run.
func (s Setting) LocalRemote() (path string, ok bool) {
	path = strings.TrimPrefix(s.Value, "file://")
	host, _, isRemote := strings.Cut(path, ":")
	return path, s.isURL() && (!isRemote || strings.Contains(host, "/"))
}

// isPlainURL accepts the given schemes, and ssh's short form.
func isPlainURL(text string, schemes ...string) bool {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return false
	}
	if !strings.Contains(text, "://") {
		host, path, _ := strings.Cut(text, ":")
		if path == "" || strings.ContainsAny(path[:1], ":-") || strings.Contains(host, "/") {
			return false
		}
		text = "ssh://" + host + "/" + path
	}
	u, err := url.Parse(text)
	if err != nil || !slices.Contains(schemes, u.Scheme) || !strings.HasPrefix(text, u.Scheme) {
		return false
	}
	// ssh hands the name and the host to a shell if the user has a ProxyCommand.
	user := u.User.Username()
	return isName(strings.ReplaceAll(u.Hostname(), ":", "0")) && (u.Scheme != "ssh" || user == "" || isName(user))
}

func isName(name string) bool {
	return name != "" && strings.Trim(name, keyChars+"._") == "" && !strings.ContainsAny(name[:1], "-.")
}

// Additions returns what goes back to the host of a sandbox's own settings: new
// remotes, and the upstreams of branches that had none. given is what the sandbox
// started from, and host is all that the host's git obeys now.
func Additions(given, own, host Settings) (added Settings) {
	has := func(settings Settings, prefix string) bool {
		return slices.ContainsFunc(settings, func(s Setting) bool { return strings.HasPrefix(s.Key, prefix) })
	}
	for _, s := range own {
		section, remote, name := s.Split()
		prefix := "remote." + remote + "."
		if section != "remote" || name != "url" || has(given, prefix) || has(host, prefix) || has(added, prefix) {
			continue
		}
		if isName(remote) && isPlainURL(s.Value, "https", "ssh") && stripURLs(s.Value) == s.Value {
			added = append(added, s, Setting{prefix + "fetch", "+refs/heads/*:refs/remotes/" + remote + "/*"})
		}
	}
	known := slices.Concat(given, host)
	for _, s := range own {
		section, branch, name := s.Split()
		prefix := "branch." + branch + "."
		remote := own.Get(prefix + "remote")
		if section != "branch" || name != "merge" || branch == "" || has(added, prefix) ||
			known.Get(prefix+"merge")+known.Get(prefix+"remote") != "" {
			continue
		}
		exists := remote == "." || slices.Concat(host, added).Get("remote."+remote+".url") != ""
		if exists && strings.HasPrefix(s.Value, "refs/") && !strings.ContainsAny(s.Value, " \t\n:*") {
			added = append(added, Setting{prefix + "remote", remote}, s)
		}
	}
	return added
}
