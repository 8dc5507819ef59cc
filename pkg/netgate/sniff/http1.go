package sniff

import (
	"bytes"
	"strconv"
	"strings"
)

// request is what has been learnt from the head of an HTTP/1 request.
type request struct {
	port      uint16 // that its target states or implies
	http10    bool
	hasHost   bool
	hasLength bool
	length    int64
	chunked   bool
	bareLF    bool
	switches  bool // another protocol may follow it
}

const (
	errRequestLine = Malformed("malformed request line")
	errHeader      = Malformed("malformed or folded header")
	errFraming     = Malformed("ambiguous Content-Length or Transfer-Encoding")
	errLineEnd     = Malformed("a stray CR, LF or NUL")
)

// line returns the next line without its ending, or ok false if it is unfinished.
func (s *Scanner) line() (line []byte, ok bool, err error) {
	from := max(s.pos, s.searched)
	i := bytes.IndexByte(s.buf[from:], '\n')
	if i < 0 {
		s.searched = len(s.buf)
		return nil, false, nil
	}
	line, crlf := bytes.CutSuffix(s.buf[s.pos:from+i], []byte("\r"))
	s.pos = from + i + 1
	s.request.bareLF = s.request.bareLF || !crlf
	if bytes.ContainsAny(line, "\r\x00") {
		return nil, false, errLineEnd
	}
	if s.pos-s.passed > maxHeld {
		return nil, false, errTooLong
	}
	return line, true, nil
}

func requestLine(s *Scanner) (state, error) {
	s.request = request{port: s.tunnelPort}
	line, ok, err := s.line()
	if !ok {
		return nil, err
	}
	if len(line) == 0 { // old clients send one after a body
		s.pass()
		return requestLine, nil
	}
	if string(line) == prefaceLine {
		s.protocol = HTTP2
		return preface, nil
	}
	words := splitWords(line)
	if len(words) != 3 || !isToken(words[0]) {
		return nil, errRequestLine
	}
	s.request.http10 = strings.EqualFold(words[2], "HTTP/1.0")
	if !s.request.http10 && !strings.EqualFold(words[2], "HTTP/1.1") {
		return nil, errRequestLine
	}
	return headerLine, s.judgeTarget(words[0], words[1])
}

// judgeTarget judges the host in a request's target, which servers prefer to its Host.
func (s *Scanner) judgeTarget(method, target string) error {
	connect := strings.EqualFold(method, "CONNECT")
	s.request.switches = connect
	if target[0] == '/' || target == "*" {
		return nil
	}
	if connect {
		t, err := s.claim(target, 0)
		s.request.port, s.tunnelPort = t.Port, t.Port
		return err
	}
	scheme, authority, ok := strings.Cut(target, "://")
	if !ok || !isToken(scheme) {
		return errRequestLine
	}
	if i := strings.IndexAny(authority, "/?"); i >= 0 {
		authority = authority[:i]
	}
	port := uint16(80)
	if strings.EqualFold(scheme, "https") {
		port = 443
	}
	t, err := s.claim(authority, port)
	s.request.port = t.Port
	return err
}

func headerLine(s *Scanner) (state, error) {
	line, ok, err := s.line()
	if !ok {
		return nil, err
	}
	if len(line) == 0 {
		return s.endHead()
	}
	name, value, err := splitHeader(line)
	if err != nil {
		return nil, err
	}
	r := &s.request
	switch name {
	case "host":
		if r.hasHost {
			return nil, Malformed("more than one Host header")
		}
		r.hasHost = true
		if value != "" {
			_, err = s.claim(value, r.port)
		}
	case "content-length":
		length, parseErr := strconv.ParseUint(value, 10, 62)
		if parseErr != nil || r.hasLength || r.chunked {
			return nil, errFraming
		}
		r.hasLength, r.length = true, int64(length)
	case "transfer-encoding":
		if len(value) != len("chunked") || !strings.EqualFold(value, "chunked") || r.hasLength || r.chunked ||
			r.http10 {
			return nil, errFraming
		}
		r.chunked = true
	case "upgrade":
		r.switches = true
	}
	return headerLine, err
}

// splitHeader returns a header's name in lower case, and its value.
func splitHeader(line []byte) (name, value string, err error) {
	name, value, ok := strings.Cut(string(line), ":")
	if !ok || !isToken(name) {
		return "", "", errHeader
	}
	return strings.ToLower(name), strings.Trim(value, " \t"), nil
}

func (s *Scanner) endHead() (state, error) {
	r := s.request
	// Servers differ on where such a head ends, and so on where its body does.
	if r.bareLF && (r.chunked || r.length > 0) {
		return nil, errLineEnd
	}
	s.pass()
	s.requests++
	if r.chunked {
		return chunkSize, nil
	}
	s.skip = r.length
	return r.next(), nil
}

// next returns the state for what follows the request. The response is not
// read, so whether the server agreed to switch is not known.
func (r request) next() state {
	if r.switches {
		return classify
	}
	return requestLine
}

func isToken(s string) bool {
	for i := range len(s) {
		if !isTokenByte(s[i]) {
			return false
		}
	}
	return s != ""
}
