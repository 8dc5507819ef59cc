package stdio

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	escape = 0x1b
	// maxSequence bounds an escape sequence that is worth reading, and maxKeyboards a terminal's stack of them.
	maxSequence  = 64
	maxKeyboards = 16
)

// privateModes are the DEC modes that make a shell unusable when a program leaves them changed,
// in the order in which they are put back.
var privateModes = []int{
	1,                   // application cursor keys
	9, 1000, 1002, 1003, // mouse reports
	1005, 1006, 1015, 1016, // their encodings
	1004, 2031, 2048, // reports of the focus, the colour scheme and the size
	2004,           // bracketed paste
	2026,           // synchronized output, which freezes the screen
	47, 1047, 1049, // the alternate screen
	7, 25, // line wrap and the cursor, which alone start on
}

func startsOn(mode int) bool { return mode == 7 || mode == 25 }

// modeTracker passes output on to a terminal, and notes which modes it changes.
// It changes no byte.
type modeTracker struct {
	terminal io.Writer
	// sequence is an escape sequence that is not complete yet.
	sequence []byte

	changed map[int]bool
	// keyboards counts the pushes of kitty's keyboard protocol.
	keyboards         int
	keypad, otherKeys bool
}

func newModeTracker(terminal io.Writer) *modeTracker {
	return &modeTracker{terminal: terminal, changed: map[int]bool{}}
}

func (t *modeTracker) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; rest = rest[1:] {
		if len(t.sequence) == 0 {
			i := bytes.IndexByte(rest, escape)
			if i < 0 {
				break
			}
			rest = rest[i:]
		}
		t.add(rest[0])
	}
	return t.terminal.Write(p)
}

// add takes the next byte of an escape sequence.
func (t *modeTracker) add(b byte) {
	if b == escape {
		t.sequence = t.sequence[:0]
	}
	t.sequence = append(t.sequence, b)
	switch n := len(t.sequence); {
	case n == 1, n == 2 && b == '[':
		return
	case n == 2 && (b == '=' || b == '>'):
		t.keypad = b == '='
	case n > 2 && b >= '@':
		t.control(string(t.sequence[2:n-1]), b)
	case n > 2 && n < maxSequence:
		return
	}
	t.sequence = t.sequence[:0]
}

// control notes the effect of "ESC [ parameters final".
func (t *modeTracker) control(parameters string, final byte) {
	if parameters == "" {
		return
	}
	rest := parameters[1:]
	switch string([]byte{parameters[0], final}) {
	case "?h", "?l":
		for text := range strings.SplitSeq(rest, ";") {
			if mode, _ := strconv.Atoi(text); slices.Contains(privateModes, mode) {
				t.changed[mode] = (final == 'h') != startsOn(mode)
			}
		}
	case ">u":
		t.keyboards = min(t.keyboards+1, maxKeyboards)
	case "<u":
		count, _ := strconv.Atoi(rest) // without a number, it pops one
		t.keyboards = max(t.keyboards-max(count, 1), 0)
	case ">m": // xterm's modifyOtherKeys
		if resource, level, _ := strings.Cut(rest, ";"); resource == "4" || resource == "" {
			t.otherKeys = level != "" && level != "0"
		}
	}
}

// undo returns what puts back the modes that are still changed.
func (t *modeTracker) undo() (out []byte) {
	if t.keyboards > 0 { // first, as each screen has a stack of its own
		out = fmt.Appendf(out, "\x1b[<%du", t.keyboards)
	}
	if t.otherKeys {
		out = append(out, "\x1b[>4m"...)
	}
	if t.keypad {
		out = append(out, "\x1b>"...)
	}
	for _, mode := range privateModes {
		if t.changed[mode] && startsOn(mode) {
			out = fmt.Appendf(out, "\x1b[?%dh", mode)
		} else if t.changed[mode] {
			out = fmt.Appendf(out, "\x1b[?%dl", mode)
		}
	}
	return out
}
