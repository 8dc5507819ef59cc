package seed

import (
	"fmt"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// dropCommands leaves out each setting of a file that runs a command which may hold a key, except
// among the hooks and the servers, which have been checked. It fails if such a setting is a guard.
func (b *Bridge) dropCommands(file string, settings Object, source Source) (lost error) {
	var visit func(key string, value any) any
	isDropped := func(key string, value any) bool {
		err := checkSetting(key, value)
		if err == nil {
			return false
		}
		if source.covers(key) {
			lost = lostGuard(key+" in "+file, err)
		}
		b.leaveOut("from %s: %s, since %v", file, key, err)
		return true
	}
	visitTable := func(prefix string, table Object) {
		for _, name := range keys(table) {
			switch key := prefix + name; {
			case key == source.Hooks, key == source.Servers:
			case isDropped(key, table[name]):
				delete(table, name)
			default:
				table[name] = visit(key, table[name])
			}
		}
	}
	visit = func(key string, value any) any {
		items, isList := value.([]any)
		if !isList {
			visitTable(key+".", asObject(value))
			return value
		}
		kept := []any{}
		for i, item := range items {
			if below := fmt.Sprint(key, ".", i); !isDropped(below, item) {
				kept = append(kept, visit(below, item))
			}
		}
		return kept
	}
	visitTable("", settings)
	return lost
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
