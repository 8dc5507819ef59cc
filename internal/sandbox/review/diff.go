package review

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// maxText is the size from which a file is shown as binary.
const maxText = 32 << 20

// Patch writes changes as git diff would. It finds the renames that keep a file's content.
func Patch(w io.Writer, changes []Change) error {
	from, moved, err := renames(changes)
	for i := 0; i < len(changes) && err == nil; i++ {
		c := changes[i]
		old, now := side{c.Path, c.host}, side{c.Path, c.layer}
		switch source, renamed := from[c.Path]; {
		case moved[c.Path], !old.exists() && !now.exists():
		case renamed:
			err = writePatch(w, side{source.Path, source.host}, now)
		case old.exists() && now.exists() && old.Kind != now.Kind:
			if err = writePatch(w, old, side{c.Path, &file{}}); err == nil {
				err = writePatch(w, side{c.Path, &file{}}, now)
			}
		default:
			err = writePatch(w, old, now)
		}
	}
	return err
}

// renames pairs added files with deleted ones.
func renames(changes []Change) (from map[string]Change, moved map[string]bool, err error) {
	from, moved = map[string]Change{}, map[string]bool{}
	bySize := func(change string, of func(Change) *file) map[int64][]Change {
		found := map[int64][]Change{}
		for _, c := range changes {
			if c.Change == change && c.Type == File && of(c).Size > 0 {
				found[of(c).Size] = append(found[of(c).Size], c)
			}
		}
		return found
	}
	added := bySize("added", func(c Change) *file { return c.layer })
	for size, deleted := range bySize("deleted", func(c Change) *file { return c.host }) {
		bySum := map[string][]Change{}
		for i := 0; i < len(deleted) && len(added[size]) > 0; i++ {
			s, err := deleted[i].host.whole()
			if err != nil {
				return nil, nil, err
			}
			bySum[s.Sum] = append(bySum[s.Sum], deleted[i])
		}
		for _, c := range added[size] {
			s, err := c.layer.whole()
			if err != nil {
				return nil, nil, err
			}
			if sources := bySum[s.Sum]; len(sources) > 0 {
				from[c.Path], moved[sources[0].Path], bySum[s.Sum] = sources[0], true, sources[1:]
			}
		}
	}
	return from, moved, nil
}

// side is one end of a patch.
type side struct {
	name string
	*file
}

func (s side) exists() bool { return s.Kind == File || s.Kind == Link }

// mode is the file's mode as git has it, or with exact as it is.
func (s side) mode(exact bool) string {
	switch perm := s.info.Mode().Perm(); {
	case s.Kind == Link:
		return "120000"
	case exact:
		return fmt.Sprintf("100%03o", perm)
	case perm&0o100 != 0:
		return "100755"
	}
	return "100644"
}

func (s side) label(prefix string) string {
	if !s.exists() {
		return "/dev/null"
	}
	return quote(prefix + s.name)
}

func (s side) text() (text []byte, binary bool, err error) {
	if s.exists() {
		err = s.read(func(r io.Reader) (err error) {
			text, err = io.ReadAll(io.LimitReader(r, maxText))
			return err
		})
	}
	return text, len(text) == maxText || bytes.IndexByte(text[:min(len(text), 8000)], 0) >= 0, err
}

func writePatch(w io.Writer, old, now side) error {
	out := fmt.Appendf(nil, "diff --git %s %s\n", quote("a/"+old.name), quote("b/"+now.name))
	switch {
	case !old.exists():
		out = fmt.Appendf(out, "new file mode %s\n", now.mode(false))
	case !now.exists():
		out = fmt.Appendf(out, "deleted file mode %s\n", old.mode(false))
	case old.mode(true) != now.mode(true):
		exact := old.mode(false) == now.mode(false)
		out = fmt.Appendf(out, "old mode %s\nnew mode %s\n", old.mode(exact), now.mode(exact))
	}
	if old.name != now.name {
		_, err := fmt.Fprintf(w, "%ssimilarity index 100%%\nrename from %s\nrename to %s\n",
			out, quote(old.name), quote(now.name))
		return err
	}
	before, wasBinary, err1 := old.text()
	after, isBinary, err2 := now.text()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	switch {
	case bytes.Equal(before, after) && len(before) < maxText:
	case wasBinary || isBinary:
		out = fmt.Appendf(out, "Binary files %s and %s differ\n", old.label("a/"), now.label("b/"))
	default:
		tab := ""
		if strings.Contains(now.name, " ") {
			tab = "\t"
		}
		const ownHeader = 3 // lines
		hunks := bytes.SplitN(diff.Diff("a", before, "b", after), []byte("\n"), ownHeader+1)[ownHeader]
		out = fmt.Appendf(out, "--- %s%s\n+++ %s%[2]s\n%[4]s", old.label("a/"), tab, now.label("b/"), hunks)
	}
	_, err := w.Write(out)
	return err
}

// quote writes a path as git does by default.
func quote(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		switch {
		case b == '"' || b == '\\':
			quoted.Write([]byte{'\\', b})
		case b < ' ' || b > '~':
			fmt.Fprintf(&quoted, `\%03o`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) {
		return name
	}
	return `"` + quoted.String() + `"`
}
