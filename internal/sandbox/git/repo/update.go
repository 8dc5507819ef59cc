package repo

import (
	"os"
	"os/exec"
	"slices"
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

// Stage has the host's git give some paths in an index new states.
func (t *Tree) Stage(d Dir, entries map[string]gitdir.PathState) error {
	return t.Logged(d.At(gitdir.Index), func() error { return t.updateIndex(d, entries, func(*exec.Cmd) {}) })
}

// StageIn is Stage for a copy of the index in a layer of ours.
func (t *Tree) StageIn(d Dir, l Layer, name string, entries map[string]gitdir.PathState) error {
	return t.updateIndex(d, entries, func(cmd *exec.Cmd) {
		cmd.Args = slices.Insert(cmd.Args, 1, "-c", "core.splitIndex=false", "-c", "index.sparse=false")
		cmd.Env, cmd.ExtraFiles = append(cmd.Env, "GIT_INDEX_FILE=/proc/self/fd/3/"+name), []*os.File{l.dir}
	})
}

func (t *Tree) updateIndex(d Dir, entries map[string]gitdir.PathState, adjust func(*exec.Cmd)) error {
	var input strings.Builder
	none := "0 " + strings.Repeat("00", t.Hash(d).Size())
	for name := range entries { // a file may take the place of a directory
		input.WriteString(none + "\t" + name + "\x00")
	}
	marked := map[string][]string{}
	for name, state := range entries {
		input.WriteString(state.Stages)
		for _, mark := range state.Options() {
			marked[mark] = append(marked[mark], name)
		}
	}
	update := func(input string, args ...string) error {
		cmd := t.Command(t.Abs(d.Path), append([]string{"update-index", "-z"}, args...)...)
		// In the real work tree git would run the filters that the attributes there name.
		cmd.Env = append(cmd.Env, "GIT_WORK_TREE="+t.Abs(Dir{Path: d.Common}.At("refs").Path))
		adjust(cmd)
		_, err := Output(cmd, strings.NewReader(input))
		return err
	}
	if err := update(input.String(), "--index-info"); err != nil {
		return err
	}
	for mark, names := range marked {
		if err := update(strings.Join(names, "\x00")+"\x00", mark, "--stdin"); err != nil {
			return err
		}
	}
	return nil
}
