package sniff

import (
	"bytes"
	"strconv"
)

const errChunk = Malformed("malformed chunked body")

// chunkLine is line for a chunked body, where only CRLF ends one.
func (s *Scanner) chunkLine() (line []byte, ok bool, err error) {
	line, ok, err = s.line()
	if s.request.bareLF {
		return nil, false, errLineEnd
	}
	return line, ok, err
}

func chunkSize(s *Scanner) (state, error) {
	line, ok, err := s.chunkLine()
	if !ok {
		return nil, err
	}
	digits, extension, _ := bytes.Cut(line, []byte(";"))
	size, err := strconv.ParseUint(string(digits), 16, 62)
	// In an open quote, some servers read on past the end of the line.
	if err != nil || bytes.Count(extension, []byte(`"`))%2 != 0 || bytes.ContainsRune(extension, '\\') {
		return nil, errChunk
	}
	s.pass()
	if size == 0 {
		return trailerLine, nil
	}
	s.skip = int64(size)
	return chunkEnd, nil
}

func chunkEnd(s *Scanner) (state, error) {
	line, ok, err := s.chunkLine()
	if !ok {
		return nil, err
	}
	if len(line) > 0 {
		return nil, errChunk
	}
	s.pass()
	return chunkSize, nil
}

func trailerLine(s *Scanner) (state, error) {
	line, ok, err := s.chunkLine()
	if !ok {
		return nil, err
	}
	if len(line) == 0 {
		s.pass()
		return s.request.next(), nil
	}
	name, _, err := splitHeader(line)
	if name == "host" { // some servers merge trailers into the headers
		return nil, errChunk
	}
	return trailerLine, err
}
