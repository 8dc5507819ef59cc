package seed

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/internal/lazyregexp"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// hooksDir is where users keep the scripts of hooks, in the agent's directory.
const hooksDir = "hooks"

// isHookScript reports whether a file lies among the hooks' scripts. The settings say which of those guard.
func (a Agent) isHookScript(name string) bool {
	return firstSegment(name) == hooksDir && len(a.GuardEvents) > 0
}

// adaptHooks leaves out the hooks of a file that cannot run inside, and fails if one of those is a guard.
// Claude Code, Codex and gemini-cli all list them by event, in groups.
func (l *loader) adaptHooks(file string, events Object) error {
	for _, event := range keys(events) {
		for i, group := range events.list(event) {
			if err := l.adaptGroup(hookPosition{file: file, event: event, group: i}, asObject(group)); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}

func (l *loader) adaptGroup(at hookPosition, group Object) error {
	isGuard, kept := slices.Contains(l.GuardEvents, at.event), []any{}
	for i, item := range group.list("hooks") {
		at.hook = i
		hook, original := asObject(item), asObject(clone(item))
		err := l.adaptHook(hook, isGuard)
		if err == nil && !l.isPublished(at.file) {
			err = checkCommand(original)
		}
		if err == nil {
			err = l.carryTrust(at, len(kept), group["matcher"], original, hook)
		}
		switch {
		case err == nil:
			kept = append(kept, item)
			l.Seal.HasGuard = l.Seal.HasGuard || isGuard
			l.guarding[at.file] = l.guarding[at.file] || isGuard
		case isGuard:
			return lostGuard("a "+at.event+" hook", err)
		default:
			l.leaveOut("a %s hook, since %v", at.event, err)
		}
	}
	if group != nil {
		group["hooks"] = kept
	}
	return nil
}

// isPublished reports whether a file of hooks is a plugin's or an extension's, and so not written by the user.
func (l *loader) isPublished(file string) bool { return filepath.Dir(file) != l.dir }

// adaptPluginFile handles the hooks and the MCP servers of a plugin or an extension, in a file
// that the container is shown or gets a copy of.
func (l *loader) adaptPluginFile(path string) error {
	file, err := readSettings(path, false)
	if err != nil {
		return err
	}
	original := file.encode()
	// A manifest may have a list of such tables, or of whole files.
	for _, item := range append(file.list("hooks"), file["hooks"]) {
		for _, events := range []Object{asObject(item), asObject(item).child("hooks")} {
			if err := l.adaptHooks(path, events); err != nil {
				return err
			}
		}
	}
	l.adaptPluginServers(path, file)
	text := file.encode()
	switch i := slices.IndexFunc(l.Files, func(f File) bool { return f.Source == path }); {
	case bytes.Equal(text, original):
	case i >= 0:
		l.Files[i] = File{Name: l.Files[i].Name, Suffix: string(text), Stamp: digest(text), Forced: true}
	case l.Shows(path):
		l.replace(path, text)
	}
	return nil
}

// failClosed runs a guard. Agents take any status but 2 for consent, also that of a shell that lacks the program.
// Codex does so for 2 as well, unless it is given a reason.
const failClosed = "( %s\n); s=$?; case $s in 126|127) echo 'the guard could not start' >&2; s=2;; esac; exit $s"

var urlInCommand = lazyregexp.New(`https?://[^\s"'/?#]+`)

// adaptHook makes a hook name its files as the container does. It fails if that lacks something for it.
func (l *loader) adaptHook(hook Object, isGuard bool) error {
	command := hook.text("command")
	text := command + " " + hook.text("url")
	if (keyscan.InCommand(text) || keyscan.InURL(text)) && !strings.Contains(command, keyscan.Waiver) {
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
	switch {
	case !isGuard:
		hook["command"] = adapted
	case hook["args"] == nil:
		hook["command"] = fmt.Sprintf(failClosed, adapted)
	default: // the agent would start it without a shell
		hook["command"] = "/bin/sh"
		hook["args"] = append([]any{"-c", fmt.Sprintf(failClosed, `"$0" "$@"`), adapted}, hook.list("args")...)
	}
	return err
}

// pathInCommand matches a word that is a path, after what precedes it.
var pathInCommand = lazyregexp.New(`(^|[\s"'=>]+)((?:~|\$HOME"?|\$\{HOME\}"?)?/[^\s"';|&<>()]+)`)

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
	if err := l.checkOmitted(path); err != nil {
		return word, err
	}
	if name, isInDir := strings.CutPrefix(path+"/", l.dir+"/"); isInDir && l.isCopied(path) {
		inHome := filepath.Join(l.Dir, name)
		inside = filepath.Join(l.ContainerHome, inHome)
		if word != path && path == filepath.Join(l.Home, inHome) {
			inside = word // ~ leads to the copy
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
	hint := "add --tool %s"
	if isDir(path) {
		hint = "add --mount %s"
	} else if _, err := exec.LookPath(path); err != nil && !isScript(path) {
		// A guard may name the very file that it protects.
		hint = "if the agent may read that too, add --tool %s; if it is only named, " +
			"put the command in a script among the agent's hooks"
	}
	return fmt.Errorf("the sandbox lacks %s\nhint: "+hint, path, quoteIfNeeded(path))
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

// mayListHooks reports whether a plugin's file is its manifest, or is named like a file of hooks.
func mayListHooks(name string) bool {
	return name == "plugin.json" || filepath.Ext(name) == ".json" && strings.Contains(name, "hook")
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
		case entry.IsDir() || !isScript(name) && !mayListHooks(entry.Name()):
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
