package store

import (
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// passed holds open files on their way from a resource in the caller to the same one in the monitor.
type passed struct {
	sync.Mutex
	files map[string]*os.File
}

// Pass gives a file to the monitor, under a name that no other resource uses.
// It is sent, and closed here, when the next Attach returns. The monitor keeps it
// open until it is taken, or the run has ended.
func (r *Run) Pass(name string, f *os.File) {
	r.passed.Lock()
	defer r.passed.Unlock()
	if r.passed.files == nil {
		r.passed.files = make(map[string]*os.File)
	}
	r.passed.files[name] = f
}

// Share is Pass for a file that stays open here too.
func (r *Run) Share(name string, f *os.File) error {
	fd, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	r.Pass(name, os.NewFile(uintptr(fd), f.Name()))
	return nil
}

// Take returns a passed file, which is then the taker's to close. It returns nil
// in a process that does not have the file.
func (r *Run) Take(name string) *os.File {
	r.passed.Lock()
	defer r.passed.Unlock()
	f := r.passed.files[name]
	delete(r.passed.files, name)
	return f
}

// TakeAll takes every passed file.
func (r *Run) TakeAll() map[string]*os.File {
	r.passed.Lock()
	defer r.passed.Unlock()
	all := r.passed.files
	r.passed.files = nil
	return all
}

// ClosePassed closes the files that nobody has taken.
func (r *Run) ClosePassed() {
	for _, f := range r.TakeAll() {
		f.Close()
	}
}
