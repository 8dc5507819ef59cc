package gate

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
)

const (
	// slotSize holds the longest host name, which is padded with zeros.
	slotSize = 256
	// maxMemory bounds what is read back from each file.
	maxMemory = 64 << 20
)

// memory is what a gate has learnt, in files without a name that outlive it.
type memory struct {
	// events has a JSON line for each event.
	events *os.File
	// names has a slot for each synthetic address, with the name that it stands for.
	names *os.File
}

type event struct {
	Change netgate.Change `json:"change,omitzero"`
	// Secret is one that a container handed over.
	Secret *handedSecret `json:"secret,omitempty"`
	// LogLost says that the gate could not log its last decisions.
	LogLost bool `json:"logLost,omitempty"`
	// Undelivered says that it gave up before a peer had taken the container's last bytes.
	Undelivered bool `json:"undelivered,omitempty"`
}

func newMemory() (m memory, err error) {
	for _, f := range []**os.File{&m.events, &m.names} {
		fd, err := unix.MemfdCreate("gate", unix.MFD_CLOEXEC)
		if err != nil {
			return m, os.NewSyscallError("memfd_create", err)
		}
		*f = os.NewFile(uintptr(fd), "the gate's memory")
	}
	return m, nil
}

// add starts a new line first, in case a killed gate left half of one.
func (m memory) add(e event) error {
	line, err := json.Marshal(e)
	if err != nil {
		return err
	}
	_, err = m.events.Write(append([]byte{'\n'}, line...))
	return err
}

func readAll(f *os.File) ([]byte, error) { return io.ReadAll(io.NewSectionReader(f, 0, maxMemory)) }

// readEvents skips half a line: that change was never confirmed to whoever asked for it.
func (m memory) readEvents() (events []event, err error) {
	data, err := readAll(m.events)
	for line := range bytes.Lines(data) {
		var e event
		if json.Unmarshal(line, &e) == nil {
			events = append(events, e)
		}
	}
	return events, err
}

// restore gives c the rules, secrets and addresses of earlier gates, and has it remember its own addresses.
func (m memory) restore(c *netgate.Config) error {
	events, err := m.readEvents()
	if err != nil {
		return err
	}
	rules := netgate.Rules{Allow: c.Allow, Deny: c.Deny}
	for _, e := range events {
		rules = rules.With(e.Change)
		if e.Secret != nil && c.Inspector != nil {
			e.Secret.addTo(c.Inspector)
		}
	}
	c.Allow, c.Deny = rules.Allow, rules.Deny

	slots, err := readAll(m.names)
	if err != nil {
		return err
	}
	for slot := range slices.Chunk(slots, slotSize) {
		c.Names = append(c.Names, string(bytes.TrimRight(slot, "\x00")))
	}
	c.OnBind = func(n int, name string) {
		var slot [slotSize]byte
		copy(slot[:], name)
		_, _ = m.names.WriteAt(slot[:], int64(n)*slotSize) // or else the next gate refuses this address
	}
	return nil
}
