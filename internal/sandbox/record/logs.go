package record

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/container/stdio"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// passedStream starts the name under which the monitor is passed each stream.
const passedStream = "logs "

// Logs is the resource that keeps a detached sandbox's output, in its history and in its record if it has one.
type Logs struct {
	store.Base
	Recorded bool `json:"recorded,omitempty"`
}

// Pipes returns the writing ends of a standard output and error that [Logs] keeps.
func Pipes(r *store.Run, uid int) (ends []*os.File, err error) {
	for _, name := range streamNames {
		read, write, err := stdio.Pipe(uid)
		if err != nil {
			return nil, err
		}
		r.Pass(passedStream+name, read)
		ends = append(ends, write)
	}
	return ends, nil
}

// Kind implements [store.Resource].
func (*Logs) Kind() string { return "logs" }

// LastsUntilDelete implements [store.Lasting].
func (*Logs) LastsUntilDelete() {}

// Prepare makes the files, so that a reader need not wait for the monitor.
func (*Logs) Prepare(_ context.Context, r *store.Run) (err error) {
	for _, name := range streamNames {
		err = errors.Join(err, os.WriteFile(filepath.Join(r.Dir, name), nil, 0o600))
	}
	return err
}

// Watch copies the streams until the sandbox is gone.
func (l *Logs) Watch(_ context.Context, r *store.Run, _ int) error {
	var copying sync.WaitGroup
	for _, name := range streamNames {
		pipe, path := r.Take(passedStream+name), filepath.Join(r.Dir, name)
		to := openStream(path, path+lostSuffix)
		if l.Recorded {
			to = io.MultiWriter(to, DraftOf(r).Stream(name))
		}
		copying.Go(func() { _, _ = io.Copy(to, pipe) }) // a stream never fails
	}
	copying.Wait()
	return nil
}

// Release implements [store.Resource].
func (*Logs) Release(r *store.Run, _ store.Outcome) (err error) {
	for _, name := range streamNames {
		path := filepath.Join(r.Dir, name)
		err = errors.Join(err, os.RemoveAll(path), os.RemoveAll(path+lostSuffix))
	}
	return err
}

// CopyLogs writes what [Logs] has kept, and goes on for as long as more may come.
func CopyLogs(r *store.Run, stdout, stderr io.Writer, moreMayCome func() bool) error {
	var logs []*os.File
	for _, name := range streamNames {
		f, err := os.Open(filepath.Join(r.Dir, name))
		if err != nil {
			return err
		}
		defer f.Close()
		logs = append(logs, f)
	}
	for more := true; more; {
		more = moreMayCome()
		for i, to := range []io.Writer{stdout, stderr} {
			if _, err := io.Copy(to, logs[i]); err != nil {
				return err
			}
		}
		if more {
			time.Sleep(50 * time.Millisecond)
		}
	}
	for _, f := range logs {
		if files.Exists(f.Name() + lostSuffix) {
			return errors.New(cutShort(filepath.Base(f.Name())))
		}
	}
	return nil
}

func cutShort(name string) string {
	return fmt.Sprintf("%s is cut short: it passed %s, or the disk was full", name, maxStream)
}
