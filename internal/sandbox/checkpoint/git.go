package checkpoint

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// No sandbox removes an object, so a checkpoint needs only the names of git's; see packs.go for the
// host's gc. The old values of the refs are in the log that the run's view of the repository writes.

// GitPart is a part of a git directory.
type GitPart string

// The parts.
const (
	// Ref is a ref or HEAD, with its value.
	Ref GitPart = "ref"
	// Staged is a path in the index, with its [gitdir.PathState.Text].
	Staged GitPart = "staged"
	// Stashes is their list, with an id and a message on each line, the oldest first.
	Stashes GitPart = "stashes"
	// Unfinished is a file of a merge, a rebase or a bisection, with a newline and its content.
	Unfinished GitPart = "unfinished"
	// Setting is a key of a remote or an upstream that the host was given, with its value.
	Setting GitPart = "setting"
	// NewDir is the git directory of a new worktree or submodule, with its identity. An undo only names it.
	NewDir GitPart = "new"
)

// GitChange is a change in a git directory. A value is empty where there is nothing.
type GitChange struct {
	Dir    string  `json:"dir"`
	Part   GitPart `json:"part"`
	Name   string  `json:"name"`
	Before string  `json:"before,omitempty"`
	After  string  `json:"after,omitempty"`
	// Shared says that the host moved the ref too, between two of the run's writes.
	Shared bool `json:"shared,omitempty"`
	// Head is what HEAD was at the end, for a new ref. For a [NewDir] it is the branch that an undo has kept.
	Head string `json:"head,omitempty"`
}

// path is where the user would look for the change.
func (c GitChange) path() string {
	switch c.Part {
	case Staged:
		return path.Join(c.Dir, gitdir.Index)
	case Setting:
		return path.Join(c.Dir, gitdir.Config)
	}
	return path.Join(c.Dir, c.Name)
}

// LogPath returns where the view logs what a run writes.
func LogPath(dataDir, project, id string) string {
	return filepath.Join(storeDir(dataDir, project), logName(id))
}

func logName(id string) string { return "logs/" + id }

// repository is a git directory at the start of a run.
type repository struct {
	Dir        string            `json:"dir"`
	Stashes    string            `json:"stashes,omitempty"`
	Unfinished map[string]string `json:"unfinished,omitempty"`
	// WorkTree is empty if that is not in the project, or if the run's commits cannot be told from those of others.
	WorkTree string `json:"workTree,omitempty"`
	Head     head   `json:"head,omitzero"`
}

func putJSON[T any](s *Store, v T) (Sum, error) {
	data, err := bytejson.Marshal(v)
	if err != nil {
		return Sum{}, err
	}
	return s.putBytes(data)
}

func readJSON[T any](s *Store, sum Sum) (v T, err error) {
	if sum.IsZero() {
		return v, nil
	}
	data, err := s.Read(sum)
	if err == nil {
		err = bytejson.Unmarshal(data, &v)
	}
	return v, err
}

// storedIndex describes the index in a git directory. It has a digest if it is stored already.
func (s *scan) storedIndex(dir string) entry {
	e, _ := s.stat(unix.AT_FDCWD, path.Join(dir, gitdir.Index)) // then there is none
	for _, old := range s.indexes {
		if old.name == e.name && e.isUnchangedSince(&old) && s.has(old.Sum, old.Size) {
			return old
		}
	}
	return e
}

// putIndexes stores the indexes, under their absolute paths.
func (s *scan) putIndexes() (indexes []entry, err error) {
	for _, dir := range slices.Sorted(maps.Keys(s.workTrees)) {
		e := s.storedIndex(dir)
		if e.Kind != File || e.Size > repo.MaxFile {
			continue
		}
		if !e.Sum.IsZero() {
			indexes = append(indexes, e)
			continue
		}
		f, err := os.OpenFile(e.name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue // no sandbox of ours can write it either
		}
		if info, err := f.Stat(); err == nil { // git may have replaced it meanwhile
			e.State = StateOf(info)
		}
		e.Sum, e.Size, err = s.put(f, e.Size)
		f.Close()
		if err != nil {
			return nil, err
		}
		indexes = append(indexes, e)
	}
	return indexes, nil
}

func (s *Store) putRepositories(workTrees map[string]string, logged []string) (Sum, error) {
	var gitDirs []string
	for dir := range workTrees {
		gitDirs = append(gitDirs, dir, repo.CommonOf(dir))
	}
	slices.Sort(gitDirs)
	var all []repository
	for _, dir := range slices.Compact(gitDirs) {
		if l, err := repo.OpenLayer(dir); err == nil { // or else it is no repository
			r := repository{Dir: dir, Stashes: readStashes(l, ""), Unfinished: readUnfinished(l, "")}
			if files.WithinAny(dir, logged) {
				r.WorkTree, r.Head = workTrees[dir], readHead(dir)
			}
			all = append(all, r)
			l.Close()
		}
	}
	if len(all) == 0 {
		return Sum{}, nil
	}
	return putJSON(s, all)
}

func readStashes(l repo.Layer, dir string) (list string) {
	log, _ := repo.ReadLog(l, dir, repo.Stash) // git could not read it either
	for _, entry := range log {
		list += entry.ID + " " + strings.TrimSpace(entry.Message) + "\n"
	}
	return list
}

var unfinishedPrefixes = []string{
	"MERGE_", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "BISECT_", "rebase-", "sequencer",
}

// IsUnfinished reports whether a name in a git directory belongs to a merge, a rebase or a bisection.
func IsUnfinished(name string) bool {
	return slices.ContainsFunc(unfinishedPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func readUnfinished(l repo.Layer, dir string) map[string]string {
	found := map[string]string{}
	_ = l.Walk(dir, func(file string, kind fs.FileMode) error { // git could not read it either
		name := strings.TrimPrefix(file[len(dir):], "/")
		class := gitdir.Classify(name)
		switch {
		case !IsUnfinished(name):
			return fs.SkipDir
		case kind.IsRegular() && (class == gitdir.Data || class == gitdir.Checked):
			if st, err := l.Stat(file); err == nil && st.Size <= maxIgnoredFile {
				content, _ := l.ReadFile(file)
				found[name] = "\n" + string(content)
			}
		}
		return nil
	})
	return found
}

// gitDir is an open git directory.
type gitDir struct {
	*repo.Tree
	dir repo.Dir
}

func (s *Store) openGitDir(dir string) (*gitDir, error) {
	common := repo.CommonOf(dir)
	info, err := os.Stat(common)
	if err != nil {
		return nil, err
	}
	c := &repo.Context{Project: s.Project, Program: repo.FindProgram(s.Project), Home: host.Home()}
	c.Owner.UID = uint32(os.Geteuid())
	if c.Owner.UID == 0 {
		c.Owner = gitdir.Owner{UID: safefs.Stat(info).Uid, GID: safefs.Stat(info).Gid}
	}
	id, err := repo.Identify(unix.AT_FDCWD, common)
	if err != nil {
		return nil, err
	}
	t, err := repo.Peek(c, repo.Repository{Path: common, ID: id})
	if err != nil {
		return nil, err
	}
	return &gitDir{t, t.Locate(strings.TrimPrefix(strings.TrimPrefix(dir, common), "/")).Dir}, nil
}

// staged reads an index. Without one, nothing is staged.
func (g *gitDir) staged(l repo.Layer, name string) (map[string]string, error) {
	entries, err := g.Entries(g.dir, l, name)
	return gitdir.Texts(gitdir.ByPath(entries)), err
}

// read returns the present values of a part.
func (g *gitDir) read(part GitPart) (map[string]string, error) {
	switch part {
	case Ref:
		return repo.ReadRefs(g.Host, g.dir.Path)
	case Staged:
		return g.staged(g.Host, g.dir.At(gitdir.Index).Path)
	case Setting:
		return g.readSettings()
	case Stashes:
		return map[string]string{repo.Stash: readStashes(g.Host, g.dir.Path)}, nil
	}
	return readUnfinished(g.Host, g.dir.Path), nil
}

// gitChanges returns what a run has changed in the git directories that were there at its start.
func (s *Store) gitChanges(c *Checkpoint, repositories []repository, writes []repo.Write) (changes []GitChange, _ error) {
	for _, start := range repositories {
		own := slices.DeleteFunc(slices.Clone(writes), func(w repo.Write) bool { return w.Dir != start.Dir })
		if len(own) == 0 {
			continue
		}
		found, err := s.changesIn(c, start, own)
		if err != nil && !safefs.IsAbsent(err) { // a worktree may have been removed
			return nil, fmt.Errorf("%s: %w", start.Dir, err)
		}
		changes = append(changes, found...)
	}
	return append(changes, additions(writes)...), nil
}

func (s *Store) changesIn(c *Checkpoint, start repository, writes []repo.Write) ([]GitChange, error) {
	g, err := s.openGitDir(start.Dir)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	changes := refChanges(writes)
	if slices.ContainsFunc(changes, func(c GitChange) bool { return c.Before == "" }) {
		refs, _ := g.read(Ref) // then a branch that is checked out is not deleted
		for i := range changes {
			changes[i].Head = refs[gitdir.Head]
		}
	}
	before := map[GitPart]map[string]string{Unfinished: start.Unfinished}
	for _, w := range writes {
		if w.Name == repo.Stash {
			before[Stashes] = map[string]string{repo.Stash: start.Stashes}
		} else if _, done := before[Staged]; w.Name == gitdir.Index && !done {
			if before[Staged], err = s.stagedAtStart(c, g); err != nil {
				return nil, err
			}
		}
	}
	for _, part := range slices.Sorted(maps.Keys(before)) {
		after, err := g.read(part)
		if err != nil {
			return nil, err
		}
		if part == Stashes {
			before[part][repo.Stash] += hostStashes(start.Stashes, after[repo.Stash], writes)
		}
		changes = append(changes, differences(start.Dir, part, before[part], after)...)
	}
	return changes, nil
}

// hostStashes returns the new lines of a list of stashes that none of a run's writes added.
func hostStashes(start, end string, writes []repo.Write) (list string) {
	for line := range strings.Lines(end) {
		id, _, _ := strings.Cut(line, " ")
		isRuns := slices.ContainsFunc(writes, func(w repo.Write) bool { return w.Name == repo.Stash && w.After == id })
		if !isRuns && !hasStash(start, id) {
			list += line
		}
	}
	return list
}

// hasStash reports whether a list has a stash, given by its id or its line.
func hasStash(list, stash string) bool {
	id, _, _ := strings.Cut(stash, " ")
	return strings.Contains("\n"+list, "\n"+id+" ")
}

func (s *Store) stagedAtStart(c *Checkpoint, g *gitDir) (map[string]string, error) {
	entries, err := s.readEntries(c.Tree)
	name := g.Abs(g.dir.At(gitdir.Index).Path)
	i := slices.IndexFunc(entries, func(e entry) bool { return e.name == name })
	if i < 0 {
		return nil, err
	}
	if !s.has(entries[i].Sum, entries[i].Size) {
		return nil, errDamaged
	}
	objects, err := repo.OpenLayer(s.dir + "/objects")
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	return g.staged(objects, entries[i].Sum.String())
}

func differences(dir string, part GitPart, before, after map[string]string) (changes []GitChange) {
	for name, value := range before {
		if after[name] != value {
			changes = append(changes, GitChange{Dir: dir, Part: part, Name: name, Before: value, After: after[name]})
		}
	}
	for name, value := range after {
		if _, known := before[name]; !known && value != "" {
			changes = append(changes, GitChange{Dir: dir, Part: part, Name: name, After: value})
		}
	}
	slices.SortFunc(changes, func(a, b GitChange) int { return cmp.Compare(a.Name, b.Name) })
	return changes
}

// refChanges gives each ref its value before the run's first write, and after its last.
func refChanges(writes []repo.Write) (changes []GitChange) {
	at := map[string]int{}
	for _, w := range writes {
		if w.Name == repo.Stash || w.Name != gitdir.Head && !gitdir.IsRef(w.Name) {
			continue
		}
		i, seen := at[w.Name]
		if !seen {
			at[w.Name] = len(changes)
			changes = append(changes, GitChange{Dir: w.Dir, Part: Ref, Name: w.Name, Before: w.Before, After: w.After})
			continue
		}
		changes[i].Shared, changes[i].After = changes[i].Shared || changes[i].After != w.Before, w.After
	}
	return slices.DeleteFunc(changes, func(c GitChange) bool { return c.Before == c.After && !c.Shared })
}

// Expect returns the changes by which some names in a part of a git directory are about to get new values.
func (s *Store) Expect(dir string, part GitPart, after map[string]string) ([]GitChange, error) {
	g, err := s.openGitDir(dir)
	if err != nil {
		return nil, err
	}
	defer g.Close()
	before, err := g.read(part)
	maps.DeleteFunc(before, func(name, _ string) bool {
		_, changes := after[name]
		return !changes
	})
	return differences(dir, part, before, after), err
}
