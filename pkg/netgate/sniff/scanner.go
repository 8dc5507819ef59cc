// Package sniff finds the host names in what a TCP client sends: the server
// name of a TLS handshake, and the host of every HTTP/1 and cleartext HTTP/2
// request. It holds each back until it has been judged, changes no byte, and
// does no I/O.
package sniff

import (
	"math"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// maxHeld bounds a ClientHello, a request head and a block of HTTP/2 headers.
const maxHeld = 64 << 10

// Rest is what [Scanner.Unchecked] returns when nothing more needs checking.
const Rest = math.MaxInt64

// Protocol is what the client speaks.
type Protocol int

// The protocols that name a host.
const (
	TLS Protocol = iota + 1
	HTTP1
	HTTP2
)

// Malformed is the error for bytes that servers could read in more than one
// way, or not at all. It never quotes them.
type Malformed string

func (m Malformed) Error() string { return string(m) }

const errTooLong = Malformed("the handshake or the headers exceed 64 KiB")

// A state examines the bytes from s.pos on. It returns the next state, or nil
// to be called again when there are more.
type state func(s *Scanner) (state, error)

// Scanner follows one client's stream. After an error it must not be used again,
// except to ask for Protocol and FirstRequest.
type Scanner struct {
	judge func(rule.Target) error
	state state

	buf      []byte
	pos      int   // buf[:pos] has been examined
	searched int   // buf[pos:searched] holds no newline
	passed   int   // buf[:passed] may be forwarded
	sent     int   // buf[:sent] has been handed out
	skip     int64 // so many bytes pass unseen before state runs again

	protocol   Protocol // 0 while undecided
	impatient  bool     // Release was called
	overlong   bool     // the start of the first line has been dropped
	requests   int      // HTTP/1 heads that have passed
	tunnelPort uint16   // of the last CONNECT
	request    request
	hello      []byte
	frames     *frames
}

// New returns a Scanner that calls judge for each host that the client names.
// The target's port is the one that the client states, or 0. An error from
// judge is returned by Scan.
func New(judge func(rule.Target) error) *Scanner {
	return &Scanner{judge: judge, state: classify}
}

// Scan takes the client's next bytes, and returns those that may now be
// forwarded. The result is valid until the next call of Scan.
func (s *Scanner) Scan(data []byte) ([]byte, error) {
	s.buf = append(s.buf, data...)
	for {
		if s.skip > 0 {
			n := min(s.skip, int64(len(s.buf)-s.pos))
			s.pos += int(n)
			s.pass()
			if s.skip != Rest {
				s.skip -= n
			}
		}
		if s.pos == len(s.buf) {
			break
		}
		next, err := s.state(s)
		if err != nil {
			return nil, err
		}
		if next == nil {
			break
		}
		s.state = next
	}
	if s.Held() > maxHeld {
		return nil, errTooLong
	}
	if s.impatient && s.protocol == 0 {
		return s.handOut(len(s.buf)), nil
	}
	return s.handOut(s.passed), nil
}

// handOut returns what is new in buf[:end], and forgets what has passed.
func (s *Scanner) handOut(end int) []byte {
	end = max(end, s.sent)
	out := s.buf[s.sent:end]
	s.buf = s.buf[s.passed:]
	if len(s.buf) == 0 {
		s.buf = nil // an idle connection holds no memory
	}
	s.sent, s.pos, s.searched, s.passed = end-s.passed, s.pos-s.passed, max(s.searched-s.passed, 0), 0
	return out
}

// pass lets through all that has been examined.
func (s *Scanner) pass() { s.passed = s.pos }

// Held returns the number of bytes that the Scanner keeps.
func (s *Scanner) Held() int { return len(s.buf) - s.passed }

// Undecided reports whether bytes are held only because it is too early to
// tell their protocol. The client may be waiting for an answer to them.
func (s *Scanner) Undecided() bool { return s.protocol == 0 && s.sent < len(s.buf) }

// Release returns the undecided bytes, and makes Scan return such bytes at
// once. No server acts on them as HTTP or TLS before it has those that follow,
// which are still judged first.
func (s *Scanner) Release() []byte {
	if !s.Undecided() {
		return nil
	}
	s.impatient = true
	return s.handOut(len(s.buf))
}

// Unchecked returns the number of coming bytes that need no check, such as the
// rest of a body, or else Rest. The caller forwards them without calling Scan.
func (s *Scanner) Unchecked() int64 {
	n := s.skip
	if n != Rest {
		s.skip = 0
	}
	return n
}

// Protocol returns the protocol being scanned, or 0.
func (s *Scanner) Protocol() Protocol { return s.protocol }

// FirstRequest reports whether the Scanner is in the head of the stream's
// first HTTP/1 request, where a response cannot be taken for another's.
func (s *Scanner) FirstRequest() bool { return s.protocol == HTTP1 && s.requests == 0 }

// claim has a host judged. port stands in if the authority has none.
func (s *Scanner) claim(authority string, port uint16) (rule.Target, error) {
	t, err := rule.ParseAuthority(authority)
	if err != nil {
		return t, Malformed("the host that it names is not a valid name or address")
	}
	if t.Port == 0 {
		t.Port = port
	}
	return t, s.judge(t)
}
