package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/workspace"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func homeCommand(g *globals) *cobra.Command {
	return parentCommand("home", "List, show and remove the homes that sandboxes keep",
		homeListCommand(), homeShowCommand(g), homeRemoveCommand(), homePruneCommand())
}

func homeListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [flags]",
		Short:   "List the homes",
		Example: "  aisb-runtime home ls",
		Args:    arguments(0, 0),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		names, err := home.Names()
		if err != nil {
			return err
		}
		reports := make([]home.Report, len(names))
		for i, name := range names {
			if reports[i], err = home.Describe(name); err != nil {
				return err
			}
		}
		if *asJSON {
			return printJSON(reports)
		}
		table := newTable("NAME\tSIZE\tLAST USED\tSANDBOXES\tLOGINS\tPROJECT")
		for _, r := range reports {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\t%s\n", r.Name, units.BytesSize(float64(r.Bytes)), lastUsed(r),
				len(r.UsedBy), len(r.Logins), printable(projectOf(r)))
		}
		return table.Flush()
	}
	return cmd
}

func homeShowCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "show [flags] [NAME]",
		Short:   "Show where a home is, which of its files hold a login, and who changed its start-up files",
		Example: "  aisb-runtime home show\n  aisb-runtime home show --json work",
		Args:    arguments(0, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			request, err := g.request(launch.Request{Door: spec.DoorSandbox}, &policyFlags{})
			if err != nil {
				return err
			}
			project, err := workspace.Project(request.Policy)
			if err != nil {
				return err
			}
			args = []string{cmp.Or(request.Policy.HomeVolume, home.NameFor(home.ProjectOf(project.Dir)))}
		}
		r, err := home.Describe(args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(r)
		}
		return printHome(r)
	}
	return cmd
}

func printHome(r home.Report) error {
	table, row := labelledTable()
	row("home", r.Name)
	row("project", projectOf(r))
	row("path", r.Path)
	row("size", units.BytesSize(float64(r.Bytes)))
	row("last used", lastUsed(r))
	rows(row, "in use by", r.UsedBy)
	for _, login := range r.Logins {
		row("login", "~/"+login.Path+"\t"+login.Of)
	}
	for _, file := range r.Startup {
		by := "from the host"
		if len(file.ChangedUnder) > 0 {
			by = "last changed under " + strings.Join(file.ChangedUnder, " or ")
		}
		row("start-up", "~/"+file.Path+"\t"+by)
	}
	return table.Flush()
}

func projectOf(r home.Report) string {
	if r.ProjectGone {
		return r.Project + " (gone)"
	}
	return cmp.Or(r.Project, "any")
}

func lastUsed(r home.Report) string {
	if r.LastUsed.IsZero() {
		return "never"
	}
	return localTime(r.LastUsed)
}

func homeRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME...",
		Short:   "Remove homes, with the logins in them",
		Example: "  aisb-runtime home rm work",
		Args:    arguments(1, -1),
		RunE: func(_ *cobra.Command, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, home.Remove(name))
			}
			return err
		},
	}
}

func homePruneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "prune [flags]",
		Short:   "Remove the homes whose project is gone",
		Example: "  aisb-runtime home prune --dry-run",
		Args:    arguments(0, 0),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "only list them")
	cmd.RunE = func(*cobra.Command, []string) error {
		verb := "removed"
		if *dryRun {
			verb = "would remove"
		}
		return home.Prune(*dryRun, func(name, project string) {
			fmt.Printf("%s %s, the home of %s\n", verb, name, printable(project))
		})
	}
	return cmd
}
