package gitdir

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
)

var errTable = errors.New("it is not a table of refs")

// Table is one file of a reftable, as git's technical/reftable describes it.
type Table struct {
	// Refs has an empty value for a ref that the table deletes.
	Refs Refs

	data               []byte
	header, hash, logs int
}

// LogEntry is a line of a reflog. It has no ID if it deletes the line with its Key.
type LogEntry struct{ Key, ID, Message string }

// cursor reads a binary format. After the first read past the end, bad is set and all reads give zero.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) take(n int) []byte {
	if c.bad || n < 0 || n > len(c.rest) {
		c.bad, c.rest = true, nil
		return nil
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) number(size int) (n int) {
	for _, b := range c.take(size) {
		n = n<<8 | int(b)
	}
	return n
}

// varint reads the encoding that packs use for offsets.
func (c *cursor) varint() (n int) {
	for range 8 {
		b := c.number(1)
		n |= b & 0x7f
		if b < 0x80 {
			return n
		}
		n = (n + 1) << 7
	}
	c.bad = true
	return 0
}

// key reads a name that shares its start with the last one, and the type of its record.
func (c *cursor) key(last string) (key string, kind int) {
	shared, lengthAndKind := c.varint(), c.varint()
	if shared > len(last) {
		c.bad = true
		return "", 0
	}
	return last[:shared] + string(c.take(lengthAndKind>>3)), lengthAndKind & 7
}

// ReadTable reads the refs in a table. Git finds records through offsets, so each
// of those must lead to a record that has been read here.
func ReadTable(data []byte) (*Table, error) {
	const footerFields = 44
	t := &Table{Refs: Refs{}, header: 24, hash: 20}
	if bytes.HasPrefix(data, []byte("REFT\x02")) && len(data) >= 28 {
		t.header = 28
		if string(data[24:28]) == "s256" {
			t.hash = 32
		}
	} else if !bytes.HasPrefix(data, []byte("REFT\x01")) {
		return nil, errTable
	}
	end := len(data) - t.header - footerFields
	if end < t.header {
		return nil, errTable
	}
	t.data = data[:end]
	footer := cursor{rest: data[end+t.header:]}
	index, objects, _, logs := footer.number(8), footer.number(8)>>5, footer.number(8), footer.number(8)
	t.logs = logs

	blocks, at := map[int]bool{}, 0
	for kind := t.kindAt(at); kind == 'r' || kind == 'i' && index != 0; kind = t.kindAt(at) {
		next, ok := t.readBlock(at, kind, blocks)
		if !ok {
			return nil, errTable
		}
		blocks[at], at = true, next
	}
	if index != 0 && !blocks[index] || at < end && at != objects && at != logs {
		return nil, errTable
	}
	return t, nil
}

// start returns where the type of the block at an offset is. The first block takes in the header.
func (t *Table) start(block int) int { return max(block, t.header) }

func (t *Table) kindAt(block int) byte {
	if block < 0 || t.start(block)+4 > len(t.data) {
		return 0
	}
	return t.data[t.start(block)]
}

func uint24(b []byte) int { return int(b[0])<<16 | int(b[1])<<8 | int(b[2]) }

// readBlock reads a block of refs, or of the index to the blocks before it.
func (t *Table) readBlock(at int, kind byte, blocks map[int]bool) (next int, ok bool) {
	first, size := t.start(at)+4-at, uint24(t.data[t.start(at)+1:])
	if size < first+2 || at+size > len(t.data) {
		return 0, false
	}
	block := t.data[at : at+size]
	end := size - 2 - 3*int(binary.BigEndian.Uint16(block[size-2:]))
	if end < first {
		return 0, false
	}
	var name string
	whole := map[int]bool{} // the records that share nothing with the last
	for c := (cursor{rest: block[first:end]}); len(c.rest) > 0; {
		whole[end-len(c.rest)] = c.rest[0] == 0
		var value int
		name, value = c.key(name)
		number := c.varint() // the offset of a block, or a ref's update index
		if kind == 'i' {
			c.bad = c.bad || !blocks[number]
		} else {
			t.readRef(&c, name, value)
		}
		if c.bad {
			return 0, false
		}
	}
	for restart := end; restart < size-2; restart += 3 {
		if !whole[uint24(block[restart:])] {
			return 0, false
		}
	}
	if padded := uint24(t.data[5:]); size < padded && at+size < len(t.data) && t.data[at+size] == 0 {
		size = padded
	}
	return at + size, true
}

func (t *Table) readRef(c *cursor, name string, kind int) {
	if _, twice := t.Refs[name]; twice {
		c.bad = true
	}
	switch kind {
	case 0:
		t.Refs[name] = ""
	case 1, 2: // the second also has what a tag points at
		t.Refs[name] = hex.EncodeToString(c.take(t.hash))
		c.take((kind - 1) * t.hash)
	case 3:
		t.Refs[name] = Symbolic + string(c.take(c.varint()))
	default:
		c.bad = true
	}
}

// Log returns the table's part of one ref's log. Keys sort the newest first.
func (t *Table) Log(ref string) (entries []LogEntry, err error) {
	for at := t.logs; t.kindAt(at) == 'g'; {
		first := t.start(at) + 4
		compressed := bytes.NewReader(t.data[first:])
		z, err := zlib.NewReader(compressed)
		if err != nil {
			return nil, errTable
		}
		block, err := io.ReadAll(io.LimitReader(z, 1<<24))
		if err != nil || len(block) < 2 {
			return nil, errTable
		}
		at = len(t.data) - compressed.Len()
		all := cursor{rest: block}
		c := cursor{rest: all.take(len(block) - 2 - 3*int(binary.BigEndian.Uint16(block[len(block)-2:])))}
		for key := ""; len(c.rest) > 0; {
			var kind int
			key, kind = c.key(key)
			entry := LogEntry{Key: key}
			if kind == 1 {
				c.take(t.hash)
				entry.ID = hex.EncodeToString(c.take(t.hash))
				c.take(c.varint()) // the name
				c.take(c.varint()) // the address
				c.varint()         // the time
				c.take(2)          // its zone
				entry.Message = string(bytes.TrimSpace(c.take(c.varint())))
			}
			if len(key) == len(ref)+9 && key[:len(ref)+1] == ref+"\x00" {
				entries = append(entries, entry)
			}
		}
		if all.bad || c.bad {
			return nil, errTable
		}
	}
	return entries, nil
}
