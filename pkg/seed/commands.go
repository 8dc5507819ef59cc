package seed

import (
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
