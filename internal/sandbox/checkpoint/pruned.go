package checkpoint

import (
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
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

// pruned returns those of some objects that the host's git gc has removed.
func (g *gitDir) pruned(ids []string) map[string]bool {
	if len(ids) == 0 {
		return nil
	}
	answers, _ := g.Git(g.dir, strings.Join(ids, "\n")+"\n", "cat-file", "--batch-check") // if it fails, so will the undo
	pruned := map[string]bool{}
	for line := range strings.Lines(string(answers)) {
		if id, isMissing := strings.CutSuffix(line, " missing\n"); isMissing {
			pruned[id] = true
		}
	}
	return pruned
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

// deferPruning starts git's grace period anew for the commits and tags that refs and stashes had before
// some changes. That period runs from when an object was last written, and not from when it lost its last
// ref, so the very next git gc would prune an old branch that a run has deleted.
func (s *Store) deferPruning(changes []GitChange) {
	for _, group := range byPart(changes) {
		if part := group[0].Part; part != Ref && part != Stashes {
			continue
		}
		ids := allNeeds(group)
		if len(ids) == 0 {
			continue
		}
		if g, err := s.openGitDir(group[0].Dir); err == nil { // or else undo names what is missing
			g.freshen(ids)
			g.Close()
		}
	}
}

// freshen has git write some objects again, which only sets the times of their files.
// Git keeps all that such a recent object refers to.
func (g *gitDir) freshen(ids []string) {
	pruned := g.pruned(ids)
	ids = slices.DeleteFunc(ids, func(id string) bool { return pruned[id] })
	if pack, err := g.Git(g.dir, strings.Join(ids, "\n")+"\n", "pack-objects", "-q", "--stdout"); err == nil {
		_, _ = g.Git(g.dir, string(pack), "unpack-objects", "-q") // or else undo names what is missing
	}
}
