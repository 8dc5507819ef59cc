package gate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
)

// A watcher is a connection to the control socket, on which the gate writes its status as that
// changes. However the watcher's process ends, the kernel closes it.

const (
	statusInterval = 500 * time.Millisecond
	maxStatus      = 1 << 20
	// arrivalWait is how long a new gate asks on the word of [Announce] alone.
	arrivalWait = 5 * time.Second
)

// Announce tells the gates of the runs that start in a data directory to expect a watcher, until the
// file is closed. Otherwise a sandbox's first connections would be refused before the watcher found it.
func Announce(dataDir string) (*os.File, error) {
	if err := os.MkdirAll(dataDir, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(dataDir)
	if err != nil {
		return nil, err
	}
	if err := lockByte(dir, 0, unix.F_RDLCK); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// IsUsers reports whether a run is among those of a watcher that names none. An engine's containers are not.
func IsUsers(r *store.Run) bool { return r.Project != "" && r.Version > 1 }

// expectsWatcher reports whether an announced watcher will come to a run. In doubt none will, and the gate refuses.
func expectsWatcher(r *store.Run) bool {
	if !IsUsers(r) {
		return false
	}
	dir, err := os.Open(r.DataDir())
	if err != nil {
		return false
	}
	defer dir.Close()
	announced, _ := heldByOthers(dir, 0, unix.F_RDLCK)
	return announced
}

// expectWatcher stands in for a watcher until arrived is called, or for arrivalWait.
func expectWatcher(gate *netgate.Gate) (arrived func()) {
	_, leave := gate.Watch()
	time.AfterFunc(arrivalWait, leave)
	return leave
}

// serveWatcher writes the gate's status until the watcher hangs up, or stops reading.
func (c *control) serveWatcher(conn net.Conn) {
	changed, leave := c.gate.Watch()
	defer leave()
	if c.arrived != nil {
		c.arrived()
	}
	_ = conn.SetDeadline(time.Time{}) // if this fails, so does the read
	gone := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		close(gone)
	}()
	tick := time.NewTicker(statusInterval)
	defer tick.Stop()
	var last []byte
	for {
		line, err := json.Marshal(c.gate.Status())
		if err == nil && !bytes.Equal(line, last) {
			_ = conn.SetWriteDeadline(time.Now().Add(controlWait))
			_, err = conn.Write(append(line, '\n'))
		}
		if err != nil {
			return
		}
		last = line
		select {
		case <-gone:
			return
		case <-changed:
		case <-tick.C:
		}
	}
}

// Watcher makes a gate ask about connections, until it is closed.
type Watcher struct {
	conn  *net.UnixConn
	lines *bufio.Scanner
}

// Watch attaches to the gate that holds a lease.
func Watch(lease string) (*Watcher, error) {
	conn, err := send(lease, request{Watch: true})
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{}) // if this fails, so does the read
	w := &Watcher{conn, bufio.NewScanner(conn)}
	w.lines.Buffer(nil, maxStatus)
	return w, nil
}

// Next returns the gate's status, at first at once and then when it has changed. It fails once the
// gate is gone. The gate reads hostile bytes, so its texts must be escaped for a terminal.
func (w *Watcher) Next() (s netgate.Status, err error) {
	if !w.lines.Scan() {
		return s, io.ErrUnexpectedEOF
	}
	if err := json.Unmarshal(w.lines.Bytes(), &s); err != nil {
		return s, fmt.Errorf("read the gate's status: %w", err)
	}
	return s, nil
}

// Close detaches, and ends a call of Next.
func (w *Watcher) Close() error { return w.conn.Close() }
