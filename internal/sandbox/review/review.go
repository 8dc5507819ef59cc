// Package review holds a sandbox's changes to a project until the user applies
// or discards them. The sandbox works on an overlay, whose upper layer is kept
// here:
//
//	reviews/ID-HASH/review.json       whose it is
//	reviews/ID-HASH/base.json         what the host had at each changed path
//	reviews/ID-HASH/names             the project's paths when the last run began
//	reviews/ID-HASH/reserve           room for when the disk is full
//	reviews/ID-HASH/layers/N/upper/   the changes to the Nth tree
//	reviews/ID-HASH/layers/git-HASH/  a held repository
//	reviews/ID-HASH/merged/           root's overlay, while a run starts
//	reviews/ID-HASH/disk.img          in place of layers/, under a quota
//
// A run, apply and discard each lock the directory.
package review

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// version 1 has git's files in the layer, and no held repositories.
const version = 2

// Review is the pending changes to one project.
type Review struct {
	Version int `json:"version"`
	// Runs are the sandboxes that worked on it. The first gives it its name.
	Runs    []string  `json:"runs"`
	Updated time.Time `json:"updated"`
	// Trees are the project, then in version 1 its git directory if that lies outside.
	Trees []string  `json:"trees"`
	Disk  spec.Size `json:"disk,omitempty"`
	// OnHost says that the host's root mounts the overlay, which then has other [marks].
	OnHost bool `json:"onHost,omitempty"`
	// Protected are further paths that apply holds back, as are Masks.
	Protected []string `json:"protected,omitempty"`
	Masks     []string `json:"masks,omitempty"`
	// Since is when a run began whose paths are not in the base yet, or 0.
	Since int64 `json:"since,omitempty"`
	// Start is the id of that run's checkpoint. NoUndo says that the last run declined one.
	Start  string `json:"start,omitempty"`
	NoUndo bool   `json:"noUndo,omitempty"`
	// Git is nil in version 1.
	Git *Git `json:"git,omitempty"`
	// Branched is the commit that [Review.Branch] gave the host. Once the host has merged it, it is MergedCommit.
	Branched     string `json:"branched,omitempty"`
	MergedCommit string `json:"mergedCommit,omitempty"`
	// Gone are the paths of Branched that the sandbox has deleted, and that the host did not have then.
	Gone []string `json:"gone,omitempty"`
	// Notices say what was kept from the host.
	Notices []string `json:"-"`
	// Staged is, in version 1, the digest of the project's git index as that run found it.
	Staged string `json:"staged,omitempty"`

	dir    string
	lock   *os.File
	layers *os.Root
	base   base
	// paths has those of the last scan, by tree.
	paths map[string][]string
	// roots are those that the items of a scan refer to.
	roots  []*os.Root
	held   []*heldRepository
	staged <-chan string
	listed <-chan struct{}
}

// ID returns the review's name.
func (r *Review) ID() string { return r.Runs[0] }

// Project returns the directory that the review is of.
func (r *Review) Project() string { return r.Trees[0] }

func (r *Review) path(name string) string { return filepath.Join(r.dir, name) }

func storeDir() string { return filepath.Join(host.DataDir(), "reviews") }

// List returns the pending reviews, the latest first, and those that cannot be read.
func List() (reviews []*Review, damaged []Damaged) {
	entries, _ := os.ReadDir(storeDir()) // none yet is no error
	for _, entry := range entries {
		r := &Review{dir: filepath.Join(storeDir(), entry.Name())}
		if err := r.load(); err == nil {
			reviews = append(reviews, r)
		} else if entry.IsDir() && !errors.Is(err, fs.ErrNotExist) {
			damaged = append(damaged, Damaged{r.dir, err})
		}
	}
	slices.SortFunc(reviews, func(a, b *Review) int { return b.Updated.Compare(a.Updated) })
	return reviews, damaged
}

// Damaged is a review of which only the name of its directory can be read.
type Damaged struct {
	Dir string
	Why error
}

// ID returns the review's name.
func (d Damaged) ID() string {
	name := filepath.Base(d.Dir)
	if end := strings.LastIndexByte(name, '-'); end > 0 {
		return name[:end]
	}
	return name
}

// IsAround reports whether the review's project holds a directory.
func (d Damaged) IsAround(dir string) bool {
	for ; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
		if d.Dir == dirOf(dir, d.ID()) {
			return true
		}
	}
	return false
}

func (d Damaged) Error() string {
	return fmt.Sprintf("the review %s cannot be read: %v\n"+
		"hint: its files are in %s; to drop them: aisb-runtime review discard %[1]s", d.ID(), d.Why, d.Dir)
}

func dirOf(project, id string) string {
	sum := sha256.Sum256([]byte(project))
	return filepath.Join(storeDir(), fmt.Sprintf("%s-%x", id, sum[:4]))
}

// At returns the review in a directory, unread.
func At(dir string) *Review { return &Review{dir: dir} }

// Dir returns the review's directory.
func (r *Review) Dir() string { return r.dir }

// Collect removes from a data directory what killed commands left: files that were half
// written, and reviews that were half made or half discarded. Writers hold the review's lock.
func Collect(dataDir string) {
	entries, _ := os.ReadDir(filepath.Join(dataDir, "reviews")) // none yet is no error
	for _, entry := range entries {
		r := At(filepath.Join(dataDir, "reviews", entry.Name()))
		partial, _ := fs.Glob(os.DirFS(r.dir), ".*.json*") // the pattern is valid
		if len(partial) == 0 && !r.isRemoved() || r.TryTake() != nil {
			continue
		}
		files.RemovePartial(r.dir, "review.json", "base.json")
		if r.isRemoved() {
			_ = r.Remove() // the next collection tries again
		}
		r.Close()
	}
}

func (r *Review) isRemoved() bool {
	_, err := os.Lstat(r.path("review.json"))
	return errors.Is(err, fs.ErrNotExist)
}

func (r *Review) load() error {
	stored, err := files.ReadJSON[Review](r.path("review.json"))
	if err != nil {
		return err
	}
	if stored.Version < 1 || stored.Version > version || len(stored.Runs) == 0 || len(stored.Trees) == 0 {
		return fmt.Errorf("the review in %s has version %d, and this release reads %d\n"+
			"hint: use the release that made it", r.dir, stored.Version, version)
	}
	stored.dir, stored.lock, stored.listed = r.dir, r.lock, r.listed
	*r = stored
	return nil
}

func (r *Review) save() error { return files.WriteJSON(r.path("review.json"), r) }

// Choose returns the review that a run in project will work on, and writes
// nothing. A run that was given its id continues the review of that name. Any
// other continues the project's latest that no sandbox is at work on. With take it
// locks that at once, so that two runs which start together do not choose the same.
func Choose(project, id string, named, take bool) (*Review, error) {
	isFree := func(r *Review) bool { return take && r.TryTake() == nil || !take && !r.Busy() }
	reviews, damaged := List()
	for _, r := range reviews {
		if r.Project() == project && (slices.Contains(r.Runs, id) || !named && isFree(r)) {
			return r, nil
		}
	}
	if i := slices.IndexFunc(damaged, func(d Damaged) bool { return d.Dir == dirOf(project, id) }); i >= 0 {
		return nil, damaged[i]
	}
	return At(dirOf(project, id)), nil
}

// Busy reports whether a sandbox, or another command, has the review.
func (r *Review) Busy() bool {
	f, err := files.Lock(r.dir, unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// TryTake locks the review, so that it can be changed, if nobody else has it.
func (r *Review) TryTake() (err error) {
	if r.lock, err = files.Lock(r.dir, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	if !files.IsAt(r.lock, r.dir) {
		r.Release()
		return &os.PathError{Op: "lock", Path: r.dir, Err: fs.ErrNotExist}
	}
	return nil
}

// Take is TryTake, but waits a moment for a monitor that is just letting go.
func (r *Review) Take() error {
	for range 200 {
		if err := r.TryTake(); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("a sandbox is still at work on this review\nhint: end it first; aisb-runtime list shows it")
}

// Release undoes Take.
func (r *Review) Release() {
	r.lock.Close()
	r.lock = nil
}

// Open readies the review to be read. Close must follow.
func (r *Review) Open() (err error) {
	if err := r.load(); err != nil {
		return err
	}
	r.base, err = files.ReadJSON[base](r.path("base.json"))
	if _, isRead := errors.AsType[*fs.PathError](err); err != nil && !isRead {
		r.base, r.Since = nil, 0 // it is damaged, so each file that the host has is a conflict
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if r.Disk == 0 {
		r.layers, err = os.OpenRoot(r.path("layers"))
		return err
	}
	top, err := disk.Open(r.path("disk.img"))
	if err != nil {
		return err
	}
	defer top.Close()
	r.layers, err = safefs.RootOf(top)
	return err
}

// Close lets go of the review.
func (r *Review) Close() {
	r.closeLayers()
	r.lock.Close()
}

func (r *Review) closeLayers() {
	r.closeHeld()
	for _, root := range append(r.roots, r.layers) {
		if root != nil {
			root.Close()
		}
	}
	r.roots, r.layers = nil, nil
}

// Remove discards a review that has been taken.
func (r *Review) Remove() error {
	if err := r.empty(); err != nil {
		return err
	}
	if err := os.Remove(r.dir); err != nil || len(r.Trees) == 0 {
		return err
	}
	checkpoint.DropBases(r.Project())
	return nil
}

func (r *Review) empty() error {
	// Without this file it is no review, whatever else a crash leaves.
	if err := os.RemoveAll(r.path("review.json")); err != nil {
		return err
	}
	r.Unmount()
	entries, err := os.ReadDir(r.dir)
	for _, entry := range entries {
		err = errors.Join(err, safefs.RemoveAll(r.path(entry.Name())))
	}
	return err
}
