package gate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

const (
	controlWait = 10 * time.Second
	maxChange   = 1 << 20
)

// request is what is written to the control socket. Only one of its parts is set.
type request struct {
	netgate.Change
	Once    *netgate.Question `json:"once,omitempty"`
	Watch   bool              `json:"watch,omitempty"`
	Secrets []handedSecret    `json:"secrets,omitempty"`
	// Shipped asks the gate to empty its log, if that has this size.
	Shipped int64 `json:"shipped,omitempty"`
}

// Outcome is a gate's answer to a change of its rules.
type Outcome struct {
	// Rules are those now in force.
	netgate.Rules
	// Cut counts the open connections that the change ended.
	Cut   int    `json:"cut"`
	Error string `json:"error,omitempty"`
}

// controlPath is the socket of the gate that holds a lease. It lies in the
// state directory, which is its owner's alone and is shown to no sandbox.
func controlPath(lease string) string { return lease + ".control" }

func listenControl(lease string) (*net.UnixListener, error) {
	_ = os.Remove(controlPath(lease)) // a killed gate's; if it stays, listening fails
	l, err := files.AtSocket(controlPath(lease), net.ListenUnix)
	if err != nil {
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	l.SetUnlinkOnClose(false) // leave removes it
	return l, os.Chmod(controlPath(lease), 0o600)
}

// control is the gate's side of the socket.
type control struct {
	gate      *netgate.Gate
	inspector *intercept.Inspector
	memory    memory
	// arrived is set if a watcher is expected.
	arrived  func()
	changing sync.Mutex // so that changes are remembered in their order
}

// serve answers one request a connection, for the life of the process.
func (c *control) serve(l *net.UnixListener) {
	for {
		conn, err := l.Accept()
		if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors; the caller waits in the backlog
			continue
		}
		go c.handle(conn)
	}
}

func (c *control) handle(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(controlWait))
	var r request
	var o Outcome
	err := json.NewDecoder(io.LimitReader(conn, maxChange)).Decode(&r)
	switch {
	case err != nil:
	case r.Watch:
		c.serveWatcher(conn)
		return
	case r.Secrets != nil:
		err = takeSecrets(r.Secrets, c.inspector, c.memory)
	case r.Shipped > 0:
		c.gate.EmptyLog(r.Shipped)
	case r.Once == nil:
		o.Rules, o.Cut, err = c.change(r.Change)
	case !c.gate.AllowOnce(*r.Once):
		err = errors.New("that connection no longer waits")
	}
	if err != nil {
		o.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(o) // the caller reports a missing answer
}

func (c *control) change(change netgate.Change) (now netgate.Rules, cut int, err error) {
	c.changing.Lock()
	defer c.changing.Unlock()
	if now, cut, err = c.gate.Change(change); err != nil || change.IsEmpty() {
		return now, cut, err
	}
	return now, cut, c.memory.add(event{Change: change})
}

// Change changes the rules of the gate that holds a lease. With an empty change, it only asks.
func Change(lease string, c netgate.Change) (Outcome, error) { return call(lease, request{Change: c}) }

// AllowOnce admits the connections that wait on a question of the gate that holds a lease.
func AllowOnce(lease string, q netgate.Question) error {
	_, err := call(lease, request{Once: &q})
	return err
}

// EmptyLog empties the log of the gate that holds a lease, unless that has grown past a size.
func EmptyLog(lease string, size int64) {
	_, _ = call(lease, request{Shipped: size}) // its reader asks again
}

func send(lease string, r request) (*net.UnixConn, error) {
	conn, err := files.DialSocket(controlPath(lease))
	if err != nil {
		return nil, fmt.Errorf("the gate is not running: %w\n"+
			"hint: rules can be changed only while the container runs", errors.Unwrap(err))
	}
	_ = conn.SetDeadline(time.Now().Add(controlWait))
	if err := json.NewEncoder(conn).Encode(r); err != nil {
		conn.Close()
		return nil, fmt.Errorf("the gate did not answer: %w", err)
	}
	return conn, nil
}

func call(lease string, r request) (o Outcome, err error) {
	conn, err := send(lease, r)
	if err != nil {
		return o, err
	}
	defer conn.Close()
	if err := json.NewDecoder(conn).Decode(&o); err != nil {
		return o, fmt.Errorf("the gate did not answer: %w", err)
	}
	if o.Error != "" {
		return o, errors.New(o.Error)
	}
	return o, nil
}
