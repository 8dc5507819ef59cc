package record

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const execName = "exec.json"

// execGrace is how long the clients of a sandbox that has ended get to finish their notes.
const execGrace = 5 * time.Second

// ExecDraft is the part of a draft that one exec's client writes. It holds a lock on it meanwhile.
type ExecDraft struct {
	exec Exec
	dir  *os.File
}

// BeginExec notes an exec that is about to start.
func (d Draft) BeginExec(e Exec) (*ExecDraft, error) {
	e.Started = time.Now().UTC()
	execs := filepath.Join(d.Dir, execsName)
	if err := os.Mkdir(execs, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	dir, err := os.MkdirTemp(execs, fmt.Sprintf("%020d-", e.Started.UnixNano()))
	if err != nil {
		return nil, err
	}
	x := &ExecDraft{exec: e}
	if x.dir, err = files.Lock(dir, unix.LOCK_EX); err != nil {
		return nil, err
	}
	return x, files.WriteJSON(filepath.Join(dir, execName), e)
}

// Stream is [Draft.Stream] for the exec.
func (x *ExecDraft) Stream(name string) io.Writer {
	path := filepath.Join(x.dir.Name(), name)
	return openStream(path, path+lostSuffix)
}

// End notes how the exec ended.
func (x *ExecDraft) End(status int, cause Cause) error {
	defer x.dir.Close()
	x.exec.Ended, x.exec.ExitStatus, x.exec.Cause = time.Now().UTC(), &status, cause
	return files.WriteJSON(filepath.Join(x.dir.Name(), execName), x.exec)
}

// Discard forgets an exec that did not start.
func (x *ExecDraft) Discard() error {
	defer x.dir.Close()
	return os.RemoveAll(x.dir.Name())
}

func (d Draft) addExecs(m *Manifest) error {
	if err := safefs.RemoveAll(d.content(execsName)); err != nil {
		return err
	}
	entries, err := os.ReadDir(filepath.Join(d.Dir, execsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	deadline := time.Now().Add(execGrace)
	for _, entry := range entries {
		dir := filepath.Join(d.Dir, execsName, entry.Name())
		for isBusy(dir) && time.Now().Before(deadline) {
			time.Sleep(10 * time.Millisecond)
		}
		if err := d.addExec(m, dir); err != nil {
			return err
		}
	}
	return nil
}

func isBusy(dir string) bool {
	locked, _ := files.IsLocked(dir) // one that was discarded is not
	return locked
}

func (d Draft) addExec(m *Manifest, dir string) error {
	e, err := files.ReadJSON[Exec](filepath.Join(dir, execName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it never started
	} else if err != nil {
		return err
	}
	e.Output = path.Join(execsName, strconv.Itoa(len(m.Execs)+1))
	m.Execs = append(m.Execs, e)
	lacks := func(what string) { m.Incomplete = append(m.Incomplete, e.Output+": "+what) }
	if e.ExitStatus == nil {
		lacks("its end is unknown: it was detached, or its client was killed")
	}
	if e.Terminal {
		lacks("its output went to a terminal")
	}
	for _, name := range streamNames {
		if files.Exists(filepath.Join(dir, name+lostSuffix)) {
			lacks(cutShort(name))
		}
		// A copy, since a client that is stuck could still write to its own file.
		if err := copyStream(filepath.Join(dir, name), d.content(path.Join(e.Output, name))); err != nil {
			return err
		}
	}
	return nil
}

func copyStream(from, to string) error {
	src, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer src.Close()
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(dst, src)
	return errors.Join(err, dst.Close())
}
