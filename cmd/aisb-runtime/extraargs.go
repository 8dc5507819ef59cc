package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// extraFlags returns the policy flags in AISB_EXTRA_ARGS, which only a sandbox takes.
func extraFlags(door spec.Door) ([]spec.Flag, error) {
	text := os.Getenv(spec.ExtraArgs)
	if door != spec.DoorSandbox || text == "" {
		return nil, nil
	}
	words, err := shellquote.Split(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w\nhint: quote its words as for a shell", spec.ExtraArgs, err)
	}
	cmd := &cobra.Command{Use: "sandbox"}
	(&cobra.Command{Use: "aisb-runtime"}).AddCommand(cmd) // for the hints
	flags := addKeyFlags(cmd, func(key spec.Key) bool { return !key.BundleOnly })
	if err := cmd.Flags().Parse(words); err != nil {
		return nil, fmt.Errorf("%s, which takes policy flags: %w", spec.ExtraArgs, explainFlag(cmd, err))
	}
	if cmd.Flags().NArg() > 0 {
		return nil, errors.New(spec.ExtraArgs + " holds a word that is not a flag\n" +
			"hint: it takes policy flags alone, such as --allow 'GET example.com/**'")
	}
	return flags.given, nil
}

// describeFlags writes flags for a person, without any value that could hold a password.
func describeFlags(flags []spec.Flag) string {
	var words []string
	for _, f := range flags {
		value := shellquote.Join(f.Value)
		if strings.Contains(f.Value, "@") && strings.Contains(f.Value, ":") {
			value = "..."
		}
		words = append(words, "--"+f.Name+"="+value)
	}
	return strings.Join(words, " ")
}
