package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

func undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undo [flags] [ID] [--] [PATH...]",
		Short: "Put back what changed in the project during a run",
		Long: "Put back what changed during a run, by default this project's latest that changed anything.\n" +
			"What has changed since is left alone and named, and the exit status is then 1. An undo can be undone.",
		Example: "  aisb-runtime undo --dry-run\n  aisb-runtime undo\n  aisb-runtime undo box -- src .env",
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "print the patch, and change no file or ref")
	force := cmd.Flags().Bool("force", false, "also put back what has changed since the run")
	asList := cmd.Flags().Bool("list", false, "list what can be undone in this project")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		here, _ := unix.Getwd() // without one, an id will do
		if *asList {
			if len(args) > 0 || *dryRun || *force {
				return errors.New("--list takes nothing else\nhint: aisb-runtime undo --list")
			}
			return listCheckpoints(here)
		}
		if err := prepareForPaths(args); err != nil {
			return err
		}
		u, err := planUndo(here, args, cmd.ArgsLenAtDash(), *force)
		if err != nil {
			return err
		}
		defer u.Close()
		if *dryRun {
			err = showUndo(u)
		} else {
			err = doUndo(u)
		}
		return cmp.Or(err, reportNotUndone(u))
	}
	return cmd
}

const noCheckpointHint = "hint: aisb-runtime undo --list shows the runs that changed anything"

func planUndo(here string, args []string, dash int, force bool) (*checkpoint.Undo, error) {
	if dash > 1 {
		return nil, errors.New("only one id can come before --\nhint: aisb-runtime undo ID -- PATH")
	}
	if len(args) > 0 && dash != 0 {
		if c := checkpoint.Find(here, args[0]); c != nil {
			return checkpoint.PlanUndo(c, absolutePaths(here, c.Project, args[1:]), force)
		} else if dash == 1 {
			return nil, fmt.Errorf("%s has no checkpoint\n%s", args[0], noCheckpointHint)
		}
	}
	list, err := checkpoint.List(here)
	if err != nil {
		return nil, err
	}
	err = checkpoint.ErrNoChange
	var earlier *checkpoint.Checkpoint
	for _, c := range list {
		if c.Partial { // what it began is to be finished, not reversed
			continue
		}
		if c.IsOfEarlierProject() {
			earlier = cmp.Or(earlier, c)
			continue
		}
		var u *checkpoint.Undo
		u, err = checkpoint.PlanUndo(c, absolutePaths(here, c.Project, args), force)
		if !errors.Is(err, checkpoint.ErrNoChange) {
			return u, err
		}
	}
	if earlier != nil {
		return nil, fmt.Errorf("%w, since this directory is newer than %s\n"+
			"hint: to put those files here all the same: aisb-runtime undo %s", err, describeCheckpoint(earlier), earlier.Name)
	}
	return nil, fmt.Errorf("%w\n%s", err, noCheckpointHint)
}

func describeCheckpoint(c *checkpoint.Checkpoint) string {
	name := c.Name
	if c.For == checkpoint.ForRun {
		name = "the run " + name
	}
	if here, _ := unix.Getwd(); !files.Within(here, c.Project) {
		name += " in " + printable(c.Project)
	}
	return name + " of " + localTime(c.Time)
}

func showUndo(u *checkpoint.Undo) error {
	u.Unlock() // a slow reader, such as a pager, must not keep the project from others
	logrus.Info("this would undo " + describeCheckpoint(u.Of))
	if err := printPatch(u.Patch()); err != nil {
		return err
	}
	reportMovesAndGit(u)
	return nil
}

// reportMovesAndGit names what an undo puts back that a patch cannot show.
func reportMovesAndGit(u *checkpoint.Undo) {
	var moves []string
	for _, m := range u.Moves {
		moves = append(moves, m.String())
	}
	if len(moves) > 0 {
		logrus.Info(listLines("and moved back:", moves))
	}
	if lines := gitLines(u); len(lines) > 0 {
		logrus.Info(listLines("and in git:", lines))
	}
}

func gitLines(u *checkpoint.Undo) (lines []string) {
	short := func(value string) string {
		if gitdir.IsID(value) {
			return value[:12]
		}
		return cmp.Or(strings.TrimPrefix(value, gitdir.Symbolic), "none")
	}
	for _, c := range u.Git {
		line := c.Describe(u.Of.Project)
		switch c.Part {
		case checkpoint.Ref, checkpoint.Setting:
			line += fmt.Sprintf(": %s to %s", short(c.Before), short(c.After))
		case checkpoint.Stashes:
			line += fmt.Sprintf(": %d entries to %d", strings.Count(c.Before, "\n"), strings.Count(c.After, "\n"))
		}
		lines = append(lines, line)
	}
	return lines
}

func doUndo(u *checkpoint.Undo) error {
	own, err := u.Do()
	switch {
	case err != nil:
		return fmt.Errorf("%w\nhint: nothing is lost; mend that, and run this again", err)
	case own == nil:
		logrus.Info("nothing was put back of " + describeCheckpoint(u.Of))
		return nil
	}
	paths := "paths"
	if len(u.Edits) == 1 {
		paths = "path"
	}
	logrus.Infof("undid %s: %d %s put back", describeCheckpoint(u.Of), len(u.Edits), paths)
	reportMovesAndGit(u)
	logrus.Info("hint: to undo this in turn: aisb-runtime undo " + own.Name)
	return nil
}

// reportNotUndone names what an undo does not put back.
func reportNotUndone(u *checkpoint.Undo) error {
	var left []string
	for _, l := range u.Left {
		left = append(left, l.What+"; to remove: "+l.Command)
	}
	list := func(say func(...any), heading string, names []string) {
		if len(names) > 0 {
			say(listLines(heading, names))
		}
	}
	list(logrus.Info, "these are new, and stay, since a checkpoint does not cover them:", left)
	if len(u.Edits) > 0 {
		list(logrus.Warn, "these runs worked here at the same time, and what they changed then is included:", u.Overlapping)
	}
	list(logrus.Info, "left alone, since you committed them or checked them out during the run:", u.Committed)
	list(logrus.Warn, "left alone, since you committed them, and the run may have changed them too:", u.Unsure)
	if len(u.Unsure) > 0 {
		logrus.Info("hint: git diff HEAD shows that; to take your commit's version: git checkout HEAD -- PATH")
	}
	list(logrus.Warn, "these changed, and are not in the checkpoint:", u.Lost)
	list(logrus.Warn, "git has pruned what these had before the run, so that cannot be put back:", u.Pruned)
	list(logrus.Warn, "left alone, since they are too large for the undo's own checkpoint:", u.Large)
	if len(u.Denied) > 0 {
		logrus.Warn(listLines("left alone, since you may not replace them:", u.Denied))
		logrus.Info("hint: have their directories made writable for you, and run this again")
	}
	if len(u.Conflicts) > 0 && u.Of.Late {
		logrus.Warn(listLines("left alone, since nobody saw the run end, and these may have changed later:", u.Conflicts))
	} else if len(u.Conflicts) > 0 {
		logrus.Warn(listLines("left alone, since these conflict with later changes:", u.Conflicts))
	}
	if len(u.Conflicts)+len(u.Large)+len(u.Committed) > 0 {
		logrus.Infof("hint: to put one back all the same: aisb-runtime undo --force %s -- PATH", u.Of.Name)
	}
	if len(u.Conflicts)+len(u.Large)+len(u.Lost)+len(u.Pruned)+len(u.Denied)+len(u.Unsure) > 0 {
		return exitStatus(1)
	}
	return nil
}

func listCheckpoints(here string) error {
	list, err := checkpoint.List(here)
	table := newTable("ID\tBEGAN\tCHANGES\tPROJECT")
	for i, c := range list {
		id, changes := c.Name, fmt.Sprint(c.Count)
		if slices.ContainsFunc(list[:i], func(later *checkpoint.Checkpoint) bool { return later.Name == c.Name }) {
			id = c.ID
		}
		if c.IsOpen() {
			changes = "not known yet"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", id, localTime(c.Time), changes, printable(c.Project))
	}
	return errors.Join(table.Flush(), err)
}
