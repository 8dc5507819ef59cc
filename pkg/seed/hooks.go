package seed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// adaptHooks leaves out the hooks that cannot run inside, and fails if one of those is a guard.
// Claude Code, Codex and gemini-cli all list them by event, in groups.
func (l *loader) adaptHooks(events Object) error {
	for _, event := range keys(events) {
		isGuard := slices.Contains(l.GuardEvents, event)
		for _, item := range events.list(event) {
			group, kept := asObject(item), []any{}
			for _, hook := range group.list("hooks") {
				switch err := l.adaptHook(asObject(hook), isGuard); {
				case err == nil:
					kept = append(kept, hook)
				case isGuard:
					return lostGuard("a "+event+" hook", err)
				default:
					l.leaveOut("a %s hook, since %v", event, err)
				}
			}
			if group != nil {
				group["hooks"] = kept
			}
		}
	}
	return nil
}

// failClosed runs a guard. Agents take any status but 2 for consent, also that of a shell that lacks the program.
const failClosed = "( %s\n); s=$?; [ $s -ne 126 ] && [ $s -ne 127 ] || s=2; exit $s"

var urlInCommand = lazily(`https?://[^\s"'/?#]+`)

// adaptHook makes a hook name its files as the container does. It fails if that lacks something for it.
func (l *loader) adaptHook(hook Object, isGuard bool) error {
	command := hook.text("command")
	if holdsKey(command) || holdsKey(hook.text("url")) || hasKeyInURL(command+" "+hook.text("url")) {
		return errors.New("it has a key written in it\nhint: have it read a variable, and pass that with --env")
	}
	var urls []string
	if hook.text("type") == "http" {
		urls = []string{hook.text("url")}
		if hook["headers"] != nil {
			return errors.New("it sends headers to a service")
		}
	} else if strings.Contains(command, "curl ") || strings.Contains(command, "wget ") {
		urls = urlInCommand().FindAllString(command, -1)
	}
	for _, url := range urls {
		if flag := l.ToReach(url); flag != "" {
			return errors.New("it calls a service\nhint: add " + flag)
		}
	}
	if command == "" {
		return nil
	}
	adapted, err := l.adaptCommand(command)
	for i, arg := range hook.list("args") {
		if text, isText := arg.(string); isText && err == nil {
			hook.list("args")[i], err = l.adaptPath(text)
		}
	}
	if isGuard && err == nil {
		err = l.checkVariables(adapted)
	}
	if isGuard && (l.HasImage || !l.pinsHooks) && hook["args"] == nil {
		adapted = fmt.Sprintf(failClosed, adapted)
	}
	if err == nil && l.pinsHooks && adapted != command {
		return errors.New("its command would have to change, and the agent would no longer trust it\n" +
			"hint: move its files to " + l.dir + "/hooks, and use no image")
	}
	hook["command"] = adapted
	return err
}

// pathInCommand matches a word that is a path, after what precedes it.
var pathInCommand = lazily(`(^|[\s"'=>]+)((?:~|\$HOME"?|\$\{HOME\}"?)?/[^\s"';|&<>()]+)`)

// adaptCommand is adaptPath for each word of a shell's command.
func (l *loader) adaptCommand(command string) (adapted string, err error) {
	program, _, _ := strings.Cut(command, " ")
	command, err = l.adaptExpandedWords(command)
	err = cmp.Or(l.checkProgram(program), err)
	adapted = pathInCommand().ReplaceAllStringFunc(command, func(word string) string {
		parts := pathInCommand().FindStringSubmatch(word)
		before, path := parts[1], strings.Replace(parts[2], `"`, "", 1)
		if strings.Contains(before, ">") || isDir(l.expandHome(path)) {
			return word
		}
		inside, problem := l.adaptPath(path)
		if err == nil {
			err = problem
		}
		switch {
		case inside == path:
			return word
		case path != parts[2]: // the quote that ended after $HOME
			return before + inside + `"`
		}
		return before + inside
	})
	return adapted, err
}

func (l *loader) expandHome(word string) string {
	for _, home := range []string{"~/", "$HOME/", "${HOME}/"} {
		if rest, ok := strings.CutPrefix(word, home); ok {
			return filepath.Join(l.Home, rest)
		}
	}
	return word
}

// adaptPath returns a word as the container needs it, if it is the path of a file that the host has.
func (l *loader) adaptPath(word string) (string, error) {
	path := l.expandHome(word)
	info, err := os.Stat(path)
	if !filepath.IsAbs(path) || err != nil || !info.Mode().IsRegular() && !info.IsDir() {
		return word, nil
	}
	path = filepath.Clean(path)
	inside := path
	if name, isInDir := strings.CutPrefix(path+"/", l.dir+"/"); isInDir && l.isCopied(path) {
		inHome := filepath.Join(l.Dir, name)
		switch {
		case word != path && path == filepath.Join(l.Home, inHome):
			inside = word // ~ leads to the copy
		case !l.pinsHooks || !l.Shows(path):
			inside = filepath.Join(l.ContainerHome, inHome)
		}
	} else if !l.Shows(path) {
		return word, errLacks(path)
	}
	if info.Mode().IsRegular() && info.Mode()&0o100 != 0 {
		return inside, l.checkProgram(interpreterOf(path))
	}
	return inside, nil
}

func errLacks(path string) error {
	flag := "--tool "
	if isDir(path) {
		flag = "--mount "
	}
	return fmt.Errorf("the sandbox lacks %s\nhint: add %s", path, flag+quoteIfNeeded(path))
}

// checkProgram fails for a program that the host has and the container lacks.
func (l *loader) checkProgram(name string) error {
	if name == "" || l.HasImage {
		return nil
	}
	found, err := exec.LookPath(name)
	isCopied := slices.ContainsFunc(l.Files, func(f File) bool { return f.Source == found })
	if err != nil || !filepath.IsAbs(found) || isCopied || l.Shows(found) {
		return nil
	}
	return errLacks(found)
}

// interpreterOf returns the program that runs a script, or "".
func interpreterOf(path string) string {
	f, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer f.Close()
	start := make([]byte, 256) // as much as the kernel reads
	n, _ := f.Read(start)      // an empty file is no script
	line, _, _ := strings.Cut(string(start[:n]), "\n")
	line, isScript := strings.CutPrefix(line, "#!")
	for _, word := range strings.Fields(line) {
		if isScript && filepath.Base(word) != "env" && !strings.HasPrefix(word, "-") {
			return word
		}
	}
	return ""
}

func isScript(name string) bool {
	return slices.Contains([]string{".ts", ".js", ".mjs", ".cjs"}, filepath.Ext(name))
}

// mentions reports whether the code of an extension, a file or a directory, has one of some words in it.
// If it cannot all be read, it may.
func mentions(path string, words ...string) bool {
	const maxScripts = 1000
	root, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	count := 0
	return filepath.WalkDir(root, func(name string, entry os.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case name != root && (entry.Name() == dependencies || entry.Name() == ".git") && entry.IsDir():
			return filepath.SkipDir
		case entry.IsDir() || !isScript(name) && entry.Name() != "hooks.json":
			return nil
		}
		count++
		code, err := readHost(name)
		has := func(word string) bool { return strings.Contains(string(code), word) }
		if count > maxScripts || slices.ContainsFunc(words, has) {
			return os.ErrExist
		}
		return err
	}) != nil
}

// leaveOutExtension names an extension that cannot be bridged, or fails if its code at path may be a guard.
func (l *loader) leaveOutExtension(name, path string, why error) error {
	if mentions(path, l.GuardEvents...) {
		return lostGuard(name, why)
	}
	l.leaveOut("%s, since %v", name, why)
	return nil
}
