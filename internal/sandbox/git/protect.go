package git

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// readGlobals also protects the files that git would read if the environment were another.
func (p *Project) readGlobals(otherHomes []string) (err error) {
	c := &p.Context
	if p.global, err = loadGlobals(c.Home, c.Globals); err != nil {
		return err
	}
	p.Protected = append(p.Protected, p.global.Sources...)
	for _, home := range append([]string{c.Home}, otherHomes...) {
		unread := slices.DeleteFunc(usualFiles(home), func(file string) bool {
			return slices.Contains(c.Globals, file)
		})
		other, err := gitconfig.Load(home, reachable(unread)...)
		if err != nil {
			return err
		}
		p.Protected = append(p.Protected, other.Sources...)
	}
	p.global = p.global.For(c.Project, p.Outside)
	return nil
}

// protectNamed notes the hooks and the programs that a configuration names, as git reads it in a work tree.
func (p *Project) protectNamed(config gitconfig.Config, workTree string) {
	c := &p.Context
	expand := func(value string) string {
		if workTree == "" && !filepath.IsAbs(value) && !strings.HasPrefix(value, "~/") {
			return ""
		}
		return gitconfig.Expand(value, c.Home, workTree)
	}
	for _, value := range config.Values(gitconfig.HooksPath) {
		if dir := expand(value); value != "" && dir != "" {
			p.protectHooks(dir)
		}
	}
	for _, s := range config.Possible() {
		// Through a link in the project, a sandbox could choose which of the host's files the next one is shown.
		if slices.Contains(gitconfig.PathKeys, s.Key) && c.Translator().Outside(s.Value) != "" {
			p.Protected = append(p.Protected, expand(s.Value))
		}
		for _, word := range s.CommandWords() {
			if info, err := os.Stat(expand(word)); err == nil && info.Mode().IsRegular() {
				p.Protected = append(p.Protected, expand(word))
			}
		}
	}
}

func (p *Project) protectHooks(dir string) {
	target := files.Real(dir)
	isOwn := slices.ContainsFunc(p.Repositories, func(r repo.Repository) bool { return files.Within(target, r.Path) })
	switch {
	case isOwn || !files.Within(target, p.Context.Project):
		p.protectLinks(dir)
		return
	case target == p.Context.Project || !files.Exists(target) && target == filepath.Clean(dir):
		p.HookDirs = append(p.HookDirs, target)
		return
	case filepath.Base(target) == "_" && filepath.Dir(target) != p.Context.Project && files.Exists(target):
		// husky's hooks run the scripts in the directory above them.
		if !slices.Contains(p.Stubs, target) {
			p.Stubs = append(p.Stubs, target)
		}
		p.protectHooks(filepath.Dir(target))
	}
	p.Protected = append(p.Protected, dir)
	p.protectLinks(dir)
}

// protectLinks notes a directory if it is a link, and the links in it.
func (p *Project) protectLinks(dir string) {
	if files.Real(dir) != dir {
		p.Protected = append(p.Protected, dir)
	}
	entries, _ := os.ReadDir(dir + "/.") // no directory has none
	for _, entry := range entries {
		if entry.Type() == os.ModeSymlink {
			p.Protected = append(p.Protected, dir+"/"+entry.Name())
		}
	}
}

// HookPaths returns where the user's git looks for hooks in any work tree.
func (p *Project) HookPaths() []string {
	return slices.DeleteFunc(p.global.Values(gitconfig.HooksPath), func(value string) bool {
		return value == "" || filepath.IsAbs(value) || strings.HasPrefix(value, "~/")
	})
}
