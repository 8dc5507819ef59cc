package review

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
)

// item is a path that the layer adds, replaces or deletes.
type item struct {
	// abs is the host's path.
	abs         string
	host, layer *file
	inGit       bool
	marks       marks
	// opaque says that the layer's directory hides the host's, and belowOpaque that one above does.
	opaque, belowOpaque bool
	// moved says that the host renamed a directory above since the run began.
	moved bool
}

// scanner lists the items of one tree.
type scanner struct {
	top         string
	host, upper *os.Root
	isGitDir    bool
	since       int64
	items       []*item
	// opaque and moved have the directories that their items are under.
	opaque, moved map[string]bool
	marks         marks
	// sources has the host's directory for each that the sandbox renamed, and borrowed what shows from there.
	sources  map[string]string
	borrowed []*item
}

// scan returns the items of all trees, parents first. It reads the project only
// where the layer has an entry, so its cost does not grow with the project.
func (r *Review) scan() (items []*item, err error) {
	r.paths = map[string][]string{}
	for n, top := range r.Trees {
		s := scanner{top: top, isGitDir: n > 0, since: r.Since, marks: r.marks()}
		if s.host, err = os.OpenRoot(top); err != nil {
			return nil, fmt.Errorf("%w\nhint: put the project back, or run aisb-runtime review discard %s", err, r.ID())
		}
		if s.upper, err = r.openUpper(n); err != nil {
			return nil, err
		}
		r.roots = append(r.roots, s.host, s.upper)
		if err := s.walk(r.lock != nil); err != nil {
			return nil, err
		}
		for _, it := range s.items {
			r.paths[top] = append(r.paths[top], it.host.path)
			if !strings.Contains("/"+it.host.path+"/", "/"+safefs.Staged+"/") { // which a killed apply left
				items = append(items, it)
			}
		}
	}
	return items, nil
}

func (r *Review) openUpper(n int) (*os.Root, error) {
	return r.layers.OpenRoot(layerName(n, "") + "/upper")
}

// walk lists the items. For one who may change the layer, none of them is borrowed.
func (s *scanner) walk(mayChange bool) error {
	s.items, s.borrowed = nil, nil
	s.opaque, s.moved, s.sources = map[string]bool{}, map[string]bool{}, map[string]string{}
	if err := safefs.Walk(s.upper, s.visit); err != nil || !mayChange || len(s.sources) == 0 {
		return err
	}
	if err := s.completeRenames(); err != nil {
		return err
	}
	return s.walk(false)
}

func (s *scanner) visit(e safefs.Entry) error {
	info, err := e.Dir.Lstat(e.Name)
	if err = cmp.Or(e.Err, err); err != nil {
		return fmt.Errorf("read the change to %s: %w", e.Path, err)
	}
	it, err := s.add(e.Path, info)
	if err != nil || it.host.Kind != Directory && it.layer.Kind != Directory {
		return err
	}
	if it.layer.Kind != Directory {
		return s.addDeleted(e.Path, nil)
	}
	dir, err := e.Dir.Open(e.Name + "/.")
	if err != nil {
		return err
	}
	defer dir.Close()
	source := s.sourceOf(e.Path, dir)
	it.opaque = it.belowOpaque || source != "" || s.marks.isOpaque(dir)
	s.opaque[e.Path] = it.opaque
	if source == "" && (!it.opaque || it.host.Kind != Directory) {
		return nil
	}
	own, err := dir.Readdirnames(-1)
	if err != nil {
		return err
	}
	slices.Sort(own)
	if source != "" {
		s.sources[e.Path] = source
		if own, err = s.borrow(e.Path, source, own); err != nil || it.host.Kind != Directory {
			return err
		}
	}
	return s.addDeleted(e.Path, own)
}

// add notes a path at which the layer has info, or with nil has nothing.
func (s *scanner) add(name string, info fs.FileInfo) (*item, error) {
	var theirs fs.FileInfo
	err := safefs.In(s.host, name, func(dir *os.Root, base string) (err error) {
		theirs, err = dir.Lstat(base)
		return err
	})
	if err != nil && !safefs.IsAbsent(err) {
		return nil, err
	}
	parent := path.Dir(name)
	it := &item{abs: path.Join(s.top, name), marks: s.marks, belowOpaque: s.opaque[parent], moved: s.moved[parent]}
	it.inGit = s.isGitDir || strings.Contains("/"+strings.ToLower(name)+"/", "/.git/")
	it.host, it.layer = newFile(s.host, name, theirs, it.inGit), newFile(s.upper, name, info, it.inGit)
	// A change to its entries sets both times of a directory, and a rename only one.
	if it.host.Kind == Directory && (it.moved ||
		safefs.Changed(theirs) >= s.since && safefs.Changed(theirs) != theirs.ModTime().UnixNano()) {
		s.moved[name] = true
	}
	s.items = append(s.items, it)
	return it, nil
}

// addDeleted notes as deleted what the host has in a directory, but for the sorted names in keep.
func (s *scanner) addDeleted(dir string, keep []string) error {
	s.opaque[dir] = true
	below, err := safefs.Sub(s.host, dir)
	if err != nil {
		return err
	}
	defer below.Close()
	return safefs.Walk(below, func(e safefs.Entry) error {
		if _, kept := slices.BinarySearch(keep, e.Path); kept {
			return fs.SkipDir
		}
		if e.Err != nil {
			return e.Err
		}
		s.opaque[dir+"/"+e.Path] = e.Type.IsDir()
		_, err := s.add(dir+"/"+e.Path, nil)
		return err
	})
}
