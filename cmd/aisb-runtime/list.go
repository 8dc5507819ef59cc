package main

import (
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func listCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [flags]",
		Short:   "List your containers and those of engines, or only those under --root",
		Example: "  aisb-runtime list",
		Args:    arguments(0, 0),
	}
	wantsJSON := addFormatFlags(cmd)
	quiet := cmd.Flags().BoolP("quiet", "q", false, "print only the ids, of those under --root")
	cmd.RunE = func(*cobra.Command, []string) error {
		asJSON, err := wantsJSON()
		if err != nil {
			return err
		}
		states, err := g.states(!*quiet)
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
		row := func(pod string, columns ...string) {
			if slices.ContainsFunc(states, func(s containerState) bool { return s.Pod != "" }) {
				columns = append(columns, pod)
			}
			fmt.Fprintln(table, strings.Join(columns, "\t"))
		}
		row("NAMESPACE\tPOD", "ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER")
		for _, s := range states {
			row(printable(s.Namespace+"\t"+s.Pod),
				s.ID, strconv.Itoa(s.Pid), s.Status, printable(s.Bundle), s.Created.Format(time.RFC3339Nano), s.Owner)
		}
		return table.Flush()
	}
	return cmd
}

func (g *globals) states(withEngines bool) (states []containerState, err error) {
	uid := strconv.Itoa(os.Geteuid())
	owner := "#" + uid
	if account, err := user.LookupId(uid); err == nil {
		owner = account.Username
	}
	containers, err := launch.List(g.root)
	if withEngines && !g.flags.Changed("root") {
		containers = append(containers, launch.ListOfEngines(g.root)...)
	}
	for _, c := range containers {
		state, err := stateOf(c)
		if err != nil {
			continue // deleted meanwhile
		}
		state.Owner = owner // only the caller's own are listed
		if pod := c.Pod(); pod != nil {
			state.Namespace, state.Pod = pod.Namespace, pod.Name
		}
		states = append(states, state)
	}
	return states, err
}
