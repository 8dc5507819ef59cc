package main

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/project"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
)

func reviewDiffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff [flags] [ID] [--] [PATH...]",
		Short: "Show the held changes as a patch",
		Long: "Show the held changes as git would.\n" +
			"Those in .git are summed up on standard error, and shown if a PATH names them.",
		Example: "  aisb-runtime review diff\n  aisb-runtime review diff --stat\n" +
			"  aisb-runtime review diff -- src .git/config",
	}
	stat := cmd.Flags().Bool("stat", false, "list the paths")
	asJSON := cmd.Flags().Bool("json", false, "list the paths as JSON")
	diff := onReview(func(r *review.Review, paths []string) error {
		if !r.Busy() { // a sandbox's work so far can be looked at too
			if err := r.Take(); err != nil {
				return err
			}
		}
		chosen, held, err := selectChanges(r, paths)
		all := slices.Concat(chosen, held)
		slices.SortFunc(all, func(a, b review.Change) int { return strings.Compare(a.Path, b.Path) })
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(list(all))
		}
		showGit := slices.ContainsFunc(paths, func(path string) bool { return strings.Contains(path+"/", "/.git/") })
		isSummedUp := func(c review.Change) bool {
			dir := filepath.Join(r.Project(), c.IgnoredIn)
			return c.IgnoredIn != "" && !slices.ContainsFunc(paths, func(path string) bool { return files.Within(path, dir) })
		}
		shown := where(all, func(c review.Change) bool { return (showGit || !c.InGit) && !isSummedUp(c) })
		// A slow reader, such as a pager, must not keep the review from others.
		r.Release()
		if *stat {
			printStat(shown)
		} else if err := printPatch(review.Patch(shown)); err != nil {
			return err
		}
		reportIgnored(where(all, isSummedUp))
		if err := reportGit(where(all, func(c review.Change) bool { return !showGit && c.InGit })); err != nil {
			logrus.Warn(err)
		}
		reportRisks(all, held)
		if merged := where(all, isMerged); len(merged) > 0 {
			logrus.Info(listChanges("these are shown merged with the host's edits:", merged))
		}
		if conflicts := where(all, isConflict); len(conflicts) > 0 {
			logrus.Warn(listChanges("these have changed on the host too:", conflicts))
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := diff(cmd, args)
		if !errors.Is(err, errNoReview) {
			return err
		}
		logrus.Info(err)
		if *asJSON {
			return printJSON([]review.Change{})
		}
		return nil
	}
	return cmd
}

func selectChanges(r *review.Review, paths []string) (chosen, held []review.Change, err error) {
	if err := r.Open(); err != nil {
		return nil, nil, err
	}
	changes, err := r.Changes()
	if err != nil {
		return nil, nil, err
	}
	r.MarkIgnored(changes)
	return review.Select(changes, paths)
}

func isConflict(c review.Change) bool { return c.Conflict }

func isMerged(c review.Change) bool { return c.Merged }

// reportIgnored gives each ignored directory a line.
func reportIgnored(changes []review.Change) {
	counts := map[string]map[string]int{}
	for _, c := range changes {
		if counts[c.IgnoredIn] == nil {
			counts[c.IgnoredIn] = map[string]int{}
		}
		if c.Type != review.Directory {
			counts[c.IgnoredIn][c.Change]++
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(counts)) {
		n := counts[dir]
		logrus.Infof("not shown, since git ignores it: %s/ (files: %d added, %d modified, %d deleted)",
			printable(dir), n["added"], n["modified"], n["deleted"])
	}
}

func printStat(changes []review.Change) {
	for _, c := range changes {
		if c.Type == review.Directory {
			c.Path += "/"
		}
		fmt.Printf("%-8s  %s\n", c.Change, printable(c.Path))
	}
}

// reportGit sums up the changes in git's own directories, and lists the refs with their commits.
func reportGit(changes []review.Change) error {
	if len(changes) == 0 {
		return nil
	}
	var lines []string
	for _, c := range changes {
		if !c.IsHistory() || c.Type == review.Directory || strings.Contains(c.Path, "/logs/") {
			continue
		}
		commits, err := c.Commits()
		if err != nil {
			return fmt.Errorf("list the commits of %s: %w\nhint: drop them with review discard -- %[1]s", c.Path, err)
		}
		lines = append(lines, c.Path+" "+c.DescribeRef())
		for _, commit := range commits {
			lines = append(lines, "  "+commit)
		}
	}
	heading := "not shown: " + review.Count(len(changes)) + " in .git"
	if len(lines) > 0 {
		heading += ", with these refs and commits:"
	}
	logrus.Info(listLines(heading, lines))
	return nil
}

// reportRisks names what the host may execute, and what apply holds back.
func reportRisks(changes, held []review.Change) {
	var paths []string
	for _, c := range changes {
		if c.MayExecute {
			paths = append(paths, c.Path)
		}
	}
	if len(paths) > 0 {
		logrus.Warn(project.ListExecutables(paths))
	}
	if own := where(changes, review.Change.StaysInside); len(own) > 0 {
		logrus.Warn(listChanges("held back from the host, and kept for this project's sandboxes:", own) +
			"\nhint: before you apply, read one with review diff -- PATH; name it in review apply to give it to the host")
	}
	if len(held) > 0 {
		logrus.Warn(listChanges("held back, since they are protected or could make git run a program:", held) +
			"\nhint: read one with review diff -- PATH, then name it in review apply, or drop it with review discard")
	}
}
