package main

import (
	"errors"
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
)

func reviewApplyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "apply [flags] [ID] [--] [PATH...]",
		Short: "Make the held changes in the project: all, or those at the paths",
		Long: "Make the held changes in the project. If one of them meets a change on the host, none is made.\n" +
			"Git's hooks and configuration are held back unless a PATH names them.",
		Example: "  aisb-runtime review apply\n  aisb-runtime review apply -- src README.md",
	}
	force := cmd.Flags().Bool("force", false, "overwrite what has changed on the host, at the paths that are named")
	branch := cmd.Flags().String("branch", "",
		"only put the sandbox's commits on a new branch of this `NAME`, for you to merge")
	asJSON := cmd.Flags().Bool("json", false, "print what was applied and what remains as JSON")
	cmd.RunE = onReview(func(r *review.Review, paths []string) error {
		if *force && len(paths) == 0 {
			return errors.New("--force needs the paths to overwrite\nhint: aisb-runtime review apply --force -- PATH")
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
		if *branch != "" {
			if err = r.Branch(chosen, *branch); err == nil {
				logrus.Infof("the sandbox's commits are on the branch %s\n"+
					"hint: git merge %[1]s; then apply any path that was not committed, and discard the rest", *branch)
			}
			return err
		}
		if err := checkConflicts(where(chosen, isConflict), *force); err != nil {
			return err
		}
		remaining, err := r.Apply(chosen)
		if err != nil {
			return err
		}
		logrus.Infof("applied %s", review.Count(len(chosen)))
		reportRisks(chosen, held)
		reportRemaining(r, remaining)
		if *asJSON {
			return printJSON(map[string][]review.Change{"applied": list(chosen), "remaining": list(remaining)})
		}
		return nil
	})
	return cmd
}

func checkConflicts(conflicts []review.Change, force bool) error {
	refusal := listChanges("nothing was applied, because these have changed on the host meanwhile:", conflicts)
	switch {
	case slices.ContainsFunc(conflicts, review.Change.IsHistory):
		return errors.New(refusal + "\n" +
			"hint: both sides have committed; keep both with review apply --branch NAME, then git merge NAME")
	case len(conflicts) > 0 && !force:
		return errors.New(refusal + "\n" +
			"hint: keep the host's with review discard -- PATH, " +
			"or take the sandbox's with review apply --force -- PATH")
	}
	return nil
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

func reportRemaining(r *review.Review, remaining []review.Change) {
	if len(remaining) > 0 {
		logrus.Infof("the review %s still holds %s", r.ID(), review.Count(len(remaining)))
	}
}
