package sniff

import (
	"bytes"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	prefaceLine    = "PRI * HTTP/2.0"
	prefaceRest    = "\r\nSM\r\n\r\n"
	frameHeaderLen = 9
	// A header table starts at this size; the server may invite a larger one.
	initialTableSize = 4096

	errFrame = Malformed("malformed HTTP/2 headers")
)

// frames is the state of a cleartext HTTP/2 stream.
type frames struct {
	decoder *hpack.Decoder
	inBlock bool // a HEADERS frame awaits its last CONTINUATION
}

func preface(s *Scanner) (state, error) {
	if len(s.buf)-s.pos < len(prefaceRest) {
		return nil, nil
	}
	if !bytes.HasPrefix(s.buf[s.pos:], []byte(prefaceRest)) {
		return nil, errRequestLine
	}
	s.pos += len(prefaceRest)
	s.pass()
	s.frames = &frames{decoder: hpack.NewDecoder(initialTableSize, nil)}
	s.frames.decoder.SetAllowedMaxDynamicTableSize(maxHeld)
	return frame, nil
}

// frame holds a block of headers until it is whole, and skips other frames.
func frame(s *Scanner) (state, error) {
	rest := s.buf[s.pos:]
	if len(rest) < frameHeaderLen {
		return nil, nil
	}
	h, err := http2.ReadFrameHeader(bytes.NewReader(rest))
	if err != nil || h.Type == http2.FramePushPromise || s.frames.inBlock != (h.Type == http2.FrameContinuation) {
		return nil, errFrame
	}
	if h.Type != http2.FrameHeaders && h.Type != http2.FrameContinuation {
		s.pos += frameHeaderLen
		s.pass()
		s.skip = int64(h.Length)
		return frame, nil
	}
	if len(rest) < frameHeaderLen+int(h.Length) {
		return nil, nil
	}
	s.pos += frameHeaderLen + int(h.Length)
	s.frames.inBlock = !h.Flags.Has(http2.FlagHeadersEndHeaders)
	if s.frames.inBlock {
		return frame, nil
	}
	if err := s.judgeBlock(s.buf[s.passed:s.pos]); err != nil {
		return nil, err
	}
	s.pass()
	return frame, nil
}

func (s *Scanner) judgeBlock(block []byte) error {
	framer := http2.NewFramer(nil, bytes.NewReader(block))
	framer.ReadMetaHeaders = s.frames.decoder
	framer.MaxHeaderListSize = maxHeld
	f, err := framer.ReadFrame()
	s.frames.decoder.SetEmitFunc(func(hpack.HeaderField) {}) // lets go of the framer
	headers, ok := f.(*http2.MetaHeadersFrame)
	if err != nil || !ok {
		return errFrame
	}
	if headers.Truncated {
		return errTooLong
	}
	for _, field := range headers.Fields {
		switch {
		case field.Value == "":
		case field.Name == ":authority", field.Name == "host":
			if _, err := s.claim(field.Value, s.tunnelPort); err != nil {
				return err
			}
		case field.Name == ":path" && field.Value[0] != '/' && field.Value != "*":
			return errFrame // a proxy would turn it into an absolute-form target
		}
	}
	return nil
}
