package review

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/disk"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Run is a sandbox that is about to work on a review.
type Run struct {
	ID string
	// Checkpoint is the id of its checkpoint, unless it takes none.
	Checkpoint       string
	Trees            []string
	Disk             spec.Size
	Protected, Masks []string
	// Git is nil for a run that continues a review of version 1.
	Git *Git
	// User is whom the sandbox runs as on the host.
	User spec.User
	// OnHost says that it binds [Review.Merged], and Renames that it may then rename the project's directories.
	OnHost, Renames bool
}

// Layer returns the directory that a sandbox mounts over the review's nth tree.
func (r *Review) Layer(n int) string { return files.Real(r.path(layerName(n, "layers"))) }

func layerName(n int, in string) string { return filepath.Join(in, strconv.Itoa(n)) }

// Lock returns the file that keeps the review from others while it is open.
func (r *Review) Lock() *os.File { return r.lock }

// Enter takes the review for a run, and makes it if it is new. It returns how
// many changes earlier runs left. Leave or Close must follow.
func (r *Review) Enter(run Run) (earlier int, err error) {
	// Until it is taken, an empty directory may be collected.
	for r.lock == nil {
		if err := os.MkdirAll(r.dir, 0o700); err != nil {
			return 0, err
		}
		if err := r.Take(); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	if earlier, err = r.countEarlier(); err != nil {
		return 0, err
	}
	if earlier == 0 {
		err = r.renew(run)
	} else {
		err = r.checkContinues(run)
	}
	if err != nil {
		return 0, err
	}
	r.addRun(run)
	if err := r.prepare(run.User); err != nil {
		return 0, err
	}
	if err := r.save(); err != nil {
		return 0, err
	}
	if err := r.Open(); err != nil {
		return 0, err
	}
	r.reserve()
	if !r.HasHeld() {
		r.staged = r.readIndex()
	}
	if err := r.prepareHeld(); err != nil || !run.OnHost {
		return earlier, err
	}
	return earlier, r.mount(run)
}

// countEarlier resumes the review, if there is one, and returns how many changes it holds.
func (r *Review) countEarlier() (int, error) {
	if err := r.Open(); err != nil {
		if files.Exists(r.path("review.json")) {
			return 0, err
		}
		return 0, nil
	}
	defer r.closeLayers()
	changes, err := r.resume()
	if errors.Is(err, fs.ErrPermission) {
		return len(changes) + 1, nil // what the user may not read is a change too
	}
	return len(changes), err
}

// checkContinues refuses a run that cannot work on the layers of the earlier ones.
func (r *Review) checkContinues(run Run) error {
	switch {
	case r.Disk != run.Disk:
		limit := "none"
		if r.Disk != 0 {
			limit = r.Disk.String()
		}
		return fmt.Errorf("the pending review %s was begun with another limit on disk (%s)\n"+
			"hint: give the same, or finish it first with review apply or review discard", r.ID(), limit)
	case r.OnHost != run.OnHost:
		return fmt.Errorf("another run has begun the review %s meanwhile\nhint: start again", r.ID())
	case !slices.Equal(r.Trees, run.Trees):
		return fmt.Errorf("the project's git directory has moved since the review %s began\n"+
			"hint: finish it first with review apply or review discard", r.ID())
	}
	return nil
}

func (r *Review) addRun(run Run) {
	if !slices.Contains(r.Runs, run.ID) {
		r.Runs = append(r.Runs, run.ID)
	}
	r.Protected, r.Masks = union(r.Protected, run.Protected), union(r.Masks, run.Masks)
	if run.Git != nil {
		r.addGit(run.Git)
	}
	r.Staged, r.NoUndo, r.Updated = "", run.Checkpoint == "", time.Now().UTC()
	if r.Since == 0 {
		r.Start, r.Since = run.Checkpoint, time.Now().UnixNano()
		r.listed = listNames(r.Project(), r.path(namesFile))
	}
}

// resume returns the changes, and lets the next run see all of the host's work that it can.
func (r *Review) resume() ([]Change, error) {
	changes, idle, err := r.compare()
	if err != nil || len(changes) == 0 {
		return nil, err
	}
	r.drop(idle)
	r.catchUp(changes)
	// What was dropped must get a base anew, if the next run changes it.
	return r.Changes()
}

// Begin is for when the sandbox's command is about to start.
func (r *Review) Begin() error {
	r.awaitNames()
	if r.HasHeld() {
		return nil
	}
	r.Staged = <-r.staged
	if r.Staged == "" {
		return nil
	}
	return r.save()
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func (r *Review) renew(run Run) error {
	*r = Review{Version: version, Trees: run.Trees, Disk: run.Disk, OnHost: run.OnHost, dir: r.dir, lock: r.lock}
	if run.Git == nil {
		r.Version = 1
	}
	if err := r.empty(); err != nil || r.Disk == 0 {
		return err
	}
	return disk.Make(r.path("disk.img"), r.Disk, true)
}

// prepare readies the layers to be mounted.
func (r *Review) prepare(user spec.User) error {
	r.Unmount()
	if r.Disk != 0 {
		if err := disk.Mount(r.path("disk.img"), r.path("layers")); err != nil {
			return err
		}
	}
	for n, top := range r.Trees {
		info, err := os.Stat(top)
		if err != nil {
			return err
		}
		// A volatile overlay leaves a mark in work that stops the next mount.
		layer := r.Layer(n)
		if err := safefs.RemoveAll(layer + "/work"); err != nil {
			return err
		}
		for _, dir := range []string{layer, layer + "/upper", layer + "/work"} {
			if err := os.MkdirAll(dir, 0o700); err != nil {
				return err
			}
			if err := os.Chown(dir, int(user.UID), int(user.GID)); err != nil {
				return err
			}
		}
		if err := os.Chmod(layer+"/upper", info.Mode().Perm()); err != nil {
			return err
		}
	}
	return nil
}

// Leave ends a run. It notes what the host has at the changed paths, and removes
// a review that has none.
func (r *Review) Leave() (changes []Change, err error) {
	defer r.Close()
	r.awaitNames()
	r.Unmount()
	if changes, err = r.Changes(); err != nil || len(changes) > 0 {
		return changes, err
	}
	return nil, r.Remove()
}

// Recover does what Leave would have, for a run whose caller is gone. It leaves alone a review that is in use.
func (r *Review) Recover() {
	if r.TryTake() != nil {
		return
	}
	defer r.Close()
	r.Unmount()
	if r.Open() == nil {
		_, _ = r.Leave() // or else the next command does it
	}
}
