package checkpoint

import (
	"path"
	"strings"
)

// Change is a path that held one thing before a run, and another after it.
type Change struct {
	// Path is relative to the project.
	Path          string
	Before, After State
}

// compare appends the changes at and below a path, parents first.
func (s *Store) compare(changes []Change, name string, before, after *entry) ([]Change, error) {
	if before.omitted == foreign && after.omitted == foreign {
		return changes, nil
	}
	if !before.is(after.State) {
		changes = append(changes, Change{name, before.State, after.State})
	}
	isDir := before.Kind == Directory
	if isDir && after.Kind == Directory && (before.omitted != kept || before.Sum == after.Sum) {
		return changes, nil
	}
	old, err := s.list(before)
	if err != nil {
		return nil, err
	}
	now, _ := s.list(after) // it is in memory
	gone := &entry{}
	if after.Kind == Directory && after.omitted != kept || after.Kind == Other {
		gone.Kind = Other // what is in there cannot be seen
	}
	for len(old)+len(now) > 0 && err == nil {
		was, is := nothing, gone
		switch {
		case len(now) == 0 || len(old) > 0 && old[0].name < now[0].name:
			was, old = &old[0], old[1:]
		case len(old) == 0 || now[0].name < old[0].name:
			is, now = &now[0], now[1:]
		default:
			was, is, old, now = &old[0], &now[0], old[1:], now[1:]
		}
		if was.State != is.State || is.Sum.IsZero() {
			changes, err = s.compare(changes, path.Join(name, max(was.name, is.name)), was, is)
		}
	}
	return changes, err
}

func (s *Store) putChanges(changes []Change) (Sum, error) {
	entries := make([]entry, 0, 2*len(changes))
	for _, c := range changes {
		entries = append(entries, entry{name: c.Path, State: c.Before}, entry{State: c.After})
	}
	return s.putBytes(encode(entries))
}

// changes returns what changed in the files during a checkpoint's run.
func (s *Store) changes(c *Checkpoint) ([]Change, error) {
	entries, err := s.readEntries(c.Changes)
	changes := make([]Change, len(entries)/2)
	for i := range changes {
		changes[i] = Change{entries[2*i].name, entries[2*i].State, entries[2*i+1].State}
	}
	return changes, err
}

// deletions counts the files that are gone and can be put back, and names what
// cannot. A file that has only moved is not gone.
func deletions(changes []Change) (count int, lost []string) {
	added := map[Sum]int{}
	for _, c := range changes {
		if c.After.HasContent() && c.After.Sum != c.Before.Sum {
			added[c.After.Sum]++
		}
	}
	for _, c := range changes {
		switch {
		case c.Before.Kind == None, c.After.Kind == Other, c.After.Kind == c.Before.Kind:
		case c.Before.omitted != kept:
			lost = append(lost, display(c.Path, c.Before))
		case !c.Before.HasContent(), c.After.HasContent():
		case added[c.Before.Sum] > 0:
			added[c.Before.Sum]--
		default:
			count++
		}
	}
	return count, lost
}

func display(path string, s State) string {
	if s.Kind == Directory {
		path += "/"
	}
	return strings.ReplaceAll(path, "\n", `\n`)
}
