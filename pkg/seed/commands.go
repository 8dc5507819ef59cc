package seed

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// dropCommands leaves out each setting of a file that runs a command which may hold a key, except below some keys.
func (b *Bridge) dropCommands(file string, settings Object, checked ...string) {
	var visit func(o Object, name, prefix string)
	visit = func(o Object, name, prefix string) {
		if err := checkSetting(name, o[name]); err != nil {
			delete(o, name)
			b.leaveOut("from %s: %s, since %v", file, prefix+name, err)
		}
		for _, below := range keys(o.child(name)) {
			visit(o.child(name), below, prefix+name+".")
		}
	}
	for _, name := range keys(settings) {
		if !slices.Contains(checked, name) {
			visit(settings, name, "")
		}
	}
}

// checkSetting is checkCommand for a setting that is a command by its name, or a table with one. Such a
// table goes whole: an agent may refuse a part of one.
func checkSetting(name string, value any) error {
	if table := asObject(value); table != nil {
		if err := checkCommand(table); err != nil {
			return err
		}
		return checkEnv(table)
	}
	if strings.HasSuffix(strings.TrimSuffix(name, "Prefix"), "Command") || strings.HasSuffix(name, "_command") {
		return checkCommand(Object{"command": value})
	}
	return nil
}

// checkEnv fails for the variables of a program, if one may have a key for its value.
func checkEnv(program Object) error {
	for _, env := range []Object{program.child("env"), program.child("environment")} {
		for _, name := range keys(env) {
			if !keyscan.IsPlainSetting(name, fmt.Sprint(env[name])) {
				return fmt.Errorf("its %s may be a key\nhint: have it name a variable, and pass that with --env", name)
			}
		}
	}
	return nil
}

const lostRules = "the rules in %s that allow a command which may hold a key, so the agent asks again\n" +
	"hint: allow those inside"

// dropAllowRules checks a list of TOOL(COMMAND), in which "always allow" saves a command as it was run.
func (l *loader) dropAllowRules(o Object, key string, shells ...string) {
	mayHoldKey := func(item any) bool {
		rule, _ := item.(string)
		tool, command, _ := strings.Cut(strings.TrimSuffix(rule, ")"), "(")
		return keyscan.InCommand(rule) || keyscan.HasRandomWord(rule) ||
			slices.Contains(shells, tool) && !keyscan.IsPlainCommand(withoutWildcards(command))
	}
	if slices.ContainsFunc(o.list(key), mayHoldKey) {
		o[key] = slices.DeleteFunc(o.list(key), mayHoldKey)
		l.leaveOut(lostRules, "the setting "+key)
	}
}

func withoutWildcards(command string) string {
	return strings.NewReplacer(":*", "", "*", "").Replace(command)
}

// dropCodexAllowRules is dropAllowRules for the lines that Codex adds to its rules.
func (l *loader) dropCodexAllowRules() error {
	i := slices.IndexFunc(l.Files, func(f File) bool { return f.Name == "rules/default.rules" })
	if i < 0 {
		return nil
	}
	f := l.Files[i]
	data, err := f.read()
	kept := strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool {
		pattern, isAllowed := strings.CutSuffix(strings.TrimSpace(line), `, decision="allow")`)
		var words []string
		if !isAllowed || json.Unmarshal([]byte(strings.TrimPrefix(pattern, "prefix_rule(pattern=")), &words) != nil {
			return false
		}
		for i, word := range words {
			words[i] = quoteIfNeeded(word)
		}
		return !keyscan.IsPlainCommand(strings.Join(words, " "))
	}), "")
	if kept != string(data) {
		l.Files[i] = File{Name: f.Name, Suffix: kept, Stamp: digest([]byte(kept)), Forced: true}
		l.leaveOut(lostRules, f.Source)
	}
	return err
}
