package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// ProjectKey is a key that names a directory, or else the table of [project."PATH"] tables.
const ProjectKey = "project"

// project is one [project."PATH"] table.
type project struct {
	// path is as it was written.
	path     string
	settings []setting
}

// dir returns the directory that the table is for.
func (p project) dir(home string) string { return value{home: home}.abs(p.path) }

// forWorktree leaves out the key that names a directory of the checkout as the project.
func (p project) forWorktree() project {
	p.settings = slices.DeleteFunc(slices.Clone(p.settings), func(s setting) bool { return s.key.Name == ProjectKey })
	return p
}

func (f *File) parseProjects(tables table) error {
	for _, path := range slices.Sorted(maps.Keys(tables)) {
		name := fmt.Sprintf("%s.%q", ProjectKey, path)
		t, ok := tables[path].(table)
		if !ok || !filepath.IsAbs(project{path: path}.dir("/")) {
			return fmt.Errorf("%s: %s is not a table for a directory\n"+
				`hint: put a project's keys under its whole path, as in [project."~/src/app"]`, f.Path, name)
		}
		settings, err := f.parseTable(t, name+".")
		if err != nil {
			return err
		}
		f.projects = append(f.projects, project{path: path, settings: settings})
	}
	return nil
}

// ProjectName returns the PATH of the file's table for exactly dir, or else dir.
func (f *File) ProjectName(dir, home string) string {
	for _, p := range f.projects {
		if p.dir(home) == dir {
			return p.path
		}
	}
	return dir
}

// withProjects adds the tables that hold for a sandbox to the configuration, each as if
// it were one more file, and returns them. That of a directory is stronger than those above it.
func (src Sources) withProjects(h Host) (_ Sources, tables []project, err error) {
	if !slices.ContainsFunc(src.Config, func(f *File) bool { return len(f.projects) > 0 }) {
		return src, nil, nil
	}
	dir, err := src.projectDir(h)
	if dir == "" {
		return src, nil, err
	}
	home := src.real(h.Home)
	checkout := src.inCheckout(dir)
	var shared, own []project // a worktree's own are stronger than those of its checkout
	for _, f := range src.Config {
		for _, p := range f.projects {
			// Links are not followed: a sandbox could redirect one, and so hand a table to any project.
			switch written := p.dir(home); {
			case isWithin(dir, written) && isWithin(checkout, written):
				shared = append(shared, p)
			case isWithin(dir, written):
				own = append(own, p)
			case isWithin(checkout, written):
				shared = append(shared, p.forWorktree())
			case isWithin(dir, src.real(written)) || isWithin(checkout, src.real(written)):
				return src, nil, fmt.Errorf("%s: project.%q leads to this project by a link, which a sandbox could have made\n"+
					"hint: if you mean %[3]s, write [project.%[3]q]", f.Path, p.path, src.real(written))
			}
		}
	}
	byDepth := func(a, b project) int { return len(a.dir(home)) - len(b.dir(home)) }
	slices.SortStableFunc(shared, byDepth)
	slices.SortStableFunc(own, byDepth)
	src.Config = slices.Clip(src.Config)
	tables = slices.Concat(shared, own)
	for _, p := range tables {
		src.Config = append(src.Config, &File{settings: p.settings})
	}
	return src, tables, nil
}

// masksIn returns what a table's masks hide in a project below the table's directory, as masks of that project.
func (src Sources) masksIn(dir string, p project, h Host) (masks []string, err error) {
	var own Policy
	if err := own.applySource(DoorSandbox, p.settings, h); err != nil || len(own.Masks) == 0 {
		return nil, err
	}
	checkout := src.inCheckout(dir)
	for _, place := range slices.Compact([]string{dir, checkout}) {
		below, isBelow := strings.CutPrefix(place, strings.TrimSuffix(p.dir(src.real(h.Home)), "/")+"/")
		if !isBelow {
			continue
		}
		for _, mask := range own.Masks {
			if place == checkout && Masked([]string{mask}, below) { // a mask may hide worktrees from their checkout
				return nil, fmt.Errorf("project.%q masks %s, and with it all of this project\n"+
					"hint: start in that table's directory, or narrow the mask", p.path, mask)
			}
			masks = append(masks, masksBelow(mask, below)...)
		}
	}
	return masks, nil
}

func (src Sources) inCheckout(dir string) string {
	if src.InCheckout == nil {
		return dir
	}
	return src.InCheckout(dir)
}

// projectDir returns the project that the other sources name, or "" if they ask for none.
func (src Sources) projectDir(h Host) (string, error) {
	layers, _, err := src.trusted(DoorSandbox)
	if err != nil {
		return "", err
	}
	// Resolve reports a bad choice of profile, unless a project's table makes another.
	_, profile, _ := src.chooseProfile(layers, nil)
	var p Policy
	for _, s := range slices.Concat(slices.Insert(layers, len(src.Config), profile)...) {
		if s.key.Name != ProjectKey && s.key.Name != "temp" {
			continue
		}
		if err := s.apply(&p, h); err != nil {
			return "", err
		}
	}
	if dir := cmp.Or(p.Project, src.Dir); dir != "" && !p.Temp {
		return src.real(dir), nil
	}
	return "", nil
}

func (src Sources) real(path string) string {
	if src.Real == nil {
		return path
	}
	return src.Real(path)
}

func isWithin(path, dir string) bool {
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
