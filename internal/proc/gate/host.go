package gate

import (
	"encoding/json"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// A gate cannot open a file, and under an engine it cannot see the host's addresses.
// So it asks its monitor for both. A question is one byte, which the answer repeats.

const (
	// answerWait bounds the delay that a stopped monitor causes.
	answerWait = 250 * time.Millisecond
	maxAnswer  = 128 << 10
)

// hostAnswer comes with a descriptor for each file that the host has.
type hostAnswer struct {
	Question          byte
	Addrs             []netip.Addr
	ResolvConf, Hosts bool
}

func socketPair() (monitors, gates *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "gate"), os.NewFile(uintptr(fds[1]), "monitor"), nil
}

func unixConn(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	return conn.(*net.UnixConn), nil
}

// answerGate runs in the monitor until the gate is gone. Without an answer, the gate goes by what it knows.
func answerGate(socket *os.File, n spec.Network) {
	conn, err := unixConn(socket)
	if err != nil {
		return
	}
	defer conn.Close()
	question := make([]byte, 1)
	for {
		if _, err := conn.Read(question); err != nil {
			return
		}
		_ = answer(conn, question[0], n)
	}
}

func answer(conn *net.UnixConn, question byte, n spec.Network) (err error) {
	a := hostAnswer{Question: question}
	if a.Addrs, err = host.Addrs(); err != nil {
		return err
	}
	var fds []int
	// An engine's files stay those that the container has mounted.
	if !n.Shared {
		now, err := openFiles(n)
		if err != nil {
			return err
		}
		for _, f := range []*os.File{now.ResolvConf, now.Hosts} {
			if f != nil {
				defer f.Close()
				fds = append(fds, int(f.Fd()))
			}
		}
		a.ResolvConf, a.Hosts = now.ResolvConf != nil, now.Hosts != nil
	}
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	_, _, err = conn.WriteMsgUnix(data, unix.UnixRights(fds...), nil)
	return err
}

// hostFollower is the gate's side.
type hostFollower struct {
	monitor  *net.UnixConn
	question byte
	known    netgate.Host
	// fresh is until when what the gate was started with will do, which spares a short run the question.
	fresh time.Time
}

// refresh is a [netgate.Config.Refresh].
func (f *hostFollower) refresh() netgate.Host {
	if time.Now().Before(f.fresh) {
		return f.known
	}
	f.question++
	_ = f.monitor.SetDeadline(time.Now().Add(answerWait)) // if this fails, so does the write
	_, err := f.monitor.Write([]byte{f.question})
	for answered := false; err == nil && !answered; {
		answered, err = f.receive()
	}
	return f.known
}

// receive takes in one answer, which may be a late one to an earlier question.
func (f *hostFollower) receive() (latest bool, err error) {
	data, control := make([]byte, maxAnswer), make([]byte, unix.CmsgSpace(2*4))
	n, controlLen, _, _, err := f.monitor.ReadMsgUnix(data, control)
	if err != nil {
		return false, err
	}
	var passed []*os.File
	if messages, _ := unix.ParseSocketControlMessage(control[:controlLen]); len(messages) > 0 {
		fds, _ := unix.ParseUnixRights(&messages[0]) // a file that did not arrive stays as it is
		for _, fd := range fds {
			passed = append(passed, os.NewFile(uintptr(fd), "the host's"))
		}
	}
	var a hostAnswer
	if err := json.Unmarshal(data[:n], &a); err != nil {
		return false, err
	}
	f.known.Addrs = a.Addrs
	if a.ResolvConf && len(passed) > 0 {
		f.known.ResolvConf, passed = replaced(f.known.ResolvConf, passed[0]), passed[1:]
	}
	if a.Hosts && len(passed) > 0 {
		f.known.Hosts = replaced(f.known.Hosts, passed[0])
	}
	return a.Question == f.question, nil
}

// replaced returns old if now is the same file. One that is replaced may still be
// being read, so it is left for the garbage collector to close.
func replaced(old, now *os.File) *os.File {
	oldInfo, _ := old.Stat() // what cannot be examined is the same as nothing
	nowInfo, _ := now.Stat()
	if os.SameFile(oldInfo, nowInfo) {
		now.Close()
		return old
	}
	return now
}
