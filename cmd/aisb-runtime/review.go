package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
)

func reviewCommand() *cobra.Command {
	return parentCommand("review", "Show, apply or discard the changes that --review holds",
		reviewDiffCommand(), reviewApplyCommand(), reviewDiscardCommand(), reviewListCommand())
}

// onReview adapts a verb whose arguments are [ID] [--] [PATH...]. It gets absolute paths.
func onReview(run func(r *review.Review, paths []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := prepareForPaths(args); err != nil {
			return err
		}
		here, _ := unix.Getwd() // without one, an id will do
		r, paths, err := findReview(here, args, cmd.ArgsLenAtDash())
		if d, ok := errors.AsType[review.Damaged](err); ok && cmd.Name() == "discard" && len(paths) == 0 {
			return discardDamaged(d)
		}
		if err != nil {
			return err
		}
		defer r.Close()
		err = run(r, absolutePaths(here, r.Project(), paths))
		for _, notice := range r.Notices {
			logrus.Warn(notice)
		}
		return err
	}
}

func findReview(here string, args []string, dash int) (_ *review.Review, paths []string, err error) {
	reviews, damaged := review.List()
	// Those of this project come first, since projects may use the same names.
	isHere := func(r *review.Review) bool { return files.Within(here, r.Project()) }
	own := slices.DeleteFunc(slices.Clone(reviews), func(r *review.Review) bool { return !isHere(r) })
	if len(args) > 0 && dash != 0 {
		isNamed := func(r *review.Review) bool { return slices.Contains(r.Runs, args[0]) }
		if i := slices.IndexFunc(own, isNamed); i >= 0 {
			return own[i], args[1:], nil
		}
		other := slices.IndexFunc(reviews, isNamed)
		for _, d := range damaged {
			if d.ID() == args[0] && (other < 0 || d.IsAround(here)) {
				return nil, args[1:], d
			}
		}
		if other >= 0 {
			return reviews[other], args[1:], nil
		}
		if dash == 1 || len(own) == 0 {
			return nil, nil, fmt.Errorf("%s has no pending review\n"+
				"hint: aisb-runtime review ls lists them; a run that changed nothing leaves none", args[0])
		}
	}
	if len(own) == 0 {
		if i := slices.IndexFunc(damaged, func(d review.Damaged) bool { return d.IsAround(here) }); i >= 0 {
			return nil, args, damaged[i]
		}
		return nil, nil, errNoReview
	}
	return own[0], args, nil
}

var errNoReview = errors.New("no review is pending in this directory\n" +
	"hint: a run that changed nothing leaves none; aisb-runtime review ls lists those of other projects")

func reviewListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls [flags]", Short: "List the pending reviews",
		Example: "  aisb-runtime review ls", Args: arguments(0, 0),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error {
		type entry struct {
			ID      string    `json:"id"`
			Project string    `json:"project"`
			Runs    []string  `json:"runs"`
			LastRun time.Time `json:"lastRun"`
			Running bool      `json:"running"`
		}
		reviews, damaged := review.List()
		for _, d := range damaged {
			logrus.Warn(d)
		}
		entries := make([]entry, len(reviews))
		for i, r := range reviews {
			entries[i] = entry{r.ID(), r.Project(), r.Runs, r.Updated, r.Busy()}
		}
		if *asJSON {
			return printJSON(entries)
		}
		table := newTable("ID\tLAST RUN\tRUNNING\tPROJECT")
		for _, e := range entries {
			fmt.Fprintf(table, "%s\t%s\t%v\t%s\n",
				e.ID, localTime(e.LastRun), e.Running, printable(e.Project))
		}
		return table.Flush()
	}
	return cmd
}

// listChanges words some changes for a message, under a heading.
func listChanges(heading string, changes []review.Change) string {
	paths := make([]string, len(changes))
	for i, c := range changes {
		paths[i] = c.Path
		if contested := c.Contested(); len(contested) > 0 {
			paths[i] += fmt.Sprintf(", where both sides have staged %.200s", strings.Join(contested, ", "))
		}
	}
	return listLines(heading, paths)
}

func where(changes []review.Change, keep func(review.Change) bool) []review.Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c review.Change) bool { return !keep(c) })
}
