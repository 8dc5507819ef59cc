package repo

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// Stash is the ref whose log is the list of stashes.
const Stash = "refs/stash"

// The names of a [Write] that gives the host a setting, whose key follows, or the git directory itself.
const (
	AddedSetting = "config "
	AddedDir     = "."
)

// Write is a line in the log of what a run wrote in the host's git directories. By
// that, an undo tells the run's commits from those that the user made meanwhile.
type Write struct {
	// Dir is absolute. Name is a ref, HEAD, the index or an addition.
	Dir  string `json:"dir"`
	Name string `json:"name"`
	// Before and After are the values of a ref. One is empty where there is none. For [Stash], After is a new one, if any.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// ReadWrites reads a log. A run that wrote nothing may have none.
func ReadWrites(file string) (writes []Write, err error) {
	data, err := os.ReadFile(file)
	for line := range bytes.Lines(data) {
		var w Write
		if bytejson.Unmarshal(line, &w) == nil { // or else a full disk has cut it short
			writes = append(writes, w)
		}
	}
	return writes, IfPresent(err)
}

func (t *Tree) openLog() (err error) {
	if t.Log != "" {
		t.logged, t.written = map[Write]bool{}, map[Write]bool{}
		t.log, err = os.OpenFile(t.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	}
	return err
}

// Logged calls write, which changes a place, and logs what that did to the refs.
func (t *Tree) Logged(p Place, write func() error) error {
	if t.log == nil || p.Dir.workTree != "" {
		return write()
	}
	before := t.observe(p)
	if err := write(); err != nil {
		return err
	}
	after := t.observe(p)
	// An undo needs the first line for each name even after a power cut. The later ones only spare it a conflict.
	defer func(known int) {
		if len(t.written) > known {
			_ = t.log.Sync() // append reports a full disk
		}
	}(len(t.written))
	if p.Name == gitdir.Index {
		t.append(Write{Dir: t.Abs(p.Dir.Path), Name: p.Name})
	}
	if p.Name == "logs/"+Stash {
		t.append(Write{Dir: t.Abs(p.Dir.Path), Name: Stash})
	}
	if before == nil || after == nil {
		return nil
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		switch w := (Write{t.Abs(p.Dir.Path), name, before[name], after[name]}); {
		case w.Before == w.After:
		case name == Stash:
			t.append(Write{Dir: w.Dir, Name: name})
			for id := range strings.FieldsSeq(w.After) {
				if !strings.Contains(w.Before, id) {
					t.append(Write{Dir: w.Dir, Name: name, After: id})
				}
			}
		default:
			t.append(w)
		}
	}
	return nil
}

func (t *Tree) logAddition(w Write) {
	t.Added = append(t.Added, w)
	if t.log != nil {
		t.append(w)
	}
}

func (t *Tree) append(w Write) {
	if isNewRef := w.Before == "" && w.After != ""; !isNewRef { // a fetch brings thousands, and loses nothing
		t.written[Write{Dir: w.Dir, Name: w.Name}] = true
	}
	if w.Before == w.After {
		if t.logged[w] {
			return
		}
		t.logged[w] = true
	}
	if err := bytejson.Encode(t.log, w, ""); err != nil {
		t.Notify(fmt.Sprintf("undo will not put back %s: %v", w.Name, err))
	}
}

// observe returns the refs that a write to a place can change, or nil.
func (t *Tree) observe(p Place) gitdir.Refs {
	isRef := p.Name == gitdir.Head || gitdir.IsRef(p.Name)
	if !isRef && p.Name != gitdir.PackedRefs && p.Name != gitdir.TableList && p.Name != "logs/"+Stash {
		return nil
	}
	if _, err := t.Host.Stat(p.Dir.At(gitdir.TableList).Path); isRef && err != nil && p.Name != Stash {
		return gitdir.Refs{p.Name: ReadRef(t.Host, p.Dir.Path, p.Name)}
	}
	refs, err := ReadRefs(t.Host, p.Dir.Path)
	if err != nil {
		return nil
	}
	if refs[Stash] != "" {
		refs[Stash] = t.stashes(p.Dir, refs[Stash])
	}
	return refs
}

// stashes lists their ids, the oldest first. Git logs a new one before it moves the ref, so that one does not count yet.
func (t *Tree) stashes(d Dir, top string) string {
	log, _ := ReadLog(t.Host, d.Path, Stash) // then its top must do
	var ids []string
	for _, entry := range log {
		ids = append(ids, entry.ID)
	}
	if n := len(ids); n > 1 && ids[n-2] == top {
		ids = ids[:n-1]
	}
	return strings.Join(append(ids, top), " ")
}
