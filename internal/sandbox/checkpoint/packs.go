package checkpoint

import (
	"crypto/sha256"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// needs returns the objects that the old value of a ref or of a staged path names, or the stashes that were dropped.
func (c GitChange) needs() (ids []string) {
	switch c.Part {
	case Ref:
		if gitdir.IsID(c.Before) {
			ids = append(ids, c.Before)
		}
	case Stashes:
		for line := range strings.Lines(c.Before) {
			if id, _, _ := strings.Cut(line, " "); gitdir.IsID(id) && !hasStash(c.After, id) {
				ids = append(ids, id)
			}
		}
	case Staged:
		for entry := range strings.SplitSeq(c.Before, "\x00") {
			if fields := strings.Fields(entry); len(fields) > 1 && fields[0] != "160000" { // a gitlink
				ids = append(ids, fields[1])
			}
		}
	}
	return ids
}

func allNeeds(changes []GitChange) (ids []string) {
	for _, c := range changes {
		ids = append(ids, c.needs()...)
	}
	return ids
}

// withoutStashes takes from a list the stashes with some ids.
func withoutStashes(list string, ids map[string]bool) (rest string) {
	for line := range strings.Lines(list) {
		if id, _, _ := strings.Cut(line, " "); !ids[id] {
			rest += line
		}
	}
	return rest
}

// Pack has the objects of a repository that some changes left to git gc. Git's grace period runs from when
// an object was written, so the very next gc prunes an old branch that a run has deleted.
type Pack struct {
	// Repository is the common directory.
	Repository string `json:"repository"`
	Sum        Sum    `json:"sum"`
}

// emptyPack is the size of a pack with no object: its header and the longer checksum.
const emptyPack = 12 + sha256.Size

// putPacks stores what the old values of some changes need, and no branch, tag or new value holds.
func (s *Store) putPacks(changes []GitChange) (packs []Pack) {
	byRepository := map[string][]GitChange{}
	for _, group := range byPart(changes) {
		common := repo.CommonOf(group[0].Dir)
		byRepository[common] = append(byRepository[common], group...)
	}
	for common, own := range byRepository {
		// With an error the objects are only git's, and undo names those that it has pruned.
		if sum, err := s.putPack(common, own); err == nil && !sum.IsZero() {
			packs = append(packs, Pack{common, sum})
		}
	}
	return packs
}

func (s *Store) putPack(common string, changes []GitChange) (Sum, error) {
	if len(allNeeds(changes)) == 0 {
		return Sum{}, nil
	}
	g, err := s.openGitDir(common)
	if err != nil {
		return Sum{}, err
	}
	defer g.Close()
	refs, err := g.read(Ref)
	if err != nil {
		return Sum{}, err
	}
	needed, held := allNeeds(g.withoutCommitted(changes)), holders(refs, changes)
	missing := g.missing(slices.Concat(needed, held))
	revisions := slices.Concat(needed, []string{"--not"}, held)
	revisions = slices.DeleteFunc(revisions, func(id string) bool { return missing[id] })
	cmd := g.Command(common, "pack-objects", "-q", "--revs", "--stdout", "--window=0", "--missing=allow-any")
	cmd.Stdin = strings.NewReader(lines(revisions))
	out, err := cmd.StdoutPipe()
	if err != nil {
		return Sum{}, err
	}
	if err := cmd.Start(); err != nil {
		return Sum{}, err
	}
	sum, size, err := s.writeUpTo(out, maxTree)
	out.Close() // which ends a git that has more
	if err = errors.Join(err, cmd.Wait()); err != nil || size <= emptyPack {
		s.dropPendingObject(sum)
		return Sum{}, err
	}
	_, err = s.added.Write(make([]byte, blocks(size)))
	return sum, err
}

// withoutCommitted leaves out the changes to staged files whose old content is that of the old commit.
func (g *gitDir) withoutCommitted(changes []GitChange) (rest []GitChange) {
	for _, group := range byPart(changes) {
		if group[0].Part == Staged {
			var names []string
			commit := commitBefore(group[0].Dir, changes)
			for _, c := range group {
				names = append(names, commit+":"+strings.ReplaceAll(c.Name, "\n", " "))
			}
			answers, _ := g.Git(g.dir, lines(names), "cat-file", "--batch-check=%(objectname)") // then all are kept
			committed := map[string]bool{}
			for line := range strings.Lines(string(answers)) {
				committed[strings.TrimSpace(line)] = commit != ""
			}
			group = slices.DeleteFunc(slices.Clone(group), func(c GitChange) bool {
				return !slices.ContainsFunc(c.needs(), func(id string) bool { return !committed[id] })
			})
		}
		rest = append(rest, group...)
	}
	return rest
}

// holders returns the values that branches, tags and changed refs have after some changes. Other refs
// are not relied on, since a fetch or a stash pop removes them in passing.
func holders(refs map[string]string, changes []GitChange) (ids []string) {
	maps.DeleteFunc(refs, func(name, _ string) bool {
		return !strings.HasPrefix(name, "refs/heads/") && !strings.HasPrefix(name, "refs/tags/")
	})
	for _, c := range changes {
		if c.Part == Ref {
			refs[c.Name] = c.After // an undo or an apply has yet to set it
		}
	}
	return slices.DeleteFunc(slices.Collect(maps.Values(refs)), func(value string) bool { return !gitdir.IsID(value) })
}

func lines(ids []string) string { return strings.Join(ids, "\n") + "\n" }

// missing returns those of some objects that the repository lacks.
func (g *gitDir) missing(ids []string) map[string]bool {
	missing := map[string]bool{}
	answers, _ := g.Git(g.dir, lines(ids), "cat-file", "--batch-check") // if it fails, so will the next step
	for line := range strings.Lines(string(answers)) {
		if id, isMissing := strings.CutSuffix(line, " missing\n"); isMissing {
			missing[id] = true
		}
	}
	return missing
}

// isWhole reports whether the repository has some objects, with all their history.
func (g *gitDir) isWhole(ids ...string) bool {
	_, err := g.Git(g.dir, lines(ids), // a broken ref is no reason to doubt these
		"rev-list", "--ignore-missing", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
	return err == nil
}

// pruned returns those needs of the changes in one part that git gc has removed, wholly or in part.
func (g *gitDir) pruned(changes []GitChange) map[string]bool {
	ids := allNeeds(changes)
	if len(ids) == 0 {
		return nil
	}
	pruned := g.missing(ids)
	ids = slices.DeleteFunc(ids, func(id string) bool { return pruned[id] })
	if changes[0].Part != Staged && len(ids) > 0 && !g.isWhole(ids...) {
		for _, id := range ids {
			if !g.isWhole(id) {
				pruned[id] = true
			}
		}
	}
	return pruned
}

// unpack gives git back what the changes in one part need, and returns what is still pruned. A later
// checkpoint has the history that was held by a branch which its own run deleted.
func (u *Undo) unpack(g *gitDir, changes []GitChange) (pruned map[string]bool) {
	if pruned = g.pruned(changes); len(pruned) == 0 {
		return nil
	}
	all, _ := loadAll(u.store.dir) // what cannot be read cannot help
	for _, c := range slices.Backward(all) {
		for _, p := range c.Packs {
			if len(pruned) == 0 || c.Time.Before(u.Of.Time) || p.Repository != repo.CommonOf(changes[0].Dir) {
				continue
			}
			if pack, err := u.store.Content(p.Sum); err == nil {
				_, _ = repo.Output(g.Command(p.Repository, "unpack-objects", "-q"), pack) // the next line tells
				pruned = g.pruned(changes)
				pack.Close()
			}
		}
	}
	return pruned
}
