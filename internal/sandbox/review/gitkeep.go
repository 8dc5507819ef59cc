package review

import (
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/held"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// expectGit returns what the chosen changes will do to the host's git, for a checkpoint.
func expectGit(store *checkpoint.Store, chosen []Change) (all []checkpoint.GitChange, err error) {
	for _, c := range chosen {
		if c.git == nil {
			continue
		}
		expected, err := c.git.expect(store, c.layer.data)
		if err != nil {
			return nil, err
		}
		all = append(all, expected...)
	}
	// An undo then sets a directory's refs together, in an order that git accepts.
	slices.SortStableFunc(all, func(a, b checkpoint.GitChange) int {
		return strings.Compare(a.Dir+"\x00"+string(a.Part), b.Dir+"\x00"+string(b.Part))
	})
	return all, nil
}

func (g *gitChange) expect(store *checkpoint.Store, content []byte) ([]checkpoint.GitChange, error) {
	dir, name := g.in.host.Abs(g.Place.Dir.Path), g.Place.Name
	switch g.Kind {
	case held.Ref:
		return []checkpoint.GitChange{{
			Dir: dir, Part: checkpoint.Ref, Name: name, Before: g.Before, After: g.After, Head: gitdir.Symbolic + name,
		}}, nil
	case held.Index:
		return store.Expect(dir, checkpoint.Staged, gitdir.Texts(g.Staged()))
	case held.State:
		after := ""
		if content != nil {
			after = "\n" + string(content)
		}
		if checkpoint.IsUnfinished(name) {
			return store.Expect(dir, checkpoint.Unfinished, map[string]string{name: after})
		}
	case held.Stash:
		log, err := repo.ReadLog(g.in.host.Host, g.Place.Dir.Path, repo.Stash)
		if err != nil {
			return nil, err
		}
		after := strings.Fields(g.After)
		for _, entry := range log {
			if !strings.Contains(g.Before, entry.ID) { // the host's own stay
				after = append(after, entry.ID)
			}
		}
		return store.Expect(dir, checkpoint.Stashes, map[string]string{repo.Stash: strings.Join(append(after, ""), " \n")})
	}
	return nil, nil
}
