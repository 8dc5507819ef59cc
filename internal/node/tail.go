package node

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

// position is how far a log has been shipped. The log of a restarted pod is the same file by another path.
type position struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}

// read passes on the whole lines that a log has gained, as many as fit in buffer, and reports whether there may be more.
func (p *position) read(path string, buffer []byte, each func(gatelog.Entry)) (more bool, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return false, err
	}
	if inode := info.Sys().(*syscall.Stat_t).Ino; inode != p.Inode || info.Size() < p.Offset {
		*p = position{Inode: inode} // it is a new log, or has been emptied
	}
	if info.Size() == p.Offset {
		return false, nil
	}
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	n, err := f.ReadAt(buffer, p.Offset)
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
