package doctor

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/review"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/selftest"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func leftovers(root string) (found []Finding) {
	add := func(detail, fix string) { found = append(found, Finding{"leftovers", Warning, detail, fix}) }
	for _, left := range launch.Leftovers(root) {
		add(left.What, left.Fix)
	}
	dirs, _ := filepath.Glob(selftest.Leftovers()) // the pattern is valid
	for _, dir := range dirs {
		add(dir+" is from a self-test", "unless that still runs: rm -rf "+shellquote.Join(dir))
	}
	reviews, damaged := review.List()
	for _, d := range damaged {
		found = append(found, fromError("leftovers", Warning, d, ""))
	}
	for _, r := range reviews {
		if !r.Busy() {
			add("the review "+r.ID()+" of "+r.Project()+" is pending",
				"aisb-runtime review diff "+r.ID()+", then review apply or review discard")
		}
	}
	if len(found) == 0 {
		return []Finding{{"leftovers", OK, "none", ""}}
	}
	return found
}

// project warns of work that neither undo nor git could bring back after a sandbox.
func project() []Finding {
	r := launch.Request{Door: spec.DoorSandbox}
	if _, err := r.Resolve("", nil); err == nil && !r.Policy.NoUndo {
		return []Finding{{"project", OK, "each run takes a checkpoint, so undo can put back what it changes", ""}}
	}
	const review = ", or run with --review"
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	here, _ := os.Getwd() // then git fails
	out, err := exec.CommandContext(ctx, repo.FindProgram(here), "--no-optional-locks", "-c", "core.fsmonitor=false",
		"status", "--porcelain=v2", "--branch", "--untracked-files=normal", "--ignore-submodules=dirty").Output()
	var changed int
	for line := range strings.Lines(string(out)) {
		if !strings.HasPrefix(line, "#") {
			changed++
		}
	}
	switch {
	case err != nil:
		return []Finding{{
			"project", Warning, "git has no repository here, so what a sandbox deletes is gone",
			"git init && git add -A && git commit" + review,
		}}
	case strings.Contains(string(out), "# branch.oid (initial)"):
		return []Finding{{
			"project", Warning, "nothing is committed yet, so what a sandbox deletes is gone",
			"git add -A && git commit" + review,
		}}
	case changed > 0:
		return []Finding{{
			"project", Warning, fmt.Sprintf("uncommitted paths: %d; a sandbox could destroy that work", changed),
			"commit or stash it" + review,
		}}
	}
	return []Finding{{"project", OK, "all is committed", ""}}
}
