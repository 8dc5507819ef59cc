package fence

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// From linux/netfilter/nfnetlink_log.h.
const (
	logPacket = unix.NFNL_SUBSYS_ULOG << 8
	logConfig = logPacket | 1

	attrCommand, attrMode, attrThreshold = 1, 2, 5
	attrPayload                          = 9

	commandBind = 1
	copyPackets = 2

	logHeaderLen = 4 // of struct nfgenmsg
)

const (
	// logGroup is where the firewall sends the packets for a Tap.
	logGroup = 0xa15b
	// maxCopied is room for any packet that opens a connection.
	maxCopied = 1500
	// tapBuffer holds a burst of some thousands. What overflows it, the client sends again.
	tapBuffer = 4 << 20
)

// Tap receives the packets that the firewall of one namespace holds back or drops.
type Tap struct {
	log *netlink.Conn
	// raw sockets send packets into the namespace, by address family.
	raw map[int]*os.File

	buffer  []byte
	pending []syscall.NetlinkMessage
}

// newTap opens a tap on the current namespace, which can answer in the given families.
func newTap(families []family) (_ *Tap, err error) {
	t := &Tap{raw: map[int]*os.File{}, buffer: make([]byte, 16<<10)}
	if t.log, err = netlink.Dial(unix.NETLINK_NETFILTER, nil); err != nil {
		return nil, err
	}
	err = t.subscribe()
	for _, f := range families {
		err = errors.Join(err, t.openRaw(f))
	}
	if err != nil {
		t.Close()
		return nil, explain("open a tap on the firewall", err, "CONFIG_NETFILTER_NETLINK_LOG")
	}
	return t, nil
}

func (t *Tap) subscribe() error {
	attributes, err := netlink.MarshalAttributes([]netlink.Attribute{
		{Type: attrCommand, Data: []byte{commandBind}},
		{Type: attrMode, Data: append(binary.BigEndian.AppendUint32(nil, maxCopied), copyPackets, 0)},
		{Type: attrThreshold, Data: binary.BigEndian.AppendUint32(nil, 1)}, // each at once, not in batches
	})
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint16([]byte{unix.AF_UNSPEC, unix.NFNETLINK_V0}, logGroup)
	_, err = t.log.Execute(netlink.Message{
		Header: netlink.Header{Type: logConfig, Flags: netlink.Request | netlink.Acknowledge},
		Data:   slices.Concat(header, attributes),
	})
	if err != nil {
		return err
	}
	return errors.Join(t.log.SetReadBuffer(tapBuffer), t.log.SetOption(netlink.NoENOBUFS, true))
}

func (t *Tap) openRaw(f family) error {
	fd, err := unix.Socket(f.id, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	t.raw[f.id] = os.NewFile(uintptr(fd), "raw socket")
	mark := acceptedMark // as a constant it overflows a 32-bit int
	return os.NewSyscallError("set SO_MARK", unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, int(mark)))
}

// Next waits for a packet. Only one goroutine may call it.
func (t *Tap) Next() (Packet, error) {
	for {
		for len(t.pending) > 0 {
			message := t.pending[0]
			t.pending = t.pending[1:]
			if p, ok := parsePacket(payload(message)); ok {
				p.tap = t
				return p, nil
			}
		}
		if err := t.receive(); err != nil {
			return Packet{}, err
		}
	}
}

// Stop makes Next return [io.EOF] once it has returned the packets that are waiting.
func (t *Tap) Stop() {
	_ = t.log.SetReadDeadline(time.Now()) // if it is closed, Next has failed already
}

func (t *Tap) receive() error {
	socket, err := t.log.SyscallConn()
	if err != nil {
		return err
	}
	var n int
	read := func(fd uintptr) (done bool) {
		n, err = unix.Read(int(fd), t.buffer)
		return !errors.Is(err, unix.EAGAIN)
	}
	waitErr := socket.Read(read)
	if errors.Is(waitErr, os.ErrDeadlineExceeded) {
		waitErr = socket.Control(func(fd uintptr) {
			if !read(fd) {
				err = io.EOF
			}
		})
	}
	if waitErr != nil {
		return waitErr
	}
	if err != nil {
		return err
	}
	t.pending, err = syscall.ParseNetlinkMessage(t.buffer[:n])
	return err
}

// payload returns a copy of the packet in a message, or nil.
func payload(m syscall.NetlinkMessage) []byte {
	if m.Header.Type != logPacket || len(m.Data) < logHeaderLen {
		return nil
	}
	attributes, _ := netlink.UnmarshalAttributes(m.Data[logHeaderLen:]) // on an error there are none
	for _, a := range attributes {
		if a.Type == attrPayload {
			return a.Data
		}
	}
	return nil
}

// send sends a whole IP packet by the route to an address.
func (t *Tap) send(packet []byte, via netip.Addr) error {
	var to unix.Sockaddr = &unix.SockaddrInet6{Addr: via.As16()}
	if via.Is4() {
		to = &unix.SockaddrInet4{Addr: via.As4()}
	}
	socket, err := t.raw[familyOf(via).id].SyscallConn()
	if err != nil {
		return err
	}
	controlErr := socket.Control(func(fd uintptr) { err = unix.Sendto(int(fd), packet, 0, to) })
	return errors.Join(controlErr, os.NewSyscallError("sendto", err))
}

// Close closes the tap's sockets.
func (t *Tap) Close() {
	_ = t.log.Close()
	for _, socket := range t.raw {
		_ = socket.Close()
	}
}
