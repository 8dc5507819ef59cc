package gitdir

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// The modes of entries that are not regular files.
const (
	ModeLink    = 0o120000
	ModeGitlink = 0o160000
)

var errIndex = errors.New("it is not in the format of an index")

// Entry is a path in an index.
type Entry struct {
	Path  string
	ID    []byte
	Mode  uint32
	Stage int
	// Intended is set by git add -N, and stages nothing.
	Intended bool
	Marks
	// Modified is the file's time as git last saw it, in nanoseconds.
	Modified int64
	// Smudged has [IndexFile.Translate] clear the size, which makes git read the file.
	Smudged bool

	offset int
}

// Marks keep git from looking at a file.
type Marks struct{ AssumeUnchanged, SkipWorktree bool }

// IndexFile is an index, as gitformat-index(5) describes it.
type IndexFile struct {
	Entries []Entry
	// Partial says that it is split or sparse, so that there are entries elsewhere.
	Partial bool

	data    []byte
	hash    Hash
	version int
	// extensions are whole, and follow the entries at end.
	extensions [][]byte
	end        int
}

const (
	headerSize                = 12
	modifiedAt, sizeAt        = 8, 36
	statSize, modeAt, ownerAt = 40, 24, 28
	lengthMask, extendedFlag  = 0xfff, 0x4000
	intendedFlag              = 0x2000
	assumeFlag, skipFlag      = 0x8000, 0x4000
)

// ReadIndex parses an index, and holds on to data.
func ReadIndex(data []byte, hash Hash) (*IndexFile, error) {
	all := cursor{rest: data}
	c := cursor{rest: all.take(len(data) - hash.Size())}
	size := len(c.rest)
	magic, version, count := string(c.take(4)), c.number(4), c.number(4)
	if magic != "DIRC" || version < 2 || version > 4 || count > size/statSize {
		return nil, errIndex
	}
	x := &IndexFile{data: data, hash: hash, version: version, Entries: make([]Entry, count)}
	var last string
	for i := range x.Entries {
		e := &x.Entries[i]
		e.offset = size - len(c.rest)
		e.read(&c, hash, version, last)
		if c.bad {
			return nil, errIndex
		}
		last = e.Path
	}
	for x.end = size - len(c.rest); len(c.rest) > 0; {
		start := c.rest
		c.take(4)
		c.take(c.number(4))
		if c.bad {
			return nil, errIndex
		}
		x.extensions = append(x.extensions, start[:len(start)-len(c.rest)])
		x.Partial = x.Partial || start[0] < 'A' || start[0] > 'Z'
	}
	return x, nil
}

func (e *Entry) read(c *cursor, hash Hash, version int, last string) {
	before := len(c.rest)
	c.take(modifiedAt)
	e.Modified = int64(c.number(4))*1e9 + int64(c.number(4))
	c.take(modeAt - modifiedAt - 8)
	e.Mode = uint32(c.number(4))
	c.take(statSize - ownerAt)
	e.ID = c.take(hash.Size())
	flags := c.number(2)
	e.Stage, e.AssumeUnchanged = flags>>12&3, flags&assumeFlag != 0
	if flags&extendedFlag != 0 {
		more := c.number(2)
		e.Intended, e.SkipWorktree = more&intendedFlag != 0, more&skipFlag != 0
	}
	if version == 4 { // a path starts as the last one did
		shared := len(last) - c.varint()
		c.bad = c.bad || shared < 0
		e.Path = last[:max(shared, 0)]
	}
	e.Path += string(c.take(bytes.IndexByte(c.rest, 0)))
	c.take(1)
	if version < 4 {
		c.take((len(c.rest) - before) & 7)
	}
	// Git goes by this length, and not by the NUL.
	c.bad = c.bad || min(len(e.Path), lengthMask) != flags&lengthMask
}

// Check refuses an entry that git would not have made. Git trusts its index, and
// checks out a path such as ../x. known reports whether the host has the entry already.
func (x *IndexFile) Check(known func(Entry) bool) error {
	if x.Partial {
		return errors.New("a split or sparse index cannot be checked")
	}
	for i, e := range x.Entries {
		isMode := e.Mode&^0o777 == 0o100000 || e.Mode == ModeLink || e.Mode == ModeGitlink
		if (!isMode || !IsWorkTreePath(e.Path, e.Mode == ModeLink)) && !known(e) {
			return fmt.Errorf("git would refuse the path %.200q", e.Path)
		}
		if i > 0 && (e.Path < x.Entries[i-1].Path || e.Path == x.Entries[i-1].Path && e.Stage <= x.Entries[i-1].Stage) {
			return errors.New("its entries are out of order")
		}
	}
	return nil
}

// Owner is a user and a group.
type Owner struct{ UID, GID uint32 }

// Translate returns the index with to as the owner of the files that from owns.
// The two sides know the user by different ids, and git would read every file
// again after the other side had written the index. The entries have the marks that they now have in x.
//
// It leaves out the optional extensions but for three caches. Others hold offsets,
// by which git could find entries that were not read here.
func (x *IndexFile) Translate(from, to Owner) ([]byte, error) {
	data := append(make([]byte, 0, len(x.data)), x.data[:headerSize]...)
	if x.version == 2 && slices.ContainsFunc(x.Entries, func(e Entry) bool { return e.SkipWorktree }) {
		binary.BigEndian.PutUint32(data[4:], 3) // the first version with that mark
	}
	for i := range x.Entries {
		start := len(data)
		data = x.appendEntry(data, i)
		ids := data[start+ownerAt:]
		if binary.BigEndian.Uint32(ids) == from.UID {
			binary.BigEndian.PutUint32(ids, to.UID)
		}
		if binary.BigEndian.Uint32(ids[4:]) == from.GID {
			binary.BigEndian.PutUint32(ids[4:], to.GID)
		}
	}
	for _, extension := range x.extensions {
		if slices.Contains([]string{"TREE", "REUC", "UNTR", "link", "sdir"}, string(extension[:4])) {
			data = append(data, extension...)
		}
	}
	// Git looks for this one at a fixed distance from the end, whatever it is a part of.
	for _, size := range []int{x.hash.Size(), 20} {
		if at := len(data) - size - 12; at > 0 && string(data[at:at+7]) == "EOIE\x00\x00\x00" {
			return nil, errIndex
		}
	}
	sum := x.hash.New()
	sum.Write(data)
	return sum.Sum(data), nil
}

// raw returns an entry as it was read.
func (x *IndexFile) raw(i int) []byte {
	if i+1 < len(x.Entries) {
		return x.data[x.Entries[i].offset:x.Entries[i+1].offset]
	}
	return x.data[x.Entries[i].offset:x.end]
}

// appendEntry appends an entry as it was read, but for its marks.
func (x *IndexFile) appendEntry(data []byte, i int) []byte {
	e, c, start := &x.Entries[i], cursor{rest: x.raw(i)}, len(data)
	data = append(data, c.take(statSize+x.hash.Size())...)
	if e.Smudged {
		binary.BigEndian.PutUint32(data[start+sizeAt:], 0)
	}
	flags, more := c.number(2), 0
	if flags&extendedFlag != 0 {
		more = c.number(2)
	}
	more = withFlag(more, skipFlag, e.SkipWorktree)
	flags = withFlag(withFlag(flags, assumeFlag, e.AssumeUnchanged), extendedFlag, more != 0)
	data = binary.BigEndian.AppendUint16(data, uint16(flags))
	if more != 0 {
		data = binary.BigEndian.AppendUint16(data, uint16(more))
	}
	if x.version == 4 {
		return append(data, c.rest...)
	}
	data = append(data, e.Path...)
	return append(data, make([]byte, 8-(len(data)-start)%8)...)
}

func withFlag(flags, flag int, isSet bool) int {
	if isSet {
		return flags | flag
	}
	return flags &^ flag
}

// Staged returns a digest of what an index stages. Git rewrites the index whenever
// the times or inodes that it caches differ, and that leaves the digest as it is.
func Staged(index []byte) (digest []byte, ok bool) {
	for _, hash := range []Hash{SHA1, SHA256} {
		x, err := ReadIndex(index, hash)
		if err != nil || x.Partial {
			continue
		}
		sum := SHA256.New()
		for i := range x.Entries {
			sum.Write(x.raw(i)[modeAt:ownerAt])
			sum.Write(x.raw(i)[statSize:])
		}
		return sum.Sum(nil), true
	}
	return nil, false
}

// HasOffsets reports whether git may read the entries from a table of offsets, and so read others.
func (x *IndexFile) HasOffsets() bool { return bytes.Contains(x.data[x.end:], []byte("IEOT\x00")) }
