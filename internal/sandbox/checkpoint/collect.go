package checkpoint

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Tidy holds the store to its bounds. It is the last call before Close. What fails stays for the next.
func (s *Store) Tidy() {
	if len(recordIDs(s.dir)) > maxCheckpoints {
		s.dropOld()
	}
	if info, err := s.added.Stat(); err == nil && info.Size()*blockSize > maxGarbage {
		_ = s.collect(maxHistory)
	}
}

// DropBases removes the checkpoints that were kept for reviews which have ended.
func DropBases(project string) {
	if s, err := openExisting(project); err == nil {
		s.dropOld()
		s.Tidy()
		s.Close()
	}
}

func (s *Store) dropOld() {
	all, _ := loadAll(s.dir) // what cannot be read stays
	var count int
	for _, c := range all {
		if c.For != forReview {
			count++
		}
		if (count > maxCheckpoints || c.For == forReview) && !c.isNeeded() {
			_ = s.remove(c.ID)
		}
	}
}

// isNeeded reports whether a run or a review depends on the checkpoint.
func (c *Checkpoint) isNeeded() bool {
	if c.For == forReview {
		return files.Exists(c.Review)
	}
	return c.IsRunning()
}

// marks are the objects that are in use, with the room that they take.
type marks struct {
	*Store
	used map[Sum]bool
	// outer has those that were counted before.
	outer *marks
	size  int64
}

// collect drops the oldest checkpoints until the rest fit in a bound, and removes
// the objects that nothing uses. It does nothing while another process has the store open.
func (s *Store) collect(bound int64) error {
	if err := files.Flock(s.objects, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return err
	}
	last, latestErr := readLatest(s.dir)
	all, err := loadAll(s.dir)
	if err := errors.Join(latestErr, err); err != nil {
		return err
	}
	m := &marks{Store: s, used: map[Sum]bool{}}
	if err := m.tree(last.Tree); err != nil {
		return err
	}
	m.size = 0
	stays := map[string]bool{}
	for _, c := range all {
		if !c.isNeeded() && c.For == forReview {
			continue
		}
		next := &marks{Store: s, used: map[Sum]bool{}, outer: m}
		if err := next.checkpoint(c); err != nil {
			return err
		}
		m.size += next.size
		if m.size <= bound || len(stays) == 0 || c.isNeeded() {
			stays[c.ID] = true
			for sum := range next.used {
				m.used[sum] = true
			}
		}
	}
	return m.sweep(stays)
}

func (m *marks) sweep(stays map[string]bool) error {
	for _, id := range recordIDs(m.dir) {
		if !stays[id] {
			if err := m.remove(id); err != nil {
				return err
			}
		}
	}
	objects, err := os.ReadDir(m.dir + "/objects")
	for _, e := range objects {
		var sum Sum
		if sum.UnmarshalText([]byte(e.Name())) != nil || !m.used[sum] {
			err = errors.Join(err, unix.Unlinkat(int(m.objects.Fd()), e.Name(), 0))
		}
	}
	return errors.Join(err, m.added.Truncate(0))
}

// mark reports whether an object is new to the marks.
func (m *marks) mark(sum Sum, size int64) bool {
	if sum.IsZero() || m.used[sum] || m.outer != nil && m.outer.used[sum] {
		return false
	}
	m.used[sum], m.size = true, m.size+blocks(size)*blockSize
	return true
}

func (m *marks) tree(sum Sum) error {
	if !m.mark(sum, 0) {
		return nil
	}
	entries, err := m.readEntries(sum)
	for i := 0; i < len(entries) && err == nil; i++ {
		if e := entries[i]; e.Kind == Directory {
			err = m.tree(e.Sum)
		} else {
			m.mark(e.Sum, e.Size)
		}
	}
	return unlessDamaged(err)
}

func (m *marks) checkpoint(c *Checkpoint) error {
	sums := []Sum{c.Changes, c.Git, c.Repositories}
	for _, p := range c.Packs {
		sums = append(sums, p.Sum)
	}
	for _, sum := range sums {
		var st unix.Stat_t
		_ = unix.Fstatat(int(m.objects.Fd()), sum.String(), &st, 0) // then it takes no room
		m.mark(sum, st.Size)
	}
	if c.IsOpen() {
		return m.tree(c.Tree)
	}
	changes, err := m.changes(c)
	for _, change := range changes {
		if change.Before.HasContent() {
			m.mark(change.Before.Sum, change.Before.Size)
		}
	}
	return unlessDamaged(err)
}

func unlessDamaged(err error) error {
	if errors.Is(err, errDamaged) {
		return nil
	}
	return err
}

// expireStores makes room for one more project. The stores that go first are those with
// nothing to undo or no project any more, and then those that were used longest ago.
func expireStores(dir string) {
	entries, _ := os.ReadDir(dir) // there may be none yet
	if len(entries) < maxProjects {
		return
	}
	used := map[string]time.Time{}
	for _, e := range entries {
		store := filepath.Join(dir, e.Name())
		info, err := os.Stat(store + "/records")
		if err != nil || strings.HasPrefix(e.Name(), ".") {
			continue
		}
		used[e.Name()] = info.ModTime()
		if last, _ := readLatest(store); len(recordIDs(store)) == 0 || !files.Exists(last.Project) {
			used[e.Name()] = info.ModTime().AddDate(-100, 0, 0)
		}
	}
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return used[b.Name()].Compare(used[a.Name()]) })
	for _, e := range entries[maxProjects-1:] {
		expire(filepath.Join(dir, e.Name()))
	}
}

func expire(dir string) {
	lock, err := files.Lock(dir+"/objects", unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return
	}
	defer lock.Close()
	if all, err := loadAll(dir); err != nil || slices.ContainsFunc(all, (*Checkpoint).isNeeded) {
		return
	}
	// A kill must not leave a store that lacks some of its objects.
	gone := filepath.Join(filepath.Dir(dir), "."+strings.TrimPrefix(filepath.Base(dir), "."))
	if gone == dir || os.RemoveAll(gone) == nil && os.Rename(dir, gone) == nil {
		_ = os.RemoveAll(gone) // or else the next call does
	}
}
