package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
)

func reviewApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [flags] [ID] [--] [PATH...]",
		Short: "Make the held changes in the project: all, or those at the paths",
		Long: "Make the held changes in the project. Edits that the host made to other parts of a file are kept.\n" +
			"If one change conflicts with the host's, none is made.\n" +
			"Git's hooks and configuration are held back unless a PATH names them.",
		Example: "  aisb-runtime review apply\n  aisb-runtime review apply -- src README.md",
	}
	force := cmd.Flags().Bool("force", false, "overwrite what has changed on the host, at the paths that are named")
	markers := cmd.Flags().Bool("markers", false, "write conflicts to their files between markers, as git does")
	noUndo := cmd.Flags().Bool("no-undo", false, "take no checkpoint, so that this cannot be undone")
	branch := cmd.Flags().String("branch", "",
		"only put the sandbox's commits on a new branch of this `NAME`, for you to merge")
	asJSON := cmd.Flags().Bool("json", false, "print what was applied and what remains as JSON")
	cmd.RunE = onReview(func(r *review.Review, paths []string) error {
		if *force && len(paths) == 0 {
			return errors.New("--force needs the paths to overwrite\nhint: aisb-runtime review apply --force -- PATH")
		}
		if *force && *markers {
			return errors.New("--force contradicts --markers\nhint: apply the paths for each in turn")
		}
		if *branch != "" && (len(paths) > 0 || *asJSON) {
			return errors.New("--branch takes whole commits, and reports nothing\nhint: drop the paths and --json")
		}
		if err := r.Take(); err != nil {
			return err
		}
		chosen, held, err := selectChanges(r, paths)
		if err != nil {
			return err
		}
		for i, c := range chosen {
			if *force {
				chosen[i] = c.Forced()
			} else if *markers {
				chosen[i] = c.WithMarkers()
			}
		}
		if *branch != "" {
			if err = r.Branch(chosen, *branch); err == nil {
				logrus.Infof("the sandbox's commits are on the branch %s\n"+
					"hint: git merge %[1]s; then review apply brings what was not committed", *branch)
			}
			return err
		}
		if err := checkConflicts(r, chosen, *force); err != nil {
			return err
		}
		applied, err := r.Apply(chosen, *noUndo)
		if err != nil {
			return err
		}
		reportApplied(applied)
		reportRisks(applied.Made, held)
		reportRemaining(r, applied.Remaining)
		if *asJSON {
			err = printJSON(map[string][]review.Change{"applied": list(applied.Made), "remaining": list(applied.Remaining)})
		}
		return errors.Join(err, explainRefused(applied))
	})
	return cmd
}

func reportApplied(a review.Applied) {
	logrus.Infof("applied %s", review.Count(len(a.Made)))
	if merged := where(a.Made, isMerged); len(merged) > 0 {
		logrus.Info(listChanges("merged with the host's edits:", merged))
	}
	if marked := where(a.Made, func(c review.Change) bool { return c.Marked }); len(marked) > 0 {
		logrus.Warn(listChanges("these now have conflict markers, for you to resolve:", marked))
	}
	for _, c := range where(a.Made, func(c review.Change) bool { return c.InGit && c.Path == ".git/HEAD" }) {
		logrus.Infof("HEAD %s; what you have committed elsewhere meanwhile shows in git status", printable(c.DescribeRef()))
	}
	if len(a.Unkept) > 0 {
		logrus.Warn(listLines("too large for the checkpoint, so undo cannot put these back:", a.Unkept))
	}
	if a.Checkpoint != "" {
		logrus.Info("hint: to take it back: aisb-runtime undo " + a.Checkpoint)
	}
}

func explainRefused(a review.Applied) error {
	var changed, denied []string
	for _, r := range a.Refused {
		if r.IsDenied() {
			denied = append(denied, r.Path)
		} else {
			changed = append(changed, r.Path+": "+r.Why.Error())
		}
	}
	var errs []error
	if len(changed) > 0 {
		errs = append(errs, errors.New(listLines("these changed while the others were applied, and are left alone:", changed)+
			"\nhint: run review apply again"))
	}
	if len(denied) > 0 {
		errs = append(errs, errors.New(listLines("left alone, since you may not replace them:", denied)+
			"\nhint: have their directories made writable for you, and run review apply again"))
	}
	return errors.Join(errs...)
}

func checkConflicts(r *review.Review, chosen []review.Change, force bool) error {
	conflicts := where(chosen, isConflict)
	if !force || slices.ContainsFunc(chosen, review.Change.IsHistory) {
		if err := checkSwitched(r, conflicts, slices.ContainsFunc(chosen, review.Change.IsHistory)); err != nil {
			return err
		}
	}
	refusal := listChanges("nothing was applied, because these have changed on the host meanwhile:", conflicts)
	taken := where(conflicts, func(c review.Change) bool { return c.CheckedOutIn() != "" })
	switch {
	case len(taken) > 0:
		return fmt.Errorf("%s\nhint: you have since checked out that branch in %s; switch away from it there, "+
			"or leave it as it is with review discard -- %s", refusal, taken[0].CheckedOutIn(), taken[0].Path)
	case slices.ContainsFunc(conflicts, review.Change.IsHistory):
		return errors.New(refusal + "\nhint: both sides have committed; " + mergeHint(r) +
			"\nhint: or keep the host's refs and index with review discard -- .git, and apply only the files")
	case len(conflicts) > 0 && !force:
		if slices.ContainsFunc(conflicts, review.Change.CanMark) {
			refusal += "\nhint: get both versions between markers with review apply --markers"
		}
		return errors.New(refusal + "\n" +
			"hint: keep the host's with review discard -- PATH, " +
			"or take the sandbox's with review apply --force -- PATH")
	}
	return nil
}

// checkSwitched refuses to put the sandbox's commits on one branch and their files on another.
func checkSwitched(r *review.Review, conflicts []review.Change, hasCommits bool) error {
	for _, c := range conflicts {
		from := c.SwitchedFrom()
		if from == "" {
			continue
		}
		name, isBranch := strings.CutPrefix(from, "ref: refs/heads/")
		back, where := []string{"git", "switch", name}, "the host"
		if !isBranch {
			back = slices.Insert(back, 2, "--detach")
		}
		if c.WorkTree() != r.Project() {
			back, where = slices.Insert(back, 1, "-C", c.WorkTree()), c.WorkTree()+" on the host"
		}
		other := "or apply only the files here, after review discard -- " + c.Path
		if hasCommits {
			other = "or stay here, and " + mergeHint(r)
		}
		return fmt.Errorf("nothing was applied, because %s has switched away from %s, where the sandbox began\n"+
			"hint: go back with %s, and run review apply again\nhint: %s",
			printable(where), printable(name), printable(shellquote.Join(back...)), printable(other))
	}
	return nil
}

func mergeHint(r *review.Review) string {
	if r.AwaitsMerge() {
		return "git merge the branch that --branch made, then run review apply again"
	}
	return "keep both with review apply --branch NAME, then git merge NAME, then review apply"
}

func reviewDiscardCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "discard [ID] [--] [PATH...]",
		Short:   "Drop the held changes: all, or those at the paths",
		Example: "  aisb-runtime review discard\n  aisb-runtime review discard -- package-lock.json",
		RunE: onReview(func(r *review.Review, paths []string) error {
			if err := r.Take(); err != nil {
				return err
			}
			if len(paths) == 0 || slices.Contains(paths, r.Project()) {
				err := r.Remove()
				if err == nil {
					logrus.Infof("discarded the review %s of %s", r.ID(), r.Project())
				}
				return err
			}
			if err := r.Open(); err != nil {
				return err
			}
			remaining, err := r.Discard(paths)
			reportRemaining(r, remaining)
			return err
		}),
	}
}

func discardDamaged(d review.Damaged) error {
	r := review.At(d.Dir)
	if err := r.Take(); err != nil {
		return err
	}
	defer r.Close()
	if err := r.Remove(); err != nil {
		return err
	}
	logrus.Infof("discarded the damaged review %s", d.ID())
	return nil
}

func reportRemaining(r *review.Review, remaining []review.Change) {
	if len(remaining) > 0 {
		logrus.Infof("the review %s still holds %s", r.ID(), review.Count(len(remaining)))
	}
}
