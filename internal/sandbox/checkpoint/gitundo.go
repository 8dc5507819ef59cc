package checkpoint

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Describe words where a change is, from the project.
func (c GitChange) Describe(project string) string {
	name := strings.TrimPrefix(c.path(), project+"/")
	if c.Part == Staged || c.Part == Setting {
		name += ": " + c.Name
	}
	return display(name, State{})
}

// byPart splits changes into those of one part of one directory. They were recorded so.
func byPart(changes []GitChange) (groups [][]GitChange) {
	for len(changes) > 0 {
		first := changes[0]
		n := slices.IndexFunc(changes, func(c GitChange) bool { return c.Dir != first.Dir || c.Part != first.Part })
		if n < 0 {
			n = len(changes)
		}
		groups, changes = append(groups, changes[:n]), changes[n:]
	}
	return groups
}

func (u *Undo) planGit(changes []GitChange) error {
	for _, group := range byPart(changes) {
		if group[0].Part == NewDir {
			continue
		}
		g, err := u.store.openGitDir(group[0].Dir)
		if safefs.IsAbsent(err) {
			u.Lost = append(u.Lost, group[0].Describe(u.Of.Project))
			continue
		} else if err != nil {
			return err
		}
		now, err := g.read(group[0].Part)
		pruned := u.unpack(g, group)
		g.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", group[0].Dir, err)
		}
		for _, c := range group {
			switch {
			case slices.ContainsFunc(c.needs(), func(id string) bool { return pruned[id] }):
				u.Pruned = append(u.Pruned, c.Describe(u.Of.Project))
				if c.Part == Stashes { // the others can still come back
					c.Before = withoutStashes(c.Before, pruned)
					u.planGitChange(c, now)
				}
			case c.Part == Setting && !u.force && isEdited(c, group, now):
				u.Conflicts = append(u.Conflicts, c.Describe(u.Of.Project))
			default:
				u.planGitChange(c, now)
			}
		}
	}
	return nil
}

func (u *Undo) planGitChange(c GitChange, now map[string]string) {
	want, isRuns := c.Before, now[c.Name] == c.After && !u.Of.Late
	switch c.Part {
	case Ref:
		isChosenSince := want == "" && now[gitdir.Head] == gitdir.Symbolic+c.Name && now[gitdir.Head] != c.Head
		isRuns = now[c.Name] == c.After && !c.Shared && !isChosenSince
	case Setting:
		isRuns = now[c.Name] == c.After
	case Staged:
		parse := gitdir.ParsePathState
		merged, conflict := gitdir.MergeStaged(parse(c.After), parse(c.Before), parse(now[c.Name]))
		want, isRuns = merged.Text(), !conflict && !u.Of.Late
	case Stashes:
		want, isRuns = revertStashes(c, now[c.Name]), !u.Of.Late
	}
	switch {
	case now[c.Name] == want, c.Name == gitdir.Head && c.Part == Ref && want == "":
	case isRuns || u.force:
		back := GitChange{Dir: c.Dir, Part: c.Part, Name: c.Name, Before: now[c.Name], After: want}
		if c.Part == Ref {
			back.Head = gitdir.Symbolic + c.Name // to redo may check it out
		}
		u.Git = append(u.Git, back)
	default:
		u.Conflicts = append(u.Conflicts, c.Describe(u.Of.Project))
	}
}

// revertStashes takes from a list the stashes that a run made, and adds those that it dropped.
func revertStashes(c GitChange, now string) (list string) {
	for line := range strings.Lines(c.Before) {
		if hasStash(now, line) || !hasStash(c.After, line) {
			list += line
		}
	}
	for line := range strings.Lines(now) {
		if !hasStash(c.Before, line) && !hasStash(c.After, line) {
			list += line
		}
	}
	return list
}

func (u *Undo) restoreGit() error {
	for _, group := range byPart(u.Git) {
		g, err := u.store.openGitDir(group[0].Dir)
		if err != nil {
			return err
		}
		switch group[0].Part {
		case Ref:
			err = g.setRefs(group)
		case Staged:
			err = g.stage(group)
		case Stashes:
			err = g.setStashes(group[0].After)
		case Setting:
			err = g.setSettings(group)
		case Unfinished:
			err = g.setUnfinished(group)
		}
		g.Close()
		if err != nil {
			return fmt.Errorf("%s: %w", group[0].Describe(u.Of.Project), err)
		}
	}
	return nil
}

// setRefs goes on after a ref that git refuses, as it does one that has moved or whose commit was pruned.
func (g *gitDir) setRefs(changes []GitChange) (first error) {
	// A ref may take the name of a directory that a deleted one leaves.
	ordered := slices.Clone(changes)
	slices.SortStableFunc(ordered, func(a, b GitChange) int { return int(bit(a.After != "")) - int(bit(b.After != "")) })
	for _, c := range ordered {
		if err := g.SetRef(g.dir.At(c.Name), c.Before, c.After, "undo"); err != nil && first == nil {
			first = fmt.Errorf("set %s to %s: %w", c.Name, cmp.Or(c.After, "nothing"), err)
		}
	}
	return first
}

func (g *gitDir) stage(changes []GitChange) error {
	staged := make(map[string]gitdir.PathState, len(changes))
	for _, c := range changes {
		staged[c.Name] = gitdir.ParsePathState(c.After)
	}
	return g.Stage(g.dir, staged)
}

// setStashes adds the stashes from the first that differs, and only then drops the old ones. So a kill loses none.
func (g *gitDir) setStashes(list string) error {
	old, want := slices.Collect(strings.Lines(readStashes(g.Host, g.dir.Path))), slices.Collect(strings.Lines(list))
	if len(want) == 0 {
		_, err := g.Git(g.dir, "", "update-ref", "-d", repo.Stash)
		return err
	}
	same := 0
	for same < min(len(old), len(want)) && old[same] == want[same] {
		same++
	}
	for _, line := range want[same:] {
		id, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if _, err := g.Git(g.dir, "", "update-ref", "--create-reflog", "-m", message+" ", repo.Stash, id); err != nil {
			return err
		}
	}
	// Git adds no line for the stash that is on top already.
	for extra := strings.Count(readStashes(g.Host, g.dir.Path), "\n") - len(want); extra > 0; extra-- {
		entry := fmt.Sprintf("%s@{%d}", repo.Stash, len(want)-same)
		if _, err := g.Git(g.dir, "", "reflog", "delete", "--updateref", "--rewrite", entry); err != nil {
			return err
		}
	}
	return nil
}

func (g *gitDir) setUnfinished(changes []GitChange) error {
	write := func() error {
		for _, c := range changes {
			name := g.dir.At(c.Name).Path
			if c.After != "" {
				if err := g.Host.WriteFile(name, []byte(c.After[1:]), 0o644); err != nil {
					return err
				}
			} else if err := repo.IfPresent(g.Host.Unlink(name)); err != nil {
				return err
			}
		}
		// Git takes the directory itself for a rebase that is not finished.
		left := readUnfinished(g.Host, g.dir.Path)
		for _, c := range changes {
			dir, isUsed := path.Dir(c.Name), false
			for name := range left {
				isUsed = isUsed || path.Dir(name) == dir
			}
			if dir != "." && !isUsed && g.Host.Has(g.dir.At(dir).Path, unix.S_IFDIR) {
				if err := g.Host.RemoveAll(g.dir.At(dir).Path); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if os.Geteuid() != 0 {
		return write()
	}
	return g.AsOwner(write)
}
