package sniff

import (
	"bytes"
	"strings"
)

// blanks are what some server or other skips before a request, or accepts
// between the words of its first line.
const blanks = " \t\r\n\v\f"

// classify begins a stream, or what follows an Upgrade or a CONNECT. Since a
// stream taken for neither TLS nor HTTP is not looked at again, the states here
// take for those whatever a lenient server might.
func classify(s *Scanner) (state, error) {
	s.protocol = 0
	head := s.buf[s.pos:]
	if head[0] != recordHandshake && head[0] != recordAlert {
		return leadingBlanks, nil
	}
	if len(head) <= recordHeaderLen {
		return nil, nil
	}
	if !looksLikeTLS(head) {
		return opaque, nil
	}
	s.protocol = TLS
	return tlsRecord, nil
}

func opaque(s *Scanner) (state, error) {
	s.skip = Rest
	return opaque, nil
}

func leadingBlanks(s *Scanner) (state, error) {
	if s.advanceWhile(isBlank) {
		return firstWord, nil
	}
	return nil, s.boundFirstLine()
}

func firstWord(s *Scanner) (state, error) {
	if !s.advanceWhile(isTokenByte) {
		return nil, s.boundFirstLine()
	}
	if !isBlank(s.buf[s.pos]) {
		return opaque, nil
	}
	return firstLine, nil
}

func firstLine(s *Scanner) (state, error) {
	if !s.advanceWhile(func(c byte) bool { return c != '\n' }) {
		return nil, s.boundFirstLine()
	}
	line := bytes.TrimLeft(s.buf[s.passed:s.pos], blanks)
	words := splitWords(line)
	// HTTP/0.9 has no version and no headers, but can name a host in its target.
	simple := len(words) > 1 && strings.EqualFold(words[0], "GET") && strings.Contains(words[1], "://") &&
		words[1][0] != '/'
	if !simple && !hasVersion(s.buf[s.passed:s.pos]) {
		return opaque, nil
	}
	s.protocol = HTTP1
	if s.overlong {
		return nil, errTooLong
	}
	s.pos -= len(line)
	return requestLine, nil
}

// boundFirstLine keeps an endless first line from being held: it need not be
// HTTP. Should it end like a request after all, it is refused then.
func (s *Scanner) boundFirstLine() error {
	if s.Held() <= maxHeld {
		return nil
	}
	line := s.buf[s.passed:]
	if words := splitWords(line); hasVersion(line) || len(words) > 0 && strings.EqualFold(words[0], "GET") {
		s.protocol = HTTP1
		return errTooLong
	}
	s.overlong = true
	s.passed = len(s.buf) - len(" HTTP/")
	return nil
}

// hasVersion reports whether a word other than the first starts with "HTTP/".
func hasVersion(line []byte) bool {
	const version = "HTTP/"
	for i := 1; i+len(version) <= len(line); i++ {
		// Servers that split decoded text also count some control and Latin-1 bytes as blank.
		if c := line[i-1]; (c <= ' ' || c > '~') && bytes.EqualFold(line[i:i+len(version)], []byte(version)) {
			return true
		}
	}
	return false
}

// advanceWhile moves over matching bytes, and reports whether it met another.
func (s *Scanner) advanceWhile(match func(byte) bool) bool {
	for s.pos < len(s.buf) && match(s.buf[s.pos]) {
		s.pos++
	}
	return s.pos < len(s.buf)
}

func splitWords(line []byte) []string {
	return strings.FieldsFunc(string(line), func(c rune) bool { return strings.ContainsRune(blanks, c) })
}

func isBlank(c byte) bool { return strings.IndexByte(blanks, c) >= 0 }

func isTokenByte(c byte) bool {
	return '!' <= c && c <= '~' && strings.IndexByte(`"(),/:;<=>?@[\]{}`, c) < 0
}
