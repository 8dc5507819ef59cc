//go:build manpages

package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// Only make dist has this verb, so that the released binary need not link a formatter.
func init() {
	toolCommands = append(toolCommands, &cobra.Command{
		Use: "manpages DIR", Hidden: true, Args: arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cmd.Root().DisableAutoGenTag = true
			return doc.GenManTree(cmd.Root(),
				&doc.GenManHeader{Section: "1", Source: "aisb-runtime " + version, Manual: "User Commands"}, args[0])
		},
	})
}
