// Package stdio connects a foreground container to its caller's streams.
//
// The container gets pipes or a terminal of its own in place of the caller's
// descriptors: through /proc/self/fd it could reopen a file for writing, and
// through a terminal it could outlast the run.
package stdio

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// linger is how long output may still arrive once a process has ended, as it does
// from the tee in "exec > >(tee log)". Docker waits as long.
const linger = 2 * time.Second

// Streams relays one process's input and output.
type Streams struct {
	// Stdin, Stdout and Stderr are the process's. With a terminal only Stderr can be set.
	Stdin, Stdout, Stderr *os.File
	// Console is the socket over which the process sends its terminal.
	Console *os.File
	// HungUp is closed when the caller's terminal goes away.
	HungUp chan struct{}

	copyOf Copies
	input  *input
	// inputCopy shares its offset with Stdin.
	inputCopy *os.File
	side      *side
	console   *os.File
	received  func() (*os.File, error)
	terminal  *os.File
	// interrupt is an Interrupt.
	interrupt atomic.Int32
	saved     *term.State
	// waiting are the outputs that are not being copied yet, and sources are what the others are read from.
	waiting []output
	sources []*os.File
	copying errgroup.Group
	// trackers follow the outputs that go to a terminal.
	trackers []*modeTracker
}

// output is one stream that leaves the process.
type output struct {
	from, to *os.File
	// copy, if set, gets the stream too.
	copy io.Writer
}

// Interactive reports whether the caller sits at a terminal.
func Interactive() bool {
	return term.IsTerminal(unix.Stdin) && term.IsTerminal(unix.Stdout) && !inBackground()
}

// inBackground reports whether reading standard input would stop us.
func inBackground() bool {
	foreground, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	return err == nil && foreground != unix.Getpgrp()
}

// Copies returns a second destination for "stdout" or "stderr". It may be nil.
type Copies func(name string) io.Writer

// Pipes returns streams for a process that runs on the host as uid. With keepFile, an input
// of /dev/null stays that, and a file becomes a sealed copy.
func Pipes(uid int, keepFile bool, copyOf Copies) (_ *Streams, err error) {
	s := &Streams{copyOf: copyOf}
	if keepFile {
		if err := s.fileInput(); err != nil {
			return nil, err
		}
	}
	if s.Stdin == nil {
		if s.input, s.Stdin, err = newInput(uid); err != nil {
			return nil, err
		}
	}
	if s.Stdout, err = s.output(os.Stdout, uid); err != nil {
		return nil, err
	}
	if copyOf == nil && sameFile(os.Stdout, os.Stderr) {
		s.Stderr = s.Stdout // one pipe keeps the order of two streams that go to one place
		return s, nil
	}
	s.Stderr, err = s.output(os.Stderr, uid)
	return s, err
}

// Pipe makes a pipe that uid owns, or /dev/stdout would not open for it.
func Pipe(uid int) (r, w *os.File, err error) {
	r, w, err = os.Pipe()
	if err == nil && os.Geteuid() == 0 {
		err = r.Chown(uid, -1)
	}
	return r, w, err
}

func sameFile(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// output returns the writing end of a pipe that is copied to dst.
func (s *Streams) output(dst *os.File, uid int) (*os.File, error) {
	r, w, err := Pipe(uid)
	if err != nil {
		return nil, err
	}
	o := output{from: r, to: dst}
	if s.copyOf != nil {
		o.copy = s.copyOf(filepath.Base(dst.Name()))
	}
	s.waiting = append(s.waiting, o)
	return w, nil
}

// CopyErrors has w get standard error too, if that has a pipe of its own and no copy yet. It must come before Attach.
func (s *Streams) CopyErrors(w io.Writer) {
	for i, o := range s.waiting {
		if o.to == os.Stderr && o.copy == nil {
			s.waiting[i].copy = w
		}
	}
}

func (s *Streams) copyWaiting() {
	for _, o := range s.waiting {
		s.copyOut(o)
	}
	s.waiting = nil
}

func (s *Streams) copyOut(o output) {
	src, dst := o.from, io.Writer(o.to)
	if term.IsTerminal(int(o.to.Fd())) {
		tracker := newModeTracker(o.to)
		s.trackers, dst = append(s.trackers, tracker), tracker
	}
	if o.copy != nil {
		dst = io.MultiWriter(o.copy, dst)
	}
	s.sources = append(s.sources, src)
	s.copying.Go(func() error {
		// Closing passes a broken pipe on to the process.
		defer src.Close()
		_, err := io.Copy(struct{ io.Writer }{dst}, struct{ io.Reader }{src})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = drain(dst, src)
		}
		// A reader may leave, and a terminal at either end says EIO when it goes.
		if err == nil || errors.Is(err, unix.EPIPE) || errors.Is(err, unix.EIO) && s.console != nil {
			return nil
		}
		return fmt.Errorf("the command's output was lost: %w", err)
	})
}

// drain copies what src holds now. A process that stays behind may keep it
// open, and may keep writing, so this neither waits nor goes on for ever.
func drain(dst io.Writer, src *os.File) error {
	raw, err := src.SyscallConn()
	if err != nil {
		return err
	}
	controlErr := raw.Control(func(fd uintptr) {
		buf := make([]byte, 64<<10)
		for left := 1 << 20; left > 0 && err == nil; { // the largest pipe that a process can ask for
			n, _ := unix.Read(int(fd), buf)
			if n <= 0 {
				return
			}
			_, err = dst.Write(buf[:n])
			left -= n
		}
	})
	return errors.Join(controlErr, err)
}

// Attach begins to relay, once the process has its ends.
func (s *Streams) Attach() error {
	s.closeTheirs()
	s.copyWaiting()
	if s.console != nil {
		return s.attachTerminal()
	}
	if s.input != nil {
		go s.input.relay()
	}
	return nil
}

func (s *Streams) closeTheirs() {
	for _, f := range []*os.File{s.Stdin, s.Stdout, s.Stderr, s.Console} {
		f.Close()
	}
}

// Discard drops what a process has written that was never attached.
func (s *Streams) Discard() {
	for _, o := range s.waiting {
		o.from.Close()
	}
	s.waiting = nil
}

// Close copies the last output of a process that has ended, and restores the
// caller's terminal. It fails if output could not be written.
func (s *Streams) Close() error {
	defer s.restore()
	if s.input != nil {
		s.input.stop()
	}
	s.passOffset()
	if s.side != nil {
		s.side.close()
	}
	s.closeTheirs()
	s.copyWaiting()
	for _, f := range s.sources {
		_ = f.SetReadDeadline(time.Now().Add(linger)) // it may be closed already
	}
	err := s.copying.Wait()
	// A program that was killed could not leave the alternate screen, or turn the mouse off.
	for _, tracker := range s.trackers {
		_, _ = tracker.terminal.Write(tracker.undo()) // the terminal may be gone
	}
	s.trackers = nil
	return err
}
