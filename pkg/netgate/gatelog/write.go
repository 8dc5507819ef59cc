package gatelog

import (
	"encoding/json"
	"hash/maphash"
	"os"
	"sync"
	"time"
)

// The sandbox decides how many lines there are, so the log is bounded. Past
// the first bound repeats are dropped: a flood of one thing cannot hide another.
const (
	everyLineBytes = 16 << 20
	firstSeenBytes = 20 << 20
)

// Writer appends entries to a log of bounded size. It is safe for concurrent use.
type Writer struct {
	file *os.File
	seed maphash.Seed

	mu   sync.Mutex
	size int64
	seen map[uint64]bool // decisions written since everyLineBytes
	// unwritten is what a full disk did not take yet. The bounds hold for it too.
	unwritten []byte
}

// NewWriter returns a Writer for a file opened with O_APPEND. What the file
// already holds counts towards the bound. With a nil file nothing is written.
func NewWriter(file *os.File) *Writer {
	w := &Writer{file: file, seed: maphash.MakeSeed(), seen: make(map[uint64]bool)}
	if info, err := file.Stat(); err == nil {
		w.size = info.Size()
	}
	return w
}

// Write appends e in a single write, unbuffered, unless a bound drops it. If that
// fails, the next write or Flush tries again.
func (w *Writer) Write(e Entry) error {
	if w.file == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= firstSeenBytes || w.size >= everyLineBytes && w.repeats(e) {
		return nil
	}
	if err := w.queue(e); err != nil {
		return err
	}
	if w.size >= firstSeenBytes {
		last := New(Full, "", 0)
		last.Reason = "the log is full; later decisions are enforced but not recorded"
		if err := w.queue(last); err != nil {
			return err
		}
	}
	return w.flush()
}

func (w *Writer) repeats(e Entry) bool {
	e.Time, e.Error, e.Sent, e.Received = time.Time{}, "", 0, 0
	key := maphash.Comparable(w.seed, e)
	seen := w.seen[key]
	w.seen[key] = true
	return seen
}

func (w *Writer) queue(e Entry) error {
	line, err := json.Marshal(e)
	if len(line) >= maxLine { // no reader would get past it
		line, err = json.Marshal(e.shortened())
	}
	if err != nil {
		return err
	}
	w.size += int64(len(line)) + 1
	w.unwritten = append(append(w.unwritten, line...), '\n')
	return nil
}

// shortened returns an entry that fits a line, even if JSON takes six bytes for each of its own.
func (e Entry) shortened() Entry {
	const longest = 1 << 10
	for _, text := range []*string{&e.Host, &e.Method, &e.Path, &e.Reason, &e.Error} {
		if len(*text) > longest {
			*text = (*text)[:longest] + "..."
		}
	}
	for _, text := range []*string{&e.Rule, &e.Fix} {
		if len(*text) > longest {
			*text = "" // a part of a rule is another rule
		}
	}
	return e
}

// Empty starts the log and its bounds afresh for a reader that has shipped size bytes of
// it. It does nothing if there are more, so no line is lost.
func (w *Writer) Empty(size int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if size == 0 || w.size != size || w.file.Truncate(0) != nil {
		return
	}
	w.size = 0
	clear(w.seen)
}

// Flush writes what earlier writes could not.
func (w *Writer) Flush() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.flush()
}

func (w *Writer) flush() error {
	if len(w.unwritten) == 0 {
		return nil
	}
	n, err := w.file.Write(w.unwritten)
	w.unwritten = w.unwritten[n:]
	return err
}
