package repo

import (
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// SetRef has the host's git change a ref from before to after, unless it has another value by now.
func (t *Tree) SetRef(p Place, before, after, reason string) error {
	args := []string{"update-ref", "-m", reason, "--no-deref", p.Name, after, before}
	switch target, isSymbolic := strings.CutPrefix(after, gitdir.Symbolic); {
	case isSymbolic:
		args = []string{"symbolic-ref", "-m", reason, p.Name, target}
	case after == "":
		args = []string{"update-ref", "--no-deref", "-d", p.Name, before}
	}
	// Git cannot compare a symbolic ref as it swaps, so the caller has just done that.
	if args[0] == "update-ref" && strings.HasPrefix(before, gitdir.Symbolic) {
		args = args[:len(args)-1]
	}
	return t.Logged(p, func() error {
		_, err := t.Git(p.Dir, "", args...)
		return err
	})
}

// Stage has the host's git give some paths in an index the entries of [gitdir.ByPath].
func (t *Tree) Stage(d Dir, entries map[string]string) error {
	var input strings.Builder
	none := "0 " + strings.Repeat("00", t.Hash(d).Size())
	for name := range entries { // a file may take the place of a directory
		input.WriteString(none + "\t" + name + "\x00")
	}
	for _, lines := range entries {
		input.WriteString(lines)
	}
	cmd := t.Command(t.Abs(d.Path), "update-index", "-z", "--index-info")
	// In the real work tree git would run the filters that the attributes there name.
	cmd.Env = append(cmd.Env, "GIT_WORK_TREE="+t.Abs(Dir{Path: d.Common}.At("refs").Path))
	return t.Logged(d.At(gitdir.Index), func() error {
		_, err := Output(cmd, strings.NewReader(input.String()))
		return err
	})
}
