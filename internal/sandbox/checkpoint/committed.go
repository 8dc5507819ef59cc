package checkpoint

import (
	"cmp"
	"errors"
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

// commitBefore returns what a work tree has checked out once some changes are taken back, or "".
func commitBefore(dir string, changes []GitChange) string {
	before := func(dir, name string) string {
		now := readRef(dir, name)
		if c, found := refChange(changes, dir, name); found && c.After == now && !c.Shared {
			return c.Before
		}
		return now
	}
	value := before(dir, gitdir.Head)
	if branch, isSymbolic := strings.CutPrefix(value, gitdir.Symbolic); isSymbolic {
		return before(repo.CommonOf(dir), branch)
	}
	return value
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

// committedFile is a path as the moves of others found it and left it.
type committedFile struct {
	repo.Difference
	dir  string
	hash gitdir.Hash
}

// committedFiles returns, by their paths in the project, those that will still be so once git's changes are taken back.
func (u *Undo) committedFiles(git []GitChange) map[string]committedFile {
	found := map[string]committedFile{}
	for _, m := range u.Of.Others {
		g, err := u.store.openGitDir(m.Dir)
		if err != nil {
			continue
		}
		differences, _ := g.Differences(g.dir, m.From, m.To) // a commit that is gone holds nothing
		var since []repo.Difference
		if result := commitBefore(m.Dir, git); !g.Contains(g.dir, result, m.To) {
			since, err = g.Differences(g.dir, m.To, result)
		}
		hash := g.Hash(g.dir)
		g.Close()
		if err != nil {
			continue
		}
		name := func(d repo.Difference) string { return strings.TrimPrefix(m.WorkTree+"/"+d.Path, u.Of.Project+"/") }
		for _, d := range differences {
			found[name(d)] = committedFile{d, m.Dir, hash}
		}
		for _, d := range since {
			delete(found, name(d))
		}
	}
	return found
}

// leaveCommitted takes from the chosen changes those that others have committed. Where the run
// has changed such a path again, their version is the old one. all has each change in git.
func (u *Undo) leaveCommitted(changes []Change, git, all []GitChange) []Change {
	if len(u.Of.Others) == 0 || u.force {
		return changes
	}
	committed := u.committedFiles(all)
	restage(git, committed)
	// A directory's change goes with those in it, which come after it.
	hasLeft, hasOther := map[string]bool{}, map[string]bool{}
	var rest []Change
	for _, c := range slices.Backward(changes) {
		file, found := committed[c.Path]
		delete(committed, c.Path)
		if found && u.leaves(&c, file) || hasLeft[c.Path] && !hasOther[c.Path] && c.Before.Kind != c.After.Kind {
			hasLeft[path.Dir(c.Path)] = true
			continue
		}
		hasOther[path.Dir(c.Path)], rest = true, append(rest, c)
	}
	for name, file := range committed { // the run has taken these back to how they began, as by git reset --hard
		if now := u.blobAt(name, file.hash); u.whole && now == file.Before && now != file.After {
			u.Unsure = append(u.Unsure, display(name, State{}))
		}
	}
	slices.Sort(u.Committed)
	slices.Sort(u.Unsure)
	slices.Reverse(rest)
	return rest
}

func restage(git []GitChange, committed map[string]committedFile) {
	staged := map[[2]string]committedFile{}
	for _, file := range committed {
		staged[[2]string{file.dir, file.Path}] = file
	}
	for i, c := range git {
		if file, found := staged[[2]string{c.Dir, c.Name}]; found && c.Part == Staged {
			git[i].Before = file.staged(gitdir.ParsePathState(c.Before).Marks)
		}
	}
}

// leaves reports whether a change to a committed file is left alone. If not, it may give it another old state.
func (u *Undo) leaves(c *Change, file committedFile) bool {
	if c.Before.Kind == Directory || c.After.Kind == Directory {
		return false
	}
	if u.blobAt(c.Path, file.hash) == file.After {
		u.Committed = append(u.Committed, display(c.Path, State{}))
		return true
	}
	start := u.store.blobID(file.hash, c.Before)
	if start == file.After && (start != "" || c.Before.Kind == None) {
		return false
	}
	// A file that was its blob has no filter, which we must not run.
	if start != "" && start == file.Before {
		if state, err := u.putBlob(file, c.Before); err == nil {
			c.Before = state
			return false
		}
	}
	u.Unsure = append(u.Unsure, display(c.Path, State{}))
	return true
}

// putBlob stores a committed file, and returns its state. like is the one that it had at the start.
func (u *Undo) putBlob(file committedFile, like State) (state State, err error) {
	if file.After == "" {
		return State{}, nil
	}
	if like.Kind != File || !strings.HasPrefix(file.Mode, "100") {
		return state, errors.ErrUnsupported
	}
	g, err := u.store.openGitDir(file.dir)
	if err != nil {
		return state, err
	}
	defer g.Close()
	content, err := g.Git(g.dir, "", "cat-file", "blob", file.After)
	if err != nil {
		return state, err
	}
	state = State{Kind: File, Mode: like.Mode &^ 0o111, Size: int64(len(content))}
	if file.Mode == "100755" {
		state.Mode |= like.Mode >> 2 & 0o111
	}
	if state.Sum, err = u.store.putBytes(content); err != nil {
		return state, err
	}
	return state, u.store.commit()
}

// staged returns the file's entry in an index.
func (f committedFile) staged(marks gitdir.Marks) string {
	if f.After == "" {
		return ""
	}
	return gitdir.PathState{Stages: fmt.Sprintf("%s %s 0\t%s\x00", f.Mode, f.After, f.Path), Marks: marks}.Text()
}

// blobAt returns git's name for what a path holds now: "" for nothing, and none that git gives if it cannot tell.
func (u *Undo) blobAt(name string, hash gitdir.Hash) string {
	const unknown = "?"
	now, err := lookAt(u.project, name)
	if err == nil && now.Kind == None {
		return ""
	}
	if !now.HasContent() {
		return unknown
	}
	content, err := openContent(u.top, name, now.Kind)
	if err != nil {
		return unknown
	}
	defer content.Close()
	return cmp.Or(blobID(hash, content, now.Size), unknown)
}
