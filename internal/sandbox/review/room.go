package review

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// A sandbox can fill the disk that its review is on. So a review keeps some room
// aside, for the few files that apply and discard must write.
const (
	reserveName = "reserve"
	reserveSize = 4 << 20
)

func (r *Review) reserve() {
	if f, err := os.OpenFile(r.path(reserveName), os.O_WRONLY|os.O_CREATE, 0o600); err == nil {
		_ = unix.Fallocate(int(f.Fd()), 0, 0, reserveSize) // where it cannot be had, the review does without
		f.Close()
	}
}

// makeRoom gives up the reserve if the disk is nearly full.
func (r *Review) makeRoom() {
	var fs unix.Statfs_t
	if unix.Statfs(r.dir, &fs) == nil && (int64(fs.Bavail)*fs.Bsize < reserveSize || fs.Files > 0 && fs.Ffree == 0) {
		_ = os.Remove(r.path(reserveName)) // it may have been given up already
	}
}

// unlessFull is for a write that can wait until there is room.
func unlessFull(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return nil
	}
	return err
}
