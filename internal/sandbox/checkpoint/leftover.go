package checkpoint

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Leftover is something new that an undo leaves, since it could not bring it back.
type Leftover struct {
	What string
	// Command removes it.
	Command string
}

func (u *Undo) leaveDirectory(name string) {
	command := shellquote.Join("rm", "-rf", path.Join(u.Of.Project, name))
	u.Left = append(u.Left, Leftover{display(name, State{Kind: Directory}), command})
}

// planNewDirs names the run's worktrees and submodules, and keeps the branches that those
// have checked out. It follows the rest of the plan. all has the changes that were not chosen too.
func (u *Undo) planNewDirs(all []GitChange) {
	var left []Leftover
	for _, c := range all {
		if c.Part != NewDir || identify(c.Dir) != cmp.Or(c.After, c.Before) {
			continue
		}
		if c.After != "" {
			if l, ok := u.leaveGitDir(&c); ok {
				left = append(left, l)
			}
		}
		c.Before, c.After = c.After, c.Before
		u.newDirs = append(u.newDirs, c)
	}
	u.Left = append(left, u.Left...) // git can remove a worktree only while it is there
	u.Git = slices.DeleteFunc(u.Git, func(c GitChange) bool {
		isUsed := c.Part == Ref && c.After == "" && !u.force && isInOtherWorktree(c, all)
		if isUsed {
			u.Conflicts = append(u.Conflicts, c.Describe(u.Of.Project)+", which a worktree has checked out")
		}
		return isUsed
	})
}

// identify tells a directory from a later one at its path. It returns "" if there is none.
func identify(dir string) string {
	id, err := repo.Identify(unix.AT_FDCWD, dir)
	if err != nil {
		return ""
	}
	return id
}

// leaveGitDir notes in the change the branch that it keeps.
func (u *Undo) leaveGitDir(made *GitChange) (l Leftover, isNamed bool) {
	dir := made.Dir
	g, err := u.store.openGitDir(dir)
	if err != nil {
		return l, false
	}
	defer g.Close()
	common, workTree := repo.CommonOf(dir), g.WorkTreeOf(g.dir)
	if common == dir { // a submodule's is opened as the top of a tree, which does not know its files
		workTree = g.WorkTreeOf(repo.Dir{Path: ".", Common: "."})
	}
	name := strings.TrimPrefix(workTree, u.Of.Project+"/")
	isRemoved := slices.ContainsFunc(u.Edits, func(e Edit) bool { return e.Path == name+"/.git" && e.After.Kind == None })
	hasFiles := !isRemoved && workTree != "" && repo.Resolve(workTree+"/.git") == dir
	if common == dir {
		l = Leftover{"the repository of the submodule " + name, shellquote.Join("rm", "-rf", dir)}
		if hasFiles {
			l = Leftover{"the submodule " + name, shellquote.Join("rm", "-rf", dir, workTree)}
		}
		return l, u.whole || isRemoved
	}
	git := func(args ...string) string {
		if common != repo.CommonOf(repo.Resolve(u.Of.Project+"/.git")) {
			args = append([]string{"-C", common}, args...)
		}
		return "git " + shellquote.Join(args...)
	}
	l = Leftover{"git's record of the worktree " + name, git("worktree", "prune")}
	if hasFiles {
		l = Leftover{"the worktree " + name, git("worktree", "remove", "--force", workTree)}
	}
	head := readRef(dir, gitdir.Head)
	i := slices.IndexFunc(u.Git, func(c GitChange) bool {
		return c.Dir == common && c.Part == Ref && c.After == "" && head == gitdir.Symbolic+c.Name
	})
	if i >= 0 {
		made.Head, u.Git = head, slices.Delete(u.Git, i, i+1)
	}
	if branch, ok := strings.CutPrefix(head, gitdir.Symbolic+"refs/heads/"); ok && head == made.Head {
		l.What += ", and its branch " + branch
		l.Command += " && " + git("branch", "-D", "--", branch)
	}
	return l, u.whole || isRemoved || i >= 0
}

// isInOtherWorktree reports whether a branch is checked out in a linked worktree that the run did not switch to it.
func isInOtherWorktree(branch GitChange, all []GitChange) bool {
	entries, _ := os.ReadDir(branch.Dir + "/worktrees") // most have none
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		dir := branch.Dir + "/worktrees/" + e.Name()
		return readRef(dir, gitdir.Head) == gitdir.Symbolic+branch.Name && !slices.ContainsFunc(all, func(c GitChange) bool {
			return c.Dir == dir && c.Part == Ref && c.Name == gitdir.Head
		})
	})
}
