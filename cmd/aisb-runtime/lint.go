package main

import (
	"fmt"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/lint"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func lintCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint [flags] [DIR]",
		Short: "Find likely secrets in the skills that sandboxes can read",
		Long: "Find likely secrets in DIR and in its git history, and say where they are, never what.\n" +
			"DIR is the directory that sandboxes see as ~/.agents unless you name another.\n\n" +
			"The exit status is 1 if there are any, or else 2 if something could not be read.",
		Example: "  aisb-runtime lint\n  aisb-runtime lint --json ./skills",
		Args:    arguments(0, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			request, err := g.request(launch.Request{Door: spec.DoorSandbox}, &policyFlags{})
			if err != nil {
				return err
			}
			args = []string{request.Policy.AgentsSource(request.Host)}
		}
		r, err := lint.Scan(args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			err = printJSON(r)
		} else {
			printFindings(r)
		}
		switch {
		case err != nil:
			return err
		case len(r.Findings) > 0:
			return exitStatus(1)
		case len(r.Unread) > 0:
			return exitStatus(2)
		}
		return nil
	}
	return cmd
}

func printFindings(r lint.Report) {
	for _, f := range r.Findings {
		line := f.Path
		if f.Line > 0 {
			line += fmt.Sprintf(":%d", f.Line)
		}
		line += ": " + f.Rule
		if f.Commit != "" {
			line += fmt.Sprintf(" (in history, commit %.12s)", f.Commit)
		} else if f.Object != "" {
			line += fmt.Sprintf(" (in history, object %.12s)", f.Object)
		}
		fmt.Println(printable(line))
	}
	for _, what := range r.Unread {
		logrus.Warn("not read: " + what)
	}
	logrus.Infof("likely secrets: %d; files read: %d; git objects read: %d", len(r.Findings), r.Files, r.Objects)
	if len(r.Findings) > 0 {
		logrus.Info("hint: revoke each real one; deleting its file leaves it in the history, which a sandbox can read")
	}
}
