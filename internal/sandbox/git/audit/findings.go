package audit

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// finding is a file that is not known to be safe.
type finding struct {
	path, why string
	// safe, if not nil, takes its place.
	safe []byte
	// isSafe, for a configuration, tells the settings that may stay.
	isSafe func(gitconfig.Setting) bool
	// moveTo is the directory that gets the file, if not its own.
	moveTo string
}

// findings examines one git directory. The search finds those within it by themselves.
func (a *Auditor) findings(dir string) []finding {
	a.openUp(dir)
	found := slices.Concat(
		a.config(dir, gitdir.Config), a.config(dir, gitdir.WorktreeConfig), a.commonDir(dir),
		a.hooks(dir+"/"+gitdir.Hooks))
	if _, err := os.Readlink(dir + "/" + gitdir.Hooks); err == nil {
		found = append(found, finding{path: dir + "/" + gitdir.Hooks, why: "would lead git to other hooks"})
	}
	if a.depth == quick {
		return found
	}
	return append(found, a.walk(dir)...)
}

// walk examines the files below a git directory.
func (a *Auditor) walk(dir string) (found []finding) {
	l, err := repo.OpenLayer(dir)
	if err != nil {
		return nil
	}
	defer l.Close()
	// A directory that cannot be listed must not end the walk, as it would Layer.Walk. The search opens up
	// one that is closed, and git cannot reach one whose path is too long.
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		entries, _ := l.List(queue[0])
		for _, entry := range entries {
			name := path.Join(queue[0], entry.Name())
			if why, safe := a.file(l, dir, name, entry.Type()); why != "" {
				found = append(found, finding{path: dir + "/" + name, why: why, safe: safe, moveTo: dir})
			}
			isBulk := queue[0] == "objects" && len(entry.Name()) == 2
			if entry.IsDir() && !isBulk && (dir != a.Context.Project || gitdir.ClassifyDir(name) != gitdir.Private) {
				queue = append(queue, name)
			}
		}
	}
	return found
}

// file says what is wrong with a file in a git directory, if anything is.
func (a *Auditor) file(l repo.Layer, dir, name string, kind fs.FileMode) (why string, safe []byte) {
	if kind == fs.ModeSymlink {
		target, _ := l.Readlink(name)
		isProbe := target == "testing" // git init makes this one for a moment, to see whether it can
		hasOwnCheck := name == gitdir.Config || name == gitdir.WorktreeConfig || name == gitdir.Hooks
		if isProbe || hasOwnCheck || isAside(name) {
			return "", nil
		}
		return "is a link, which git would write through", nil
	}
	isIndex := name == gitdir.Index || strings.HasPrefix(name, "sharedindex.")
	if !kind.IsRegular() || !isIndex && name != gitdir.Backlink && gitdir.Classify(name) != gitdir.Checked ||
		isAside(name) {
		return "", nil
	}
	text, err := l.ReadFile(name)
	switch {
	case err != nil && files.Exists(dir+"/"+name):
		return "cannot be read", nil
	case isIndex:
		return WhyForged(true, text), nil
	case name == gitdir.Backlink:
		target := files.Real(gitconfig.Expand(strings.TrimSpace(string(text)), "~", dir))
		if a.depth == last && !a.inProject(target) && repo.Resolve(target) != dir {
			return "names a worktree outside the project", nil
		}
	case slices.Contains(gitdir.Sequences(), name):
		safe, _ = gitdir.FilterSequence(name, text, nil)
		if a.depth == last && !bytes.Equal(safe, text) {
			return "names a program for git to run on --continue", safe
		}
	default:
		return WhyForged(false, text), nil
	}
	return "", nil
}

// WhyForged says what is wrong with an index, or with a file that may be a ref, if anything is.
func WhyForged(isIndex bool, data []byte) string {
	if isIndex {
		return badEntry(data)
	}
	if _, err := gitdir.CheckRef(data); err != nil && bytes.HasPrefix(data, []byte("ref:")) {
		return "would lead git to write another file"
	}
	return ""
}

// badEntry names a path in an index that git would refuse. A split index has
// entries without a path, and a sparse one has directories.
func badEntry(data []byte) (why string) {
	for _, hash := range []gitdir.Hash{gitdir.SHA1, gitdir.SHA256} {
		index, err := gitdir.ReadIndex(data, hash)
		if err != nil {
			continue
		}
		for _, e := range index.Entries {
			if e.Path != "" && !gitdir.IsWorkTreePath(strings.TrimSuffix(e.Path, "/"), e.Mode == gitdir.ModeLink) {
				return "has a path that git would refuse"
			}
		}
		if _, err := index.Translate(gitdir.Owner{}, gitdir.Owner{}); err == nil && !index.HasOffsets() {
			return ""
		}
	}
	return "is not an index that can be checked"
}

func (a *Auditor) config(dir, name string) []finding {
	file := dir + "/" + name
	info, err := os.Lstat(file)
	if err != nil {
		return nil
	}
	if !info.Mode().IsRegular() {
		return []finding{{path: file, why: "is not a regular file"}}
	}
	settings, err := gitconfig.ReadFile(file)
	if err != nil {
		return []finding{{path: file, why: "cannot be read"}}
	}
	var dropped []string
	accepted, _ := gitconfig.Parse(a.Accepted[file]) // then none is
	isSafe := func(s gitconfig.Setting) bool { return a.isSafe(dir, s) || slices.Contains(accepted, s) }
	var kept gitconfig.Settings
	for _, s := range settings {
		if isSafe(s) {
			kept = append(kept, s)
		} else {
			dropped = append(dropped, s.Key)
		}
	}
	if len(dropped) == 0 {
		return nil
	}
	why := "had what is not known to be harmless (" + strings.Join(dropped[:min(len(dropped), 5)], ", ") + ")"
	return []finding{{path: file, why: why, safe: append([]byte{}, kept.Format()...), isSafe: isSafe}}
}

func (a *Auditor) isSafe(dir string, s gitconfig.Setting) bool {
	if s.Key == "core.worktree" { // as a submodule has it
		target, turns := files.Follow(gitconfig.Expand(s.Value, "~", dir))
		isLink := func(turn string) bool { return files.Real(turn) != turn }
		return a.inProject(target) && !strings.Contains(a.name(target)+"/", ".git/") &&
			!slices.ContainsFunc(turns, isLink)
	}
	remote, isLocal := s.LocalRemote()
	return s.IsSafe() && (!isLocal || filepath.IsAbs(remote) && a.isSafeRemote(remote) && a.isSafeRemote(remote+".git"))
}

// isSafeRemote reports whether the sandbox has no say in the hooks that a push to a path would run.
func (a *Auditor) isSafeRemote(remote string) bool {
	dir := files.Real(remote)
	if _, ok := a.repositoryOf(dir); ok {
		return a.whyUnsafe(dir, "") == ""
	}
	isTracked := a.inProject(dir) && dir != a.Context.Project && looksBare(dir) &&
		repo.Tracked(dir, a.Context.Project)(dir)
	return a.isOutOfReach(remote) && !isTracked
}

// commonDir admits only what git worktree add writes.
func (a *Auditor) commonDir(dir string) []finding {
	file := dir + "/" + gitdir.CommonDir
	info, err := os.Lstat(file)
	if err != nil {
		return nil
	}
	const why, usual = "would lead git to other hooks and settings", "../..\n"
	common := filepath.Dir(filepath.Dir(dir))
	if filepath.Base(filepath.Dir(dir)) != "worktrees" || !a.inProject(common) {
		return []finding{{path: file, why: why}}
	}
	if text := string(repo.ReadSmall(file)); !info.Mode().IsRegular() || text != usual && info.Size() > 0 {
		return []finding{{path: file, why: why, safe: []byte(usual)}}
	}
	if looksBare(common) || filepath.Base(common) == ".git" { // then it has a check of its own
		return nil
	}
	return []finding{{path: file, why: why}}
}
