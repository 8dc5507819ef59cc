// Package checkpoint keeps what a project held before a run, and puts it back.
//
//	checkpoints/HASH/latest.json     the project's path, and its tree at the last start
//	checkpoints/HASH/records/ID      a [Checkpoint]
//	checkpoints/HASH/logs/ID         the refs that a run has written, until it ends
//	checkpoints/HASH/objects/SUM     a file's content, a directory's listing, a list of changes or a [Pack]
//	checkpoints/HASH/added           a byte for each block that was stored since the last collection
//
// A listing has each file's inode and change time, so a start reads only the files
// that have changed. Once a run has ended, its checkpoint keeps only what the run changed.
package checkpoint

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const version = 1

// The bounds, which docs/undo.md states.
const (
	maxIgnoredFile = int64(spec.MiB)
	maxFile        = int64(100 * spec.MiB)
	// maxTree bounds one checkpoint, and maxHistory what the earlier ones add to the latest.
	maxTree, maxHistory = int64(2 * spec.GiB), int64(2 * spec.GiB)
	maxCheckpoints      = 50
	maxProjects         = 50
	// maxGarbage is how much may be stored between two collections.
	maxGarbage = int64(64 * spec.MiB)
	blockSize  = 4096
)

var (
	errDamaged = errors.New("the checkpoint is damaged")
	errVersion = errors.New("a later release wrote it")
)

// Store is the checkpoints of one project. While it is open, nothing is collected from it.
type Store struct {
	// Project is absolute, and has no link in it.
	Project string

	dir            string
	root           *os.Root
	objects, added *os.File

	// pendingMu guards pending while a scan's workers store files.
	pendingMu sync.Mutex
	pending   map[Sum]pendingObject
}

func storesDir(dataDir string) string { return filepath.Join(dataDir, "checkpoints") }

func storeDir(dataDir, project string) string {
	sum := sha256.Sum256([]byte(project))
	return filepath.Join(storesDir(dataDir), fmt.Sprintf("%x", sum[:12]))
}

// Open opens a project's store, and makes it if there is none.
func Open(project string) (*Store, error) { return open(host.DataDir(), project) }

func openExisting(project string) (*Store, error) {
	if _, err := os.Stat(storeDir(host.DataDir(), project) + "/objects"); err != nil {
		return nil, err
	}
	return Open(project)
}

// Read returns a content from a project's store.
func Read(project string, sum Sum) ([]byte, error) {
	s, err := openExisting(project)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	return s.Read(sum)
}

func open(dataDir, project string) (*Store, error) {
	for {
		s := &Store{Project: project, dir: storeDir(dataDir, project), pending: map[Sum]pendingObject{}}
		err := s.open()
		if err == nil && files.IsAt(s.objects, s.dir+"/objects") { // or else it has just expired
			return s, nil
		}
		s.Close()
		if err != nil {
			return nil, err
		}
	}
}

func (s *Store) open() (err error) {
	stores, isNew := filepath.Dir(s.dir), !files.Exists(s.dir+"/objects")
	if isNew {
		expireStores(stores)
		for _, name := range []string{"records", "logs", "objects"} {
			if err := os.MkdirAll(filepath.Join(s.dir, name), 0o700); err != nil {
				return err
			}
		}
	}
	if s.root, err = os.OpenRoot(s.dir); err != nil {
		return err
	}
	if s.objects, err = files.Lock(s.dir+"/objects", unix.LOCK_SH); err != nil {
		return err
	}
	s.added, err = s.root.OpenFile("added", os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil || !isNew {
		return err
	}
	return files.Sync(s.dir, stores, filepath.Dir(stores)) // only now, as an empty store that is not locked may expire
}

// Close closes the store.
func (s *Store) Close() {
	s.dropPending()
	if s.root != nil {
		s.root.Close()
	}
	s.objects.Close()
	s.added.Close()
}

// Lock waits for the turn to change a project's files, which lasts until the file is closed.
func Lock(project string) (*os.File, error) {
	dir := storeDir(host.DataDir(), project)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return files.Lock(dir, unix.LOCK_EX)
}

// writeJSON does not sync.
func writeJSON[T any](s *Store, name string, v T) error {
	return safefs.Replace(s.root, name, func(f *os.File) error { return bytejson.Encode(f, v, "") })
}

// latest is the tree of the last start.
type latest struct {
	Version int    `json:"version"`
	Project string `json:"project"`
	Tree    Sum    `json:"tree,omitzero"`
	// Boot tells whether the machine has gone down since, after which this file may be older than the objects.
	Boot string `json:"boot,omitempty"`
}

const latestName = "latest.json"

func readLatest(dir string) (latest, error) {
	l, _ := files.ReadJSON[latest](filepath.Join(dir, latestName)) // it only saves time
	if l.Version > version {
		return latest{}, fmt.Errorf("%s: %w", dir, errVersion)
	}
	return l, nil
}

// has reports whether a content is stored, and not only pending.
func (s *Store) has(sum Sum, size int64) bool {
	var st unix.Stat_t
	return unix.Fstatat(int(s.objects.Fd()), sum.String(), &st, 0) == nil && st.Size == size
}

func (s *Store) putBytes(data []byte) (Sum, error) {
	if sum := Sum(sha256.Sum256(data)); s.has(sum, int64(len(data))) || s.isPending(sum) {
		return sum, nil
	}
	sum, _, err := s.write(bytes.NewReader(data), int64(len(data)))
	return sum, err
}

// put stores a content of at most size bytes. It is pending until the next commit.
func (s *Store) put(content io.Reader, size int64) (Sum, int64, error) {
	if size > maxIgnoredFile {
		return s.write(content, size)
	}
	data := make([]byte, size)
	n, err := io.ReadFull(content, data)
	if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.EOF) {
		return Sum{}, 0, err
	}
	sum, err := s.putBytes(data[:n])
	return sum, int64(n), err
}

func (s *Store) write(content io.Reader, size int64) (sum Sum, n int64, err error) {
	if _, err := s.added.Write(make([]byte, blocks(size))); err != nil {
		return sum, 0, err
	}
	return s.writeUpTo(content, size)
}

// writeUpTo leaves it to the caller to count the content as added.
func (s *Store) writeUpTo(content io.Reader, size int64) (sum Sum, n int64, err error) {
	dir, partial := int(s.objects.Fd()), "pending-"+rand.Text()
	fd, err := unix.Openat(dir, partial, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return sum, 0, &os.PathError{Op: "write in", Path: s.dir, Err: err}
	}
	f := os.NewFile(uintptr(fd), s.dir)
	sum, n, err = SumOf(io.LimitReader(io.TeeReader(content, f), size))
	err = errors.Join(err, f.Close())
	if err != nil || !s.addPending(sum, pendingObject{partial, n}) {
		_ = unix.Unlinkat(dir, partial, 0) // or else a collection does
	}
	return sum, n, err
}

func blocks(size int64) int64 { return size/blockSize + 1 }

// Content opens a stored content.
func (s *Store) Content(sum Sum) (*os.File, error) {
	fd, err := unix.Openat(int(s.objects.Fd()), sum.String(), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errDamaged
	} else if err != nil {
		return nil, &os.PathError{Op: "read in", Path: s.dir, Err: err}
	}
	return os.NewFile(uintptr(fd), s.dir), nil
}

// Read returns a stored content, once it has checked it.
func (s *Store) Read(sum Sum) ([]byte, error) {
	f, err := s.Content(sum)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data := make([]byte, info.Size())
	if _, err := io.ReadFull(f, data); err != nil {
		return nil, err
	}
	if sha256.Sum256(data) != sum {
		return nil, errDamaged
	}
	return data, nil
}

func (s *Store) readEntries(sum Sum) ([]entry, error) {
	data, err := s.Read(sum)
	if err != nil {
		return nil, err
	}
	return decode(data)
}

// list returns the entries of a directory. What is none, or was left out, has none.
func (s *Store) list(dir *entry) ([]entry, error) {
	if dir.Kind != Directory || dir.listing == nil && dir.Sum.IsZero() {
		return nil, nil
	}
	if dir.listing == nil {
		entries, err := s.readEntries(dir.Sum)
		if err != nil {
			return nil, err
		}
		dir.listing = &entries
	}
	return *dir.listing, nil
}
