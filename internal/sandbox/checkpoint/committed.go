package checkpoint

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Nothing tells who wrote a file, but the log of a run's writes tells who moved a branch. So an
// undo can leave what the user committed, pulled or checked out during the run.

// head is what a work tree has checked out. Branch is HEAD if that is detached.
type head struct {
	Branch string `json:"branch"`
	Commit string `json:"commit,omitempty"`
}

func readRef(dir, name string) string {
	l, err := repo.OpenLayer(dir)
	if err != nil {
		return ""
	}
	defer l.Close()
	return repo.ReadRef(l, "", name)
}

func readHead(dir string) head {
	value := readRef(dir, gitdir.Head)
	if branch, isSymbolic := strings.CutPrefix(value, gitdir.Symbolic); isSymbolic {
		return head{branch, readRef(repo.CommonOf(dir), branch)}
	}
	return head{gitdir.Head, value}
}

// HeadMove is a step of a work tree from one commit to another. From is empty for the first.
type HeadMove struct {
	Dir      string `json:"dir"`
	WorkTree string `json:"workTree"`
	From     string `json:"from,omitempty"`
	To       string `json:"to"`
}

// othersMoves returns the steps of a work tree that lie between a run's own.
func othersMoves(start repository, writes []repo.Write) (moves []HeadMove) {
	isHead := func(w repo.Write) bool { return w.Dir == start.Dir && w.Name == gitdir.Head }
	hasSwitched := slices.ContainsFunc(writes, func(w repo.Write) bool {
		return isHead(w) && (!gitdir.IsID(w.Before) || !gitdir.IsID(w.After))
	})
	if start.WorkTree == "" || hasSwitched && start.Head.Branch == gitdir.Head {
		return nil
	}
	common, end, at := repo.CommonOf(start.Dir), readHead(start.Dir), start.Head.Commit
	if hasSwitched { // then only the first branch is followed
		end = head{start.Head.Branch, readRef(common, start.Head.Branch)}
	}
	reach := func(commit string) {
		if commit != at && gitdir.IsID(commit) {
			moves = append(moves, HeadMove{start.Dir, start.WorkTree, at, commit})
		}
	}
	for _, w := range writes {
		isFollowed := w.Name == start.Head.Branch || w.Name == end.Branch
		if isHead(w) && !hasSwitched || isFollowed && w.Dir == common && w.Name != gitdir.Head {
			reach(w.Before)
			at = w.After
		}
	}
	reach(end.Commit)
	return moves
}

// committedFile is a path as another's move has left it.
type committedFile struct {
	repo.Difference
	dir  string
	hash gitdir.Hash
}

// committedFiles returns them by their paths in the project.
func (u *Undo) committedFiles() map[string]committedFile {
	found := map[string]committedFile{}
	for _, m := range u.Of.Others {
		g, err := u.store.openGitDir(m.Dir)
		if err != nil {
			continue
		}
		differences, _ := g.Differences(g.dir, m.From, m.To) // a commit that is gone holds nothing
		for _, d := range differences {
			found[strings.TrimPrefix(m.WorkTree+"/"+d.Path, u.Of.Project+"/")] = committedFile{d, m.Dir, g.Hash(g.dir)}
		}
		g.Close()
	}
	return found
}

// leaveCommitted takes from the changes those that others have committed. In the index, their version is the old one.
func (u *Undo) leaveCommitted(changes []Change, git []GitChange) []Change {
	if len(u.Of.Others) == 0 || u.force {
		return changes
	}
	committed := u.committedFiles()
	staged := map[[2]string]committedFile{}
	for _, file := range committed {
		staged[[2]string{file.dir, file.Path}] = file
	}
	for i, c := range git {
		if file, found := staged[[2]string{c.Dir, c.Name}]; found && c.Part == Staged {
			git[i].Before = file.staged(gitdir.ParsePathState(c.Before).Marks)
		}
	}
	// A directory's change goes with those in it. Its files come after it.
	hasLeft, hasOther := map[string]bool{}, map[string]bool{}
	var rest []Change
	for _, c := range slices.Backward(changes) {
		file, found := committed[c.Path]
		isLeft := found && u.isAsCommitted(c, file)
		if isLeft {
			u.Committed = append(u.Committed, display(c.Path, State{}))
		}
		if isLeft || hasLeft[c.Path] && !hasOther[c.Path] && c.Before.Kind != c.After.Kind {
			hasLeft[path.Dir(c.Path)] = true
			continue
		}
		hasOther[path.Dir(c.Path)], rest = true, append(rest, c)
	}
	slices.Reverse(u.Committed)
	slices.Reverse(rest)
	return rest
}

// staged returns the file's entry in an index.
func (f committedFile) staged(marks gitdir.Marks) string {
	if f.After == "" {
		return ""
	}
	return gitdir.PathState{Stages: fmt.Sprintf("%s %s 0\t%s\x00", f.Mode, f.After, f.Path), Marks: marks}.Text()
}

// isAsCommitted reports whether a path holds what a commit has. A file that git filters never does.
func (u *Undo) isAsCommitted(c Change, file committedFile) bool {
	now, err := lookAt(u.project, c.Path)
	if err != nil || !now.HasContent() {
		return err == nil && now.Kind == None && file.After == ""
	}
	content, err := openContent(u.top, c.Path, now.Kind)
	if err != nil {
		return false
	}
	defer content.Close()
	return file.After != "" && blobID(file.hash, content, now.Size) == file.After
}
