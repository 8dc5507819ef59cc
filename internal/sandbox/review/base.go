package review

import (
	"io/fs"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
)

// base has the state that the host had when the sandbox saw it, by absolute path.
type base map[files.Name]state

// updateBase adds to the base the paths that are new to the layer. The host's file is
// the one that the sandbox saw if it has not changed since the run began. If it has,
// the run's checkpoint knows what was there.
func (r *Review) updateBase(items []*item) (err error) {
	var start *checkpoint.Base
	openStart := sync.OnceFunc(func() { start, _ = checkpoint.OpenBase(r.Project(), r.Start) }) // there may be none
	listed := sync.OnceValue(r.readNames)
	updated := make(base, len(items))
	for _, it := range items {
		was, known := r.base[files.Name{Path: it.abs}]
		isUnchanged := it.host.Kind == Directory && it.layer.Kind == Directory ||
			it.host.Kind != "" && !it.moved && safefs.Changed(it.host.info) < r.Since
		if !known && !isUnchanged && !it.inGit && r.Since != 0 && r.Start != "" {
			openStart()
			was, known = stateAt(start, it.host.path)
			// What the host has put in a directory that the sandbox deleted is a conflict.
			known = known && (was.Kind != "" || it.layer.Kind != "")
		}
		switch {
		case known:
		case it.host.Kind == "" && it.layer.Kind != "" && !it.inGit && r.Since != 0:
			was = listed().before(it, r.Since)
		case isUnchanged || it.host.Kind == "":
			was, err = it.host.whole()
		case it.host.isIndex && r.Staged != "" && r.Since != 0 && it.abs == r.indexPath():
			was = state{Kind: File, Sum: r.Staged}
		default:
			was.Kind = unknown
		}
		if err != nil {
			break
		}
		updated[files.Name{Path: it.abs}] = was
	}
	if start != nil {
		start.Close()
	}
	if err != nil {
		return err
	}
	r.base = updated
	if r.lock == nil || len(items) == 0 && r.Since == 0 {
		return nil
	}
	return unlessFull(r.saveBase())
}

func stateAt(start *checkpoint.Base, path string) (was state, known bool) {
	if start == nil {
		return was, false
	}
	s, known := start.At(path)
	switch {
	case !known || s.Kind == checkpoint.None:
	case s.Kind == checkpoint.Directory:
		was = state{Kind: Directory, Mode: fs.FileMode(s.Mode)}
	case s.Sum.IsZero():
		was = state{Kind: unknown}
	case s.Kind == checkpoint.Link:
		was = state{Kind: Link, Sum: s.Sum.String()}
	default:
		was = state{Kind: File, Mode: fs.FileMode(s.Mode), Size: s.Size, Sum: s.Sum.String()}
	}
	return was, known
}

// saveBase also notes that the base has the paths of the last run.
func (r *Review) saveBase() error {
	if err := files.WriteJSON(r.path("base.json"), r.base); err != nil || r.Since == 0 {
		return err
	}
	r.Since, r.Start = 0, ""
	return r.save()
}
