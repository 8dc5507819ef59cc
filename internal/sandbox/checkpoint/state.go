package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Sum is the SHA-256 digest of a content, and its name in the store. The zero sum stands for none.
type Sum [sha256.Size]byte

func (s Sum) String() string { return hex.EncodeToString(s[:]) }

// IsZero reports whether there is no digest.
func (s Sum) IsZero() bool { return s == Sum{} }

// MarshalText writes the digest in hexadecimal.
func (s Sum) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText undoes MarshalText.
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return errors.New("it is no digest")
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// SumOf reads a content to its end.
func SumOf(content io.Reader) (sum Sum, size int64, err error) {
	hash := sha256.New()
	size, err = io.Copy(hash, content)
	return Sum(hash.Sum(nil)), size, err
}

// Kind is the type of a file.
type Kind uint8

// The kinds. Other is a FIFO, a socket or a device, or what could not be seen.
const (
	None Kind = iota
	File
	Link
	Directory
	Other
)

// Omission says why a checkpoint lacks a content.
type Omission uint8

const (
	kept Omission = iota
	ignored
	tooLarge
	unreadable
	// foreign is a git directory, or a masked path. No sandbox writes those itself.
	foreign
)

// State is what a path holds. The zero state is nothing.
type State struct {
	Kind Kind
	// Mode has the permissions alone.
	Mode uint32
	Size int64
	// Sum is that of a file's content, a link's target or a directory's listing.
	Sum Sum

	omitted Omission
	// These tell, without reading it, that a file is the one that was seen.
	inode   uint64
	changed int64
}

func stateOfStat(mode uint32, size int64, inode uint64, changed int64) State {
	s := State{Kind: Other, Mode: mode & 0o777, inode: inode, changed: changed}
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Kind, s.Size = File, size
	case unix.S_IFLNK:
		s.Kind, s.Size = Link, size
	case unix.S_IFDIR:
		s.Kind = Directory
	}
	return s
}

// StateOf returns a file's state without its digest. Nil is no file.
func StateOf(info fs.FileInfo) State {
	if info == nil {
		return State{}
	}
	st := safefs.Stat(info)
	return stateOfStat(st.Mode, st.Size, st.Ino, st.Ctim.Nano())
}

// HasContent reports whether the state is that of a file or a link.
func (s State) HasContent() bool { return s.Kind == File || s.Kind == Link }

// resembles reports whether only their contents could tell two states apart.
func (s State) resembles(o State) bool {
	return s.Kind == o.Kind && s.Kind != Other && s.Mode == o.Mode && s.Size == o.Size
}

func (s State) hasStampOf(o State) bool {
	return s.resembles(o) && s.inode == o.inode && s.changed == o.changed
}

// is reports whether two states are known to be the same. What is in a directory does not count.
func (s State) is(o State) bool {
	switch {
	case !s.HasContent():
		return s.resembles(o)
	case s.Sum.IsZero() || o.Sum.IsZero():
		return s.hasStampOf(o)
	}
	return s.resembles(o) && s.Sum == o.Sum
}

// entry is a name in a directory, or a path in a list of changes.
type entry struct {
	name string
	State
	// racy says that it changed so shortly before it was seen that its time may not show the next change.
	racy bool
	// linked says that it is a file with several links. It is not stored, nor is owner.
	linked bool
	owner  spec.User
	// partial is for an ignored directory, of which only the tracked files are kept.
	partial bool
	// listing has a directory's entries in order, once they have been read.
	listing *[]entry
}

// An encoded entry has its kind, omission, two flags, mode, size, inode, time and digest, then its name and a NUL.
const fixedSize = 4 + 2 + 3*8 + sha256.Size

func bit(b bool) byte {
	if b {
		return 1
	}
	return 0
}

func encode(entries []entry) []byte {
	order, data := binary.LittleEndian, make([]byte, 0, len(entries)*(fixedSize+16))
	for _, e := range entries {
		data = order.AppendUint16(append(data, byte(e.Kind), byte(e.omitted), bit(e.racy), bit(e.partial)), uint16(e.Mode))
		data = order.AppendUint64(order.AppendUint64(order.AppendUint64(data, uint64(e.Size)), e.inode), uint64(e.changed))
		data = append(append(append(data, e.Sum[:]...), e.name...), 0)
	}
	return data
}

func decode(data []byte) ([]entry, error) {
	order, text := binary.LittleEndian, string(data)
	entries := make([]entry, 0, len(data)/(fixedSize+2))
	for len(data) > 0 {
		length := strings.IndexByte(text[min(fixedSize, len(text)):], 0)
		if length < 0 {
			return nil, errDamaged
		}
		e := entry{name: text[fixedSize:][:length], racy: data[2] != 0, partial: data[3] != 0}
		e.Kind, e.omitted, e.Mode = Kind(data[0]), Omission(data[1]), uint32(order.Uint16(data[4:]))
		e.Size, e.inode, e.changed = int64(order.Uint64(data[6:])), order.Uint64(data[14:]), int64(order.Uint64(data[22:]))
		e.Sum = Sum(data[30:fixedSize])
		entries = append(entries, e)
		data, text = data[fixedSize+length+1:], text[fixedSize+length+1:]
	}
	return entries, nil
}
