package repo

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// AddObject adds a file of class Object to the host's. One that is there stays as it is.
// A pack's index is never taken: the host's git makes its own.
func (t *Tree) AddObject(p Place, source *os.File) error {
	if t.ReadOnly {
		return unix.EROFS
	}
	if strings.HasSuffix(p.Name, ".idx") {
		return nil
	}
	if gitdir.IsPack(p.Name) {
		return t.addPack(p, source)
	}
	err := t.stage(t.mode&0o444, func(f *os.File) error {
		err := t.refuse(p, t.checkObject(p, io.TeeReader(Whole(source), f)))
		if err != nil || gitdir.ObjectID(p.Name) != "" {
			return err // git does not sync loose objects either
		}
		return f.Sync()
	}, func() error { return t.Host.renameNew(t.temp(), p.Path) })
	if errors.Is(err, unix.EEXIST) && !gitdir.IsTable(p.Name) {
		return nil
	}
	return err
}

func (t *Tree) checkObject(p Place, content io.Reader) error {
	switch {
	case gitdir.IsLFSObject(p.Name):
		return gitdir.CheckLFS(content, path.Base(p.Name))
	case !gitdir.IsTable(p.Name):
		return t.objects.Check(content, gitdir.ObjectID(p.Name))
	}
	data, err := io.ReadAll(io.LimitReader(content, MaxFile))
	if err != nil {
		return err
	}
	table, err := gitdir.ReadTable(data)
	if err != nil {
		return err
	}
	return gitdir.CheckRefs(table.Refs, t.hasRef(p.Dir))
}

// PackIndex returns the name of a pack's index.
func PackIndex(pack string) string { return strings.TrimSuffix(pack, ".pack") + ".idx" }

// addPack has git index the pack. Git trusts an index to say which object is
// which, so a forged one would change what an old object reads as.
func (t *Tree) addPack(p Place, source *os.File) error {
	if t.Host.Has(p.Path, unix.S_IFREG) && t.Host.Has(PackIndex(p.Path), unix.S_IFREG) {
		return nil
	}
	index := t.temp() + ".idx"
	defer t.Host.RemoveAll(index) //nolint:errcheck // it has been moved, or a better error is on its way
	return t.stage(t.mode&0o444, func(f *os.File) error {
		if _, err := source.Seek(0, io.SeekStart); err != nil {
			return err
		}
		if _, err := io.Copy(f, source); err != nil {
			return err
		}
		return f.Sync()
	}, func() error {
		const dir = "/proc/self/fd/3/"
		cmd := t.Command(os.DevNull, "-c", "pack.writeReverseIndex=false",
			"index-pack", "--object-format="+string(t.Hash(p.Dir)), "-o", dir+index, dir+t.temp())
		// A small pack can ask for any amount of memory, which no limit of the sandbox's bounds.
		cmd.Env, cmd.ExtraFiles = append(cmd.Env, "GIT_ALLOC_LIMIT=2g"), []*os.File{t.Host.dir}
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		if _, err := Output(cmd, nil); err != nil && strings.Contains(err.Error(), "space") {
			return fmt.Errorf("%w: %w", unix.ENOSPC, err)
		} else if err != nil {
			return t.refuse(p, err)
		}
		// Without its index a pack is not read, so one that a kill left can be replaced.
		if err := t.Host.Rename(t.temp(), t.Host, p.Path); err != nil {
			return err
		}
		return t.Host.Rename(index, t.Host, PackIndex(p.Path))
	})
}
