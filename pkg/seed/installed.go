package seed

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// survey is what a search of a directory of packages has found. It holds until one of its stamps changes.
// Each entry is three fields: a name below the directory, its stamp, and why it must be hidden, or "".
type survey []string

const (
	surveySeparator = "\x00"
	// maxSearched bounds a package's file of settings. Each is read only once, and some packages have large data.
	maxSearched = 64 << 20
)

// surveyor is a search in progress.
type surveyor struct {
	root  string
	found survey
	// earlier has the reasons that the last search found, by name and stamp.
	earlier map[[2]string]string
}

// renewed searches dir again, and reads only the files that have changed.
func (s survey) renewed(dir string) (survey, error) {
	next := surveyor{root: dir, earlier: map[[2]string]string{}}
	for ; len(s) >= 3; s = s[3:] {
		next.earlier[[2]string(s)] = s[2]
	}
	err := next.search(".")
	return next.found, err
}

// hideInstalledKeys has the container see an empty file for each one with a key, among the packages that it is shown.
func (l *loader) hideInstalledKeys() error {
	for _, dir := range l.Mounted {
		s := survey(strings.Split(l.Scans[dir], surveySeparator))
		if !s.isCurrent(dir) {
			var err error
			if s, err = s.renewed(dir); err != nil {
				return fmt.Errorf("search %s for keys: %w\nhint: repair it, or "+declineHint, dir, err)
			}
		}
		l.noteScan(dir, strings.Join(s, surveySeparator))
		for entry := range slices.Chunk(s, 3) {
			if why := entry[2]; why != "" {
				if err := l.hide(filepath.Join(dir, entry[0]), why); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (l *loader) hide(file, why string) error {
	if text, isAdapted := l.Replaced[file]; isAdapted && l.checkAdapted(file, text) == nil {
		return nil
	}
	if l.guarding[file] {
		return lostGuard(file, fmt.Errorf("it %s", why))
	}
	empty := ""
	if path.Ext(file) == ".json" {
		empty = "{}\n"
	}
	l.replace(file, []byte(empty))
	l.leaveOut("%s, since it %s", quoteIfNeeded(file), why)
	return nil
}

func (b *Bridge) replace(file string, text []byte) {
	if b.Replaced == nil {
		b.Replaced = map[string][]byte{}
	}
	b.Replaced[file] = text
}

func (s survey) isCurrent(dir string) bool {
	root, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(root)
	for ; len(s) >= 3; s = s[3:] {
		var stat unix.Stat_t
		if unix.Fstatat(root, s[0], &stat, 0) != nil || stamp(stat.Ino, stat.Size, stat.Ctim.Nano()) != s[1] {
			return false
		}
	}
	return len(s) == 0
}

// search adds a directory below the root, with all that it holds.
func (s *surveyor) search(dir string) error {
	info, err := os.Stat(filepath.Join(s.root, dir))
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(s.root, dir))
	if ignore(err, fs.ErrPermission) != nil { // the container's user has no more rights
		return err
	}
	isWatched := isInGit(dir+"/") || !isDependency(path.Join(filepath.Base(s.root), dir))
	if isWatched {
		s.found = append(s.found, dir, stampOf(info), "")
	}
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case entry.IsDir() && isInGit(name) && slices.Contains([]string{"objects", "refs", "hooks"}, entry.Name()):
		case entry.IsDir():
			err = s.search(name)
		case entry.Type().IsRegular() && (isKeyFile(entry.Name()) || isWatched && isSettings(name)):
			err = s.read(name)
		}
		if ignore(err, fs.ErrNotExist) != nil {
			return err
		}
	}
	return nil
}

// isDependency reports whether a directory is deep in a node_modules. There are too many to look at on each start, and
// only a package manager writes there. The packages that the user has installed are nearer to the top.
func isDependency(dir string) bool {
	above, below, found := strings.Cut(dir, dependencies+"/")
	levels := strings.Count(below, "/")
	if strings.HasPrefix(below, "@") {
		levels--
	}
	return found && (strings.Count(above, "/") > 1 || levels > 0)
}

func isInGit(name string) bool { return strings.Contains("/"+name, "/.git/") }

// isSettings reports whether a package's file is of a kind in which its user may write a key. Its code is its author's.
func isSettings(name string) bool {
	base := path.Base(name)
	if isInGit(name) {
		return base == "config" || base == "FETCH_HEAD" || strings.HasSuffix(name, "/logs/HEAD")
	}
	kinds := []string{"", ".json", ".jsonc", ".toml", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".pem", ".key"}
	isAuthors := base == "package.json" || strings.HasPrefix(base, "tsconfig") || base == "LICENSE" ||
		strings.Contains(base, "-lock.")
	return slices.Contains(kinds, path.Ext(base)) && !isAuthors
}

func (s *surveyor) read(name string) error {
	file := filepath.Join(s.root, name)
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	why, isKnown := s.earlier[[2]string{name, stampOf(info)}]
	switch base := path.Base(name); {
	case isKnown:
	case isKeyFile(base) && base != ".npmrc" && info.Size() > 0:
		why = "may hold keys\nhint: pass the variables that are needed with --env"
	case info.Size() > maxFile && path.Ext(base) == "" && !isInGit(name): // a program
	case info.Size() > maxSearched:
		why = fmt.Sprintf("is too large to search for keys: the limit is %d MiB", maxSearched>>20)
	default:
		data, err := os.ReadFile(file)
		if ignore(err, fs.ErrPermission) != nil {
			return err
		}
		why = keyInSettings(name, data)
	}
	s.found = append(s.found, name, stampOf(info), why)
	return nil
}

// login matches the ways in which git and npm keep one.
var login = lazyregexp.New(`(?im)https?://[^/\s]*@|extraheader|password\s*=|(_auth|_authToken)\s*=\s*[^\s$]`)

// keyInSettings returns why a package's file cannot be shown, or "".
func keyInSettings(name string, data []byte) string {
	if (isInGit(name) || path.Base(name) == ".npmrc") && login().Match(data) {
		return "has a login written in it\nhint: take that out, and have a credential helper or a variable supply it"
	}
	if path.Ext(name) == ".json" {
		settings, _ := parse(data, true) // a broken one is still searched as text
		if len(serversWithKeys(name, settings)) > 0 {
			return "has an MCP server that may hold a key\nhint: have the server name a variable, and pass that with --env"
		}
	}
	if place := placeOfKey(name, data); place != "" {
		return errHasKey(place).Error()
	}
	return ""
}

// serversOf returns the MCP servers in a plugin's file. One that has nothing else may list them at its top.
func serversOf(name string, file Object) Object {
	if file["mcpServers"] == nil && strings.HasSuffix(name, "mcp.json") {
		return file
	}
	return file.child("mcpServers")
}

// serversWithKeys returns those of a plugin's MCP servers that have a value which is not known to be no key.
func serversWithKeys(name string, file Object) Object {
	servers, found := serversOf(name, file), Object{}
	for _, id := range keys(servers) {
		server := servers.child(id)
		words := append(commandLine(server), server.text("url"), server.text("httpUrl"))
		if checkEnv(server) != nil || len(keyscan.InArguments(words)) > 0 ||
			len(dropKeys(asObject(clone(servers[id])), "")) > 0 {
			found[id] = servers[id]
		}
	}
	return found
}

// adaptPluginServers is adaptServers for those. The others are left as their author wrote them.
func (l *loader) adaptPluginServers(name string, file Object) {
	withKeys := serversWithKeys(name, file)
	drop(serversOf(name, file), keys(withKeys)...)
	l.adaptServers(withKeys)
	dropKeys(withKeys, "")
	overlay(serversOf(name, file), withKeys)
}
