// Package patch writes changes to files as git diff would.
package patch

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// MaxText is the size from which a file counts as binary.
const MaxText = 32 << 20

// File is one side of a change. The zero File is none.
type File struct {
	Name   string
	IsLink bool
	Mode   fs.FileMode
	Size   int64
	// Open returns the content, or the link's target.
	Open func() (io.ReadCloser, error)
}

// Change turns one file into another.
type Change struct{ Old, New File }

func (f File) exists() bool { return f.Name != "" }

// Write writes a patch. It finds the renames that keep a file's content.
func Write(w io.Writer, changes []Change) error {
	out := bufio.NewWriter(w)
	from, moved, err := renames(changes)
	for i := 0; i < len(changes) && err == nil; i++ {
		old, now := changes[i].Old, changes[i].New
		switch source, renamed := from[now.Name]; {
		case moved[old.Name], !old.exists() && !now.exists():
		case renamed:
			err = writeFile(out, source, now)
		case old.exists() && now.exists() && old.IsLink != now.IsLink:
			if err = writeFile(out, old, File{}); err == nil {
				err = writeFile(out, File{}, now)
			}
		default:
			err = writeFile(out, old, now)
		}
	}
	return errors.Join(err, out.Flush())
}

// renames pairs added files with deleted ones.
func renames(changes []Change) (from map[string]File, moved map[string]bool, err error) {
	from, moved = map[string]File{}, map[string]bool{}
	added, deleted := map[int64][]File{}, map[int64][]File{}
	for _, c := range changes {
		if !c.Old.exists() && c.New.Size > 0 && !c.New.IsLink {
			added[c.New.Size] = append(added[c.New.Size], c.New)
		} else if !c.New.exists() && c.Old.Size > 0 && !c.Old.IsLink {
			deleted[c.Old.Size] = append(deleted[c.Old.Size], c.Old)
		}
	}
	for size, gone := range deleted {
		bySum := map[string][]File{}
		for i := 0; i < len(gone) && len(added[size]) > 0; i++ {
			sum, err := gone[i].sum()
			if err != nil {
				return nil, nil, err
			}
			bySum[sum] = append(bySum[sum], gone[i])
		}
		for _, f := range added[size] {
			sum, err := f.sum()
			if err != nil {
				return nil, nil, err
			}
			if sources := bySum[sum]; len(sources) > 0 {
				from[f.Name], moved[sources[0].Name], bySum[sum] = sources[0], true, sources[1:]
			}
		}
	}
	return from, moved, nil
}

func (f File) sum() (string, error) {
	content, err := f.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return string(hash.Sum(nil)), err
}

// blobID returns git's name for a content, or zeros for one that was not read.
func blobID(content []byte) []byte {
	hash := gitdir.SHA1.New()
	if content == nil {
		return make([]byte, hash.Size())
	}
	fmt.Fprintf(hash, "blob %d\x00", len(content))
	hash.Write(content)
	return hash.Sum(nil)
}

// mode is the file's mode as git has it, or with exact as it is.
func (f File) mode(exact bool) string {
	switch {
	case f.IsLink:
		return "120000"
	case exact:
		return fmt.Sprintf("100%03o", f.Mode.Perm())
	case f.Mode&0o100 != 0:
		return "100755"
	}
	return "100644"
}

func (f File) label(prefix string) string {
	if !f.exists() {
		return "/dev/null"
	}
	return quote(prefix + f.Name)
}

// Text returns a file's content, unless it is too large, and whether it is text.
func (f File) Text() (text []byte, isText bool, err error) {
	if !f.exists() || f.Size >= MaxText {
		return nil, !f.exists(), nil
	}
	content, err := f.Open()
	if err != nil {
		return nil, false, err
	}
	defer content.Close()
	buf := bytes.NewBuffer(make([]byte, 0, f.Size+bytes.MinRead))
	_, err = buf.ReadFrom(io.LimitReader(content, MaxText))
	text = buf.Bytes()
	return text, len(text) < MaxText && bytes.IndexByte(text[:min(len(text), 8000)], 0) < 0, err
}

func writeFile(out *bufio.Writer, old, now File) error {
	from, to := old.Name, now.Name
	if from == "" || to == "" {
		from, to = from+to, from+to
	}
	fmt.Fprintf(out, "diff --git %s %s\n", quote("a/"+from), quote("b/"+to))
	switch {
	case !old.exists():
		fmt.Fprintf(out, "new file mode %s\n", now.mode(false))
	case !now.exists():
		fmt.Fprintf(out, "deleted file mode %s\n", old.mode(false))
	case old.mode(true) != now.mode(true):
		exact := old.mode(false) == now.mode(false)
		fmt.Fprintf(out, "old mode %s\nnew mode %s\n", old.mode(exact), now.mode(exact))
	}
	if from != to {
		fmt.Fprintf(out, "similarity index 100%%\nrename from %s\nrename to %s\n", quote(from), quote(to))
		return nil
	}
	before, wasText, oldErr := old.Text()
	after, isText, newErr := now.Text()
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	switch {
	case bytes.Equal(before, after) && max(old.Size, now.Size) < MaxText:
	case !wasText || !isText:
		// Without the line of ids, git apply takes the header for a part of the next one.
		fmt.Fprintf(out, "index %.7x..%.7x\n", blobID(before), blobID(after))
		fmt.Fprintf(out, "Binary files %s and %s differ\n", old.label("a/"), now.label("b/"))
	default:
		tab := ""
		if strings.Contains(to, " ") {
			tab = "\t"
		}
		fmt.Fprintf(out, "--- %s%s\n+++ %s%[2]s\n", old.label("a/"), tab, now.label("b/"))
		writeHunks(out, before, after)
	}
	return nil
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
