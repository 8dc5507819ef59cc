package checkpoint

import (
	"cmp"
	"context"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/progress"
)

// begin takes a checkpoint of the whole project, and returns the scan, which knows what it had to leave out.
func (s *Store) begin(ctx context.Context, c *Checkpoint, meter *progress.Meter) (*scan, error) {
	c.Version, c.Project, c.Time = version, s.Project, time.Now().UTC()
	last, err := readLatest(s.dir)
	if err != nil {
		return nil, err
	}
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without one, each start checks the store
	boot := strings.TrimSpace(string(id))
	sc := &scan{Store: s, ctx: ctx, masks: c.Masks, afterBoot: boot == "" || boot != last.Boot}
	if c.top, c.Tree, err = sc.take(last.Tree, meter); err != nil {
		return nil, err
	}
	if c.For == ForRun {
		if c.Repositories, err = s.putRepositories(sc.workTrees, c.logged); err != nil {
			return nil, err
		}
	}
	if err := s.saveNew(c); err != nil {
		return nil, err
	}
	now := latest{Version: version, Project: s.Project, Tree: c.Tree, Boot: boot}
	if now == last {
		return sc, nil
	}
	return sc, writeJSON(s, latestName, now)
}

// take stores the project's tree, and reads only what differs from an earlier one. A
// tree's digest is that of a list: the project's directory, then git's indexes.
func (s *scan) take(earlier Sum, meter *progress.Meter) (top *entry, tree Sum, err error) {
	old := nothing
	s.indexes, _ = s.readEntries(earlier) // or else all is read again
	if len(s.indexes) > 0 {
		old = &s.indexes[0]
	}
	top, err = s.run(old)
	defer s.top.Close()
	if err != nil {
		return nil, tree, err
	}
	if err := s.read(s.put, meter); err != nil {
		return nil, tree, err
	}
	if err := s.putListings(top); err != nil {
		return nil, tree, err
	}
	indexes, err := s.putIndexes()
	if err != nil {
		return nil, tree, err
	}
	tree, err = s.putBytes(encode(append([]entry{*top}, indexes...)))
	return top, tree, err
}

// look returns the project's tree at the end of a run, and stores nothing.
func (s *Store) look(start *entry, masks []string) (*entry, error) {
	sc := &scan{Store: s, ctx: context.Background(), masks: masks, atEnd: true}
	top, err := sc.run(start)
	defer sc.top.Close()
	if err != nil {
		return nil, err
	}
	sc.size = 0 // what has changed has a bound of its own
	digest := func(content io.Reader, size int64) (Sum, int64, error) { return SumOf(io.LimitReader(content, size)) }
	return top, sc.read(digest, nil)
}

// read gives the unread files their digests. Where the bound is met, the largest are left out.
func (s *scan) read(digest func(io.Reader, int64) (Sum, int64, error), meter *progress.Meter) error {
	slices.SortStableFunc(s.unread, func(a, b unreadFile) int { return cmp.Compare(blocks(a.Size), blocks(b.Size)) })
	queue := slices.DeleteFunc(s.unread, func(f unreadFile) bool {
		if f.Size > maxFile || s.size+f.Size > maxTree {
			s.miss(f.path, f.entry, tooLarge)
			return true
		}
		s.size += f.Size
		meter.Expect(blocks(f.Size))
		return false
	})
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(s.ctx)
	for range min(len(queue), runtime.GOMAXPROCS(0), 8) {
		workers.Go(func() error {
			for i := int(next.Add(1)) - 1; i < len(queue) && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				if err := s.readFile(queue[i], digest); err != nil {
					return err
				}
				meter.Done(blocks(queue[i].Size))
			}
			return ctx.Err()
		})
	}
	return workers.Wait()
}

func (s *scan) readFile(f unreadFile, digest func(io.Reader, int64) (Sum, int64, error)) error {
	content, err := openContent(s.top, f.path, f.Kind)
	if err != nil {
		return s.omitOnError(f.path, f.entry, err)
	}
	defer content.Close()
	f.Sum, f.Size, err = digest(content, f.Size)
	return err
}

// openContent opens a file's content or a link's target, by way of no link.
func openContent(top *os.File, path string, kind Kind) (io.ReadCloser, error) {
	flags := unix.O_RDONLY | unix.O_NONBLOCK
	if kind == Link {
		flags = unix.O_PATH
	}
	fd, err := unix.Openat2(int(top.Fd()), path, &unix.OpenHow{
		Flags:   uint64(flags | unix.O_NOFOLLOW | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	f := os.NewFile(uintptr(fd), path)
	if info, err := f.Stat(); err != nil || StateOf(info).Kind != kind {
		f.Close()
		return nil, &os.PathError{Op: "open", Path: path, Err: cmp.Or(err, error(unix.ENOENT))}
	}
	if kind == File {
		return f, nil
	}
	defer f.Close()
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	if err != nil {
		return nil, &os.PathError{Op: "readlink", Path: path, Err: err}
	}
	return io.NopCloser(strings.NewReader(string(target[:n]))), nil
}

// putListings stores the directories that have no digest yet.
func (s *Store) putListings(dir *entry) (err error) {
	if dir.listing == nil || !dir.Sum.IsZero() {
		return nil
	}
	for i := range *dir.listing {
		if err := s.putListings(&(*dir.listing)[i]); err != nil {
			return err
		}
	}
	dir.Sum, err = s.putBytes(encode(*dir.listing))
	return err
}

// lookAt returns what a path in the project holds now, without its digest.
func lookAt(project *os.Root, path string) (state State, err error) {
	err = safefs.In(project, path, func(dir *os.Root, name string) error {
		info, err := dir.Lstat(name)
		state = StateOf(info)
		return err
	})
	if safefs.IsAbsent(err) {
		return State{}, nil
	}
	return state, err
}
