// Package etc keeps a copy of those files in the host's /etc that are as their packages installed them.
// They are public, since anyone can fetch the package. What an administrator added or changed may not be.
package etc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// version is part of a copy's name. Raise it when the choice of files changes.
const version = 1

// A copy has the files, and an empty one for each run that shows them.
const filesName, usersName = "files", "users"

// Cache is the resource that makes the copy if there is none, and keeps it for as long as the run lasts.
type Cache struct {
	store.Base
	Dir string `json:"dir"`

	packages database
	owner    spec.User
}

// Plan returns the cache for the packages that are installed now, or nil if their checksums are unknown.
// The copy belongs to owner, since ssh and others refuse a stranger's configuration.
func Plan(owner spec.User) *Cache {
	for _, db := range databases {
		var stat unix.Stat_t
		if unix.Stat(db.path, &stat) != nil || stat.Size == 0 {
			continue
		}
		// A copy is not synced, so one from before a crash may be incomplete.
		boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, the packages alone decide
		stamp := sha256.Sum256(fmt.Append(boot, db.path, stat.Ino, stat.Size, stat.Mtim, owner))
		name := fmt.Sprintf("%d-%x", version, stamp[:8])
		return &Cache{Dir: filepath.Join(files.Real(host.DataDir()), "etc", name), packages: db, owner: owner}
	}
	return nil
}

// Files returns the directory that stands for /etc.
func (c *Cache) Files() string { return filepath.Join(c.Dir, filesName) }

// Kind implements [store.Resource].
func (*Cache) Kind() string { return "etc" }

// Prepare implements [store.Resource].
func (c *Cache) Prepare(ctx context.Context, r *store.Run) error {
	if err := c.use(r); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := c.build(ctx, r); err != nil {
		return fmt.Errorf("copy the packages' files from /etc: %w", err)
	}
	return nil
}

// Release implements [store.Resource].
func (c *Cache) Release(r *store.Run, _ store.Outcome) error {
	if err := os.Remove(c.mark(r)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (c *Cache) mark(r *store.Run) string { return filepath.Join(c.Dir, usersName, r.ID()) }

// use fails if there is no whole copy. The directory of its users is made last, and removed first.
func (c *Cache) use(r *store.Run) error { return os.WriteFile(c.mark(r), nil, 0o600) }

func (c *Cache) build(ctx context.Context, r *store.Run) error {
	top := filepath.Dir(c.Dir)
	if err := os.MkdirAll(top, 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(top, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	if c.use(r) == nil { // another run was quicker
		return nil
	}
	if err := removeUnused(top); err != nil {
		return err
	}
	sums, err := c.packages.read(ctx, c.packages.path)
	if err != nil {
		return err
	}
	if err := os.Mkdir(c.Dir, 0o700); err != nil {
		return err
	}
	if err := copyUnchanged("/etc", c.Files(), sums, c.owner); err != nil {
		return err
	}
	// The gate's CA may be mounted on these, when /etc is read-only already.
	for _, path := range spec.ChromiumPolicies() {
		name := strings.TrimPrefix(path, "/etc/")
		if err := (tree{c.Files(), c.owner}).write(name, []byte("{}\n"), false); err != nil {
			return err
		}
	}
	if err := os.Mkdir(filepath.Join(c.Dir, usersName), 0o700); err != nil {
		return err
	}
	return c.use(r)
}

// removeUnused removes the copies that no run shows, and those that were left half-made.
func removeUnused(top string) error {
	copies, err := os.ReadDir(top)
	if err != nil {
		return err
	}
	for _, entry := range copies {
		dir := filepath.Join(top, entry.Name())
		if errors.Is(unix.Rmdir(filepath.Join(dir, usersName)), unix.ENOTEMPTY) {
			continue
		}
		if err := safefs.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}
