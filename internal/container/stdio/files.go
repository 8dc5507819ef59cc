package stdio

import (
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Programs tell a file from a pipe. rg searches a piped input in place of the directory, and head
// reads too far from one.

// maxInputCopy is the largest input file that stays a file.
const maxInputCopy = 16 << 20

// duplicate returns nil if there is no descriptor to spare.
func duplicate(f *os.File) *os.File {
	fd, _ := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0) // see above
	return os.NewFile(uintptr(fd), f.Name())
}

// fileInput gives the process a file as its standard input, if ours is /dev/null or a small one.
func (s *Streams) fileInput() (err error) {
	var st unix.Stat_t
	if err := unix.Fstat(unix.Stdin, &st); err != nil {
		return nil //nolint:nilerr // the pipe then just ends
	}
	if st.Mode&unix.S_IFMT == unix.S_IFCHR && st.Rdev == unix.Mkdev(1, 3) {
		s.Stdin, err = os.Open(os.DevNull)
		return err
	}
	at, _ := unix.Seek(unix.Stdin, 0, io.SeekCurrent) // a regular file has an offset
	if st.Mode&unix.S_IFMT != unix.S_IFREG || st.Size <= at || st.Size-at > maxInputCopy {
		return nil
	}
	// What lies before the offset is not for the process.
	if copied, err := inMemory(io.NewSectionReader(os.Stdin, at, maxInputCopy)); err == nil { // as above
		s.Stdin, s.inputCopy = duplicate(copied), copied
	}
	return nil
}

// passOffset leaves to the caller what the process has not read of a copy.
func (s *Streams) passOffset() {
	if s.inputCopy == nil {
		return
	}
	if read, err := s.inputCopy.Seek(0, io.SeekCurrent); err == nil {
		_, _ = os.Stdin.Seek(read, io.SeekCurrent) // the process may have moved it anywhere
	}
	s.inputCopy.Close()
	s.inputCopy = nil
}

// inMemory returns a copy that cannot be written.
func inMemory(r io.Reader) (_ *os.File, err error) {
	fd, err := unix.MemfdCreate("stdin", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	f := os.NewFile(uintptr(fd), "stdin")
	defer func() {
		if err != nil {
			f.Close()
		}
	}()
	if _, err := io.Copy(f, r); err != nil {
		return nil, err
	}
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK | unix.F_SEAL_SEAL
	if _, err := unix.FcntlInt(f.Fd(), unix.F_ADD_SEALS, seals); err != nil {
		return nil, os.NewSyscallError("seal", err)
	}
	_, err = f.Seek(0, io.SeekStart)
	return f, err
}
