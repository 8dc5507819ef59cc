package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// position is how far a log has been shipped.
type position struct {
	// Head is a checksum of the log's start, which has the time of its first line. It tells a log that was emptied
	// and has grown again from the old one. The path cannot: a restarted pod has the same log by another.
	Head   uint32 `json:"head"`
	Offset int64  `json:"offset"`
}

// headSize is less than a line.
const headSize = 64

// read passes on the whole lines that a log has gained, as many as fit in buffer, and reports whether there may be more.
func (p *position) read(path string, buffer []byte, each func(gatelog.Entry)) (more bool, err error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	n, err := f.ReadAt(buffer[:headSize], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	if head := crc32.ChecksumIEEE(buffer[:n]); head != p.Head {
		*p = position{Head: head}
	}
	n, err = f.ReadAt(buffer, p.Offset)
	if err != nil && !errors.Is(err, io.EOF) {
		return false, err
	}
	whole := bytes.LastIndexByte(buffer[:n], '\n') + 1
	if whole == 0 && n == len(buffer) {
		whole = n // no gate writes such a line
	}
	p.Offset += int64(whole)
	for line := range bytes.Lines(buffer[:whole]) {
		var e gatelog.Entry
		if json.Unmarshal(line, &e) == nil && e.Version == gatelog.Version { // a killed gate may leave half of one
			each(e)
		}
	}
	return n == len(buffer), nil
}
