package patch

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/maphash"
)

const (
	contextLines = 3
	// maxEdits bounds the memory of one hunk. Further edits in it are joined with the last.
	maxEdits = 1 << 20
)

// hunks groups edits that lie close together, and writes them with the lines around them.
type hunks struct {
	out      *bufio.Writer
	old, now []byte
	pending  []edit
	// These count the lines before the offsets in done.
	done             edit
	oldLine, newLine int
}

func writeHunks(out *bufio.Writer, old, now []byte) {
	h := &hunks{out: out, old: old, now: now}
	d := differ{old: old, now: now, seed: maphash.MakeSeed(), emit: h.add}
	d.compare(edit{span{0, int32(len(old))}, span{0, int32(len(now))}}, 0)
	h.flush()
}

func countLines(text []byte) int {
	n := bytes.Count(text, []byte("\n"))
	if len(text) > 0 && text[len(text)-1] != '\n' {
		n++
	}
	return n
}

func (h *hunks) add(e edit) {
	if len(h.pending) > 0 {
		last := &h.pending[len(h.pending)-1]
		switch gap := countLines(h.old[last.old.to:e.old.from]); {
		case gap > 2*contextLines:
			h.flush()
		case gap == 0 || len(h.pending) == maxEdits:
			last.old.to, last.now.to = e.old.to, e.now.to
			return
		}
	}
	h.pending = append(h.pending, e)
}

func (h *hunks) flush() {
	if len(h.pending) == 0 {
		return
	}
	first, last := h.pending[0], h.pending[len(h.pending)-1]
	old := span{first.old.from, last.old.to}
	for range contextLines {
		if old.from > 0 {
			old.from = lineStart(h.old, old.from)
		}
		old.to = lineEnd(h.old, old.to)
	}
	now := span{first.now.from - (first.old.from - old.from), last.now.to + (old.to - last.old.to)}
	h.oldLine += countLines(h.old[h.done.old.from:old.from])
	h.newLine += countLines(h.now[h.done.now.from:now.from])
	h.done = edit{old, now}
	fmt.Fprintf(h.out, "@@ -%s +%s @@\n",
		lineRange(h.oldLine, h.old[old.from:old.to]), lineRange(h.newLine, h.now[now.from:now.to]))
	at := old.from
	for _, e := range h.pending {
		h.write(' ', h.old[at:e.old.from])
		h.write('-', h.old[e.old.from:e.old.to])
		h.write('+', h.now[e.now.from:e.now.to])
		at = e.old.to
	}
	h.write(' ', h.old[at:old.to])
	h.pending = h.pending[:0]
}

func lineRange(before int, text []byte) string {
	if len(text) > 0 {
		before++
	}
	return fmt.Sprintf("%d,%d", before, countLines(text))
}

// write leaves errors for Flush to report.
func (h *hunks) write(mark byte, text []byte) {
	for line := range bytes.Lines(text) {
		_ = h.out.WriteByte(mark)
		_, _ = h.out.Write(line)
		if line[len(line)-1] != '\n' {
			_, _ = h.out.WriteString("\n\\ No newline at end of file\n")
		}
	}
}
