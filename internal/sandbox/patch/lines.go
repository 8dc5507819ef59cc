package patch

import (
	"bytes"
	"hash/maphash"
	"sort"
)

// This is a patience diff: lines that occur once on each side are matched, and then
// the parts between them are compared. It looks at a window of lines at a time, so
// that it needs little memory besides the two texts.

const (
	window = 1 << 16
	// maxDepth bounds the time. What is still unmatched there counts as replaced.
	maxDepth = 8
)

// span is a range of whole lines, by their offsets in a text.
type span struct{ from, to int32 }

func (s span) isEmpty() bool { return s.from == s.to }

// edit replaces lines of the old text with lines of the new.
type edit struct{ old, now span }

type differ struct {
	old, now []byte
	seed     maphash.Seed
	// emit gets the edits in order.
	emit func(edit)
}

func lineEnd(text []byte, from int32) int32 {
	if i := bytes.IndexByte(text[from:], '\n'); i >= 0 {
		return from + int32(i) + 1
	}
	return int32(len(text))
}

func lineStart(text []byte, end int32) int32 {
	return int32(bytes.LastIndexByte(text[:end-1], '\n') + 1)
}

// trim takes off the lines that both sides start or end with.
func (d *differ) trim(e edit) edit {
	for !e.old.isEmpty() && !e.now.isEmpty() {
		i, j := lineEnd(d.old, e.old.from), lineEnd(d.now, e.now.from)
		if !bytes.Equal(d.old[e.old.from:i], d.now[e.now.from:j]) {
			break
		}
		e.old.from, e.now.from = i, j
	}
	for !e.old.isEmpty() && !e.now.isEmpty() {
		i, j := lineStart(d.old, e.old.to), lineStart(d.now, e.now.to)
		if !bytes.Equal(d.old[i:e.old.to], d.now[j:e.now.to]) {
			break
		}
		e.old.to, e.now.to = i, j
	}
	return e
}

func (d *differ) compare(e edit, depth int) {
	for e = d.trim(e); !e.old.isEmpty() || !e.now.isEmpty(); e = d.trim(e) {
		if e.old.isEmpty() || e.now.isEmpty() || depth == maxDepth {
			d.emit(e)
			return
		}
		matches, seen := d.match(e)
		if len(matches) == 0 {
			d.emit(seen)
			e.old.from, e.now.from = seen.old.to, seen.now.to
		}
		for _, m := range matches {
			d.compare(edit{span{e.old.from, m.old.from}, span{e.now.from, m.now.from}}, depth+1)
			e.old.from, e.now.from = m.old.to, m.now.to
		}
	}
}

// match returns the longest run, in order, of the lines that occur once in each side's next window.
func (d *differ) match(e edit) (matches []edit, seen edit) {
	type occurrence struct {
		at           edit
		inOld, inNew int32
	}
	lines := map[uint64]occurrence{}
	var order []uint64
	seen = edit{span{e.old.from, e.old.from}, span{e.now.from, e.now.from}}
	for n := 0; n < window && seen.old.to < e.old.to; n++ {
		line := span{seen.old.to, lineEnd(d.old, seen.old.to)}
		key := maphash.Bytes(d.seed, d.old[line.from:line.to])
		lines[key], seen.old.to = occurrence{at: edit{old: line}, inOld: lines[key].inOld + 1}, line.to
	}
	for n := 0; n < window && seen.now.to < e.now.to; n++ {
		line := span{seen.now.to, lineEnd(d.now, seen.now.to)}
		key := maphash.Bytes(d.seed, d.now[line.from:line.to])
		if o := lines[key]; o.inOld == 1 && bytes.Equal(d.old[o.at.old.from:o.at.old.to], d.now[line.from:line.to]) {
			o.at.now, o.inNew = line, o.inNew+1
			lines[key], order = o, append(order, key)
		}
		seen.now.to = line.to
	}
	for _, key := range order {
		if o := lines[key]; o.inNew == 1 {
			matches = append(matches, o.at)
		}
	}
	return longestRising(matches), seen
}

// longestRising takes matches in the order of the new text, and returns the most that are in order in the old too.
func longestRising(matches []edit) []edit {
	var tails []int
	before := make([]int, len(matches))
	for i, m := range matches {
		n := sort.Search(len(tails), func(k int) bool { return matches[tails[k]].old.from > m.old.from })
		if n > 0 {
			before[i] = tails[n-1]
		}
		if n == len(tails) {
			tails = append(tails, i)
		}
		tails[n] = i
	}
	run := make([]edit, len(tails))
	for n := len(tails) - 1; n >= 0; n-- {
		run[n] = matches[tails[n]]
		if n > 0 {
			tails[n-1] = before[tails[n]]
		}
	}
	return run
}
