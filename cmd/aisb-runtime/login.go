package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/agent"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func loginCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "login AGENT [ARGUMENT...]",
		Short: "Log claude, codex or pi in once, for every project",
		Long: "Run an agent's subscription login, with no project and an empty home, and store its tokens.\n" +
			"Sandboxes get stand-ins for them, which the gate swaps and refreshes. The arguments are the agent's.",
		Example: "  aisb-runtime login claude\n  aisb-runtime login codex --device-auth\n" +
			"  aisb-runtime login pi openai-codex",
		Args: arguments(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error { return g.logIn(cmd.Context(), args[0], args[1:]) },
	}
	cmd.Flags().SetInterspersed(false)
	cmd.AddCommand(loginListCommand(), loginRemoveCommand())
	return cmd
}

func (g *globals) logIn(ctx context.Context, name string, args []string) error {
	login, err := agent.PlanLogin(name, args)
	if err != nil {
		return err
	}
	r := launch.Request{Door: spec.DoorSandbox, Name: "login-" + randomID(), Terminal: stdio.Interactive()}
	if r, err = g.request(r, &policyFlags{}); err != nil {
		return err
	}
	for _, port := range r.ForLogin(login) {
		logrus.Warnf("port %d is in use, so a browser cannot hand the login back by it\n"+
			"hint: end the other login, or choose the agent's way with a code", port)
	}
	began := time.Now()
	c, err := start(ctx, r, launch.IO{})
	if err != nil {
		return err
	}
	ended := wait(c, false)
	if stored, err := logins.Default().Read(login.Name); err == nil && stored.Created.After(began) {
		logrus.Infof("the login %s is stored; aisb-runtime sandbox %s uses it in every project", login.Name, name)
		return nil
	}
	if errors.Is(ended, exitStatus(0)) {
		return errors.New("the agent made no subscription login, so none was stored\n" +
			"hint: an API key needs no login: export it, and the gate keeps it")
	}
	logrus.Error("no login was stored")
	return ended
}

func loginListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ls [flags]",
		Short:   "List the stored logins",
		Example: "  aisb-runtime login ls",
		Args:    arguments(0, 0),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		type row struct {
			Name      string    `json:"name"`
			Created   time.Time `json:"created"`
			Refreshed time.Time `json:"refreshed"`
		}
		names, problems := logins.Default().Names()
		all := []row{}
		for _, name := range names {
			if login, err := logins.Default().Read(name); err != nil {
				problems = errors.Join(problems, err)
			} else {
				all = append(all, row{name, login.Created, login.Refreshed})
			}
		}
		if *asJSON {
			return errors.Join(printJSON(all), problems)
		}
		table := newTable("NAME\tCREATED\tREFRESHED")
		for _, r := range all {
			fmt.Fprintf(table, "%s\t%s\t%s\n", printable(r.Name),
				localTime(r.Created), localTime(r.Refreshed))
		}
		return errors.Join(table.Flush(), problems)
	}
	return cmd
}

func loginRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm NAME...",
		Short:   "Remove a stored login, or all those of an agent",
		Example: "  aisb-runtime login rm claude",
		Args:    arguments(1, -1),
		RunE: func(_ *cobra.Command, names []string) (err error) {
			for _, name := range names {
				err = errors.Join(err, removeLogins(name))
			}
			return err
		},
	}
}

func removeLogins(name string) error {
	stored, err := logins.Default().Names()
	stored = slices.DeleteFunc(stored, func(other string) bool {
		return other != name && !slices.Contains(agent.LoginsOf(name), other)
	})
	if len(stored) == 0 && err == nil {
		return fmt.Errorf("there is no login %q\nhint: aisb-runtime login ls lists them", name)
	}
	for _, login := range stored {
		err = errors.Join(err, logins.Default().Remove(login))
	}
	return err
}
