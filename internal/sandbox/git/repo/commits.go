package repo

import (
	"strings"
)

// Difference is a path at which two commits differ. The id of a side that lacks it is empty.
type Difference struct {
	Path, Before, After string
	// Mode is the later one, as git prints it.
	Mode string
}

// Differences has the host's git compare two commits. An empty from stands for no files.
func (t *Tree) Differences(d Dir, from, to string) (found []Difference, err error) {
	if from == "" {
		empty, err := t.Git(d, "", "hash-object", "-t", "tree", "--stdin")
		if err != nil {
			return nil, err
		}
		from = strings.TrimSpace(string(empty))
	}
	out, err := t.Git(d, "", "diff-tree", "-r", "-z", "--no-renames", "--end-of-options", from, to)
	id := func(text string) string {
		if strings.Trim(text, "0") == "" {
			return ""
		}
		return text
	}
	for parts := strings.Split(string(out), "\x00"); len(parts) > 2; parts = parts[2:] {
		if fields := strings.Fields(parts[0]); len(fields) == 5 { // :MODE MODE ID ID STATUS
			found = append(found, Difference{Path: parts[1], Before: id(fields[2]), After: id(fields[3]), Mode: fields[1]})
		}
	}
	return found, err
}

// Contains reports whether a commit is known to be in the history of another.
func (t *Tree) Contains(d Dir, tip, commit string) bool {
	_, err := t.Git(d, "", "merge-base", "--is-ancestor", "--end-of-options", commit, tip)
	return err == nil
}
