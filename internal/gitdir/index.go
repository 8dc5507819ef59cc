package gitdir

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

// Staged returns a digest of what an index stages. git rewrites the index
// whenever the times or inodes that it caches differ, as they do between a
// sandbox and the host, and that leaves the digest as it is.
func Staged(index []byte) (digest [sha256.Size]byte, ok bool) {
	if digest, ok = staged(index, 20); !ok {
		digest, ok = staged(index, 32)
	}
	return digest, ok
}

// staged follows gitformat-index(5), for object names of a given size.
func staged(index []byte, nameSize int) (digest [sha256.Size]byte, ok bool) {
	const (
		headerSize, statSize, modeAt = 12, 40, 24
		extended, lengthMask         = 0x4000, 0xfff
	)
	number := binary.BigEndian
	if len(index) < headerSize+nameSize || string(index[:4]) != "DIRC" {
		return digest, false
	}
	compressed, sum := number.Uint32(index[4:]) == 4, sha256.New()
	rest := index[headerSize : len(index)-nameSize]
	for range number.Uint32(index[8:]) {
		start := statSize + nameSize + 2
		if len(rest) < start+2 {
			return digest, false
		}
		flags := number.Uint16(rest[start-2:])
		if flags&extended != 0 {
			start += 2
		}
		if compressed { // the path starts with a number
			for ; start < len(rest)-1 && rest[start]&0x80 != 0; start++ {
			}
			start = min(start+1, len(rest))
		}
		length := bytes.IndexByte(rest[start:], 0)
		end := start + length + 1
		if !compressed {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) || !compressed && min(length, lengthMask) != int(flags&lengthMask) {
			return digest, false
		}
		sum.Write(rest[modeAt : modeAt+4])
		sum.Write(rest[statSize:end])
		rest = rest[end:]
	}
	// An extension in lower case, such as a split index, bears on the entries.
	for len(rest) >= 8 && int64(number.Uint32(rest[4:])) <= int64(len(rest)-8) && rest[0] <= 'Z' {
		rest = rest[8+number.Uint32(rest[4:]):]
	}
	return [sha256.Size]byte(sum.Sum(nil)), len(rest) == 0
}
