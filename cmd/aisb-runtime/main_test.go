package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
)

// Each example must also parse, and so have no flag that is gone.
func TestEveryVerbHasAnExample(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		if cmd.Hidden {
			return
		}
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, example, _ := strings.Cut(line, "aisb-runtime ")
			args, err := shellquote.Split(example)
			verb, rest, findErr := rootCommand().Find(args)
			if err != nil || findErr != nil ||
				verb.ParseFlags(slices.DeleteFunc(rest, func(arg string) bool { return arg == "--help" })) != nil {
				t.Errorf("%s: the example %q does not parse", cmd.CommandPath(), line)
			}
		}
		for _, child := range cmd.Commands() {
			check(child)
		}
	}
	check(rootCommand())
}
