package audit

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// lfsHook is what Git LFS installs in each repository, and needs in order to push.
var lfsHook = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\A#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (echo >&2|printf >&2 "\\n%s\\n\\n") ` +
		`"(\\n)?[\w .,'()/-]*(\\n)?"; exit 2; \}\ngit lfs [a-z-]+ "\$@"\n?\z`)
})

// hooks finds the hooks that git would run. It knows none with a dot in its name.
func (a *Auditor) hooks(dir string) (found []finding) {
	if files.Real(dir) != dir {
		return nil
	}
	a.openUp(dir)
	entries, _ := os.ReadDir(dir + "/.") // no directory has none
	for _, entry := range entries {
		file := filepath.Join(dir, entry.Name())
		info, err := entry.Info()
		if err != nil || strings.Contains(entry.Name(), ".") || info.IsDir() || info.Mode()&0o111 == 0 {
			continue
		}
		if !info.Mode().IsRegular() || !lfsHook().Match(repo.ReadSmall(file)) {
			found = append(found, finding{path: file, why: "is a hook that appeared during the run"})
		}
	}
	return found
}

// treeHooks sets aside the new hooks among the files of a work tree, but for those that it tracks.
func (a *Auditor) treeHooks(workTree string) (err error) {
	for _, name := range a.HookPaths {
		dir := files.Real(filepath.Join(workTree, name))
		isFrozen := files.WithinAny(dir, a.Context.Frozen)
		if !a.inProject(dir) || isFrozen { // then any change is the host's
			continue
		}
		for _, f := range a.hooks(dir) {
			if !a.isNew(f.path) {
				continue
			}
			if !repo.Tracked(workTree, a.Context.Project)(f.path) {
				err = errors.Join(err, a.setAside(f))
			} else if a.depth == last {
				a.notify(a.name(f.path) + " is a new hook, and is left as it is, since it is tracked\n" +
					"hint: read it before you run git in " + a.name(workTree))
			}
		}
	}
	return err
}

// hookDirs sets aside the hooks that have appeared where the host's git would run them.
func (a *Auditor) hookDirs() (err error) {
	for _, dir := range a.HookDirs {
		for at := dir; at != a.Context.Project; at = filepath.Dir(at) {
			a.Watch(filepath.Dir(at), filepath.Base(at))
			if _, linkErr := os.Readlink(at); linkErr == nil {
				err = errors.Join(err, a.setAside(finding{path: at, why: "would lead git to other hooks"}))
			}
		}
		a.Watch(dir)
		for _, f := range a.hooks(dir) {
			err = errors.Join(err, a.setAside(f))
		}
	}
	return err
}
