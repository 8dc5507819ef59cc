package checkpoint

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// withoutSwitched leaves out the files that are gone only because the run switched
// branches, and that a branch still has as they were. In any doubt a file stays in.
func (s *Store) withoutSwitched(c *Checkpoint, changes []Change) []Change {
	isGone := func(c Change) bool { return c.Before.HasContent() && c.After.Kind == None }
	if !slices.ContainsFunc(changes, isGone) {
		return changes
	}
	git, _ := readJSON[[]GitChange](s, c.Git) // see above
	dir := repo.Resolve(s.Project + "/.git")
	head, isSwitched := refChange(git, dir, gitdir.Head)
	if !isSwitched {
		return changes
	}
	g, err := s.openGitDir(dir)
	if err != nil {
		return changes
	}
	defer g.Close()
	blobs := g.switchedAway(head, git)
	return slices.DeleteFunc(changes, func(c Change) bool {
		return isGone(c) && blobs[c.Path] != "" && blobs[c.Path] == s.blobID(g.Hash(g.dir), c.Before)
	})
}

func refChange(changes []GitChange, dir, name string) (GitChange, bool) {
	for _, c := range changes {
		if c.Dir == dir && c.Part == Ref && c.Name == name {
			return c, true
		}
	}
	return GitChange{}, false
}

// switchedAway returns the blobs, by path, that a change of HEAD takes from the work tree.
func (g *gitDir) switchedAway(head GitChange, changes []GitChange) map[string]string {
	refs, _ := repo.ReadRefs(g.Host, g.dir.Common) // then no commit is found
	commitOf := func(value string) string {
		if branch, isSymbolic := strings.CutPrefix(value, gitdir.Symbolic); isSymbolic {
			return refs[branch]
		}
		return value
	}
	holders := func(commit, prefix string) []string {
		out, _ := g.Git(g.dir, "", "for-each-ref", "--format=%(refname)", "--contains", commit, prefix) // then none has it
		return strings.Fields(string(out))
	}
	// A deletion that the run committed must count. So the old branch is taken as it is now, and the new one as it was.
	moved, _ := refChange(changes, g.Path, strings.TrimPrefix(head.After, gitdir.Symbolic))
	from, to := commitOf(head.Before), cmp.Or(moved.Before, commitOf(head.After))
	if !gitdir.IsID(from) || !gitdir.IsID(to) || len(holders(from, "refs/heads")) == 0 {
		return nil
	}
	isOld := slices.ContainsFunc(holders(to, "refs"), func(ref string) bool {
		c, isWritten := refChange(changes, g.Path, ref)
		return ref != repo.Stash && (!isWritten || c.Before == to)
	})
	if !isOld {
		return nil
	}
	differences, _ := g.Differences(g.dir, from, to) // then there are none
	blobs := map[string]string{}
	for _, d := range differences {
		if d.After == "" {
			blobs[d.Path] = d.Before
		}
	}
	return blobs
}

// blobID returns git's name for a content that is kept, or "".
func (s *Store) blobID(hash gitdir.Hash, state State) string {
	content, err := s.Content(state.Sum)
	if err != nil {
		return ""
	}
	defer content.Close()
	return blobID(hash, content, state.Size)
}

func blobID(hash gitdir.Hash, content io.Reader, size int64) string {
	sum := hash.New()
	fmt.Fprintf(sum, "blob %d\x00", size)
	if _, err := io.Copy(sum, content); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}
