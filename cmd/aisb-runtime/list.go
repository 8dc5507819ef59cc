package main

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func listCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [flags]",
		Short:   "List the containers under --root",
		Example: "  aisb-runtime list",
		Args:    arguments(0, 0),
	}
	wantsJSON := addFormatFlags(cmd)
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only the ids")
	cmd.RunE = func(*cobra.Command, []string) error {
		asJSON, err := wantsJSON()
		if err != nil {
			return err
		}
		states, err := g.states()
		switch {
		case err != nil:
			return err
		case *quiet:
			for _, s := range states {
				fmt.Println(s.ID)
			}
			return nil
		case asJSON:
			return printJSONLine(states)
		}
		table := tabwriter.NewWriter(os.Stdout, 12, 1, 3, ' ', 0)
		fmt.Fprintln(table, "ID\tPID\tSTATUS\tBUNDLE\tCREATED\tOWNER")
		for _, s := range states {
			fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\n",
				s.ID, s.Pid, s.Status, printable(s.Bundle), s.Created.Format(time.RFC3339Nano), s.Owner)
		}
		return table.Flush()
	}
	return cmd
}

func (g *globals) states() (states []containerState, err error) {
	uid := strconv.Itoa(os.Geteuid())
	owner := "#" + uid
	if account, err := user.LookupId(uid); err == nil {
		owner = account.Username
	}
	containers, err := launch.List(g.root)
	for _, c := range containers {
		state, err := stateOf(c)
		if err != nil {
			continue // deleted meanwhile
		}
		state.Owner = owner // only the caller's own are listed
		states = append(states, state)
	}
	return states, err
}
