package guard

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	// A search of the whole project comes after a pause of at least searchEvery,
	// and of searchShare times what the last one took.
	searchEvery = 2 * time.Second
	searchShare = 100
	// pollEvery is the pause between rounds where there is no inotify.
	pollEvery = 50 * time.Millisecond
)

// mount makes the mounts that libcontainer cannot, in the sandbox whose first
// process is pid. It must come before the command.
func (j *Job) mount(pid int) error {
	g := Guard{Job: *j, sandbox: &sandbox{pid}}
	var covers []cover
	for _, f := range j.Fixed {
		if f.Kind == Link {
			covers = append(covers, g.covers(f.Path, Link)...)
		}
	}
	return errors.Join(g.sandbox.cover(covers), g.hide())
}

// Run guards the sandbox whose first process is pid, until ended is closed. If it
// returns an error before that, the sandbox must be killed. Finish must follow.
func (g *Guard) Run(pid int, ended <-chan struct{}) error {
	g.sandbox, g.watcher, g.ended = &sandbox{pid}, newWatcher(), ended
	var changed <-chan struct{}
	var poll <-chan time.Time
	if g.watcher != nil {
		changed = g.watcher.changed
	} else {
		poll = time.Tick(pollEvery)
	}
	search := time.NewTimer(0) // the first notes what other repositories have of old
	err := g.round()
	for err == nil {
		select {
		case <-ended:
			return nil
		case <-changed:
			// This work is not charged to the sandbox, which can ask for it without end.
			began := time.Now()
			err = g.round()
			time.Sleep(min(time.Since(began), pollEvery))
		case <-poll:
			err = g.round()
		case <-search.C:
			began := time.Now()
			err = errors.Join(g.round(), g.searchTrees(nil))
			search.Reset(max(searchEvery, searchShare*time.Since(began)))
		}
	}
	return err
}

func (g *Guard) hasEnded() bool {
	select {
	case <-g.ended:
		return true
	default:
		return false
	}
}

// round checks what is quick to check: the mounts, and the project's own repository.
func (g *Guard) round() error {
	err := g.hide()
	for i := range g.Fixed {
		err = errors.Join(err, g.hold(&g.Fixed[i]))
	}
	if len(g.Trees) == 0 {
		return err
	}
	// Without a valid .git, git takes the directory itself for a repository.
	g.watcher.add(g.Project, ".git", "HEAD", "objects")
	if isGitDir(g.Project) {
		err = errors.Join(err, g.checkGitDir(g.Project, false))
	}
	dotGit := filepath.Join(g.Project, ".git")
	if len(g.GitDirs) > 0 {
		return errors.Join(err, g.search(g.GitDirs[0], true, nil))
	}
	if gitdir.Resolve(dotGit) != dotGit {
		return errors.Join(err, g.checkPointer(dotGit))
	}
	return errors.Join(err, g.search(dotGit, true, nil))
}

func (g *Guard) searchTrees(found func(path string)) (err error) {
	for _, top := range g.Trees {
		err = errors.Join(err, g.search(top, false, found))
	}
	return err
}

// Finish has the last word, once the sandbox's processes are gone.
func (g *Guard) Finish() {
	if g.watcher.sawRefusal() && len(g.Fixed) > 0 {
		g.say("git could not change its configuration, which is read-only in a sandbox\n" +
			"hint: run git remote add, git config or git branch -u on the host; git push works without -u")
	}
	g.sandbox, g.watcher, g.ended, g.inert = nil, nil, nil, nil
	var err error
	for i := range g.Fixed {
		err = errors.Join(err, g.hold(&g.Fixed[i]))
	}
	var listed []string
	err = errors.Join(err, g.searchTrees(func(path string) {
		isHook := slices.ContainsFunc(g.TreeHooks, func(dir string) bool { return files.Within(path, dir) })
		if (isHook || gitdir.MayExecute(path[len(g.treeOf(path))+1:])) && g.isNew(path) {
			listed = append(listed, g.name(path))
		}
	}))
	g.said = nil // what follows is said however much came before
	if err != nil {
		g.say("the project could not be made safe for the host's git: %v\nhint: look at that before you run git here", err)
	}
	if len(listed) > 0 {
		g.say("%s", Executables(listed))
	}
}

// Executables words the notice of changed files that the host may execute.
func Executables(paths []string) string {
	if len(paths) > maxNotices {
		paths = append(paths[:maxNotices:maxNotices], "and more")
	}
	for i, path := range paths {
		paths[i] = strings.ReplaceAll(path, "\n", `\n`)
	}
	return "the host may execute these new or changed files, so read them first:\n  " + strings.Join(paths, "\n  ")
}
