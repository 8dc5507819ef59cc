package sniff

import (
	"encoding/binary"

	"golang.org/x/crypto/cryptobyte"
)

const (
	recordHeaderLen    = 5
	recordAlert        = 21
	recordHandshake    = 22
	handshakeHeaderLen = 4
	typeClientHello    = 1
	extServerName      = 0

	errHello = Malformed("malformed ClientHello")
)

// looksLikeTLS tells a first record from a binary protocol that happens to
// share its first byte. Some servers ignore the record's version, and some skip
// warning alerts before the ClientHello.
func looksLikeTLS(head []byte) bool {
	length := binary.BigEndian.Uint16(head[3:])
	if head[0] == recordAlert {
		return head[1] < 0x10 && length == 2
	}
	return head[1] == 3 || head[1] < 0x10 && length > 0 && head[recordHeaderLen] == typeClientHello
}

// tlsRecord gathers the ClientHello, which may span any number of records.
func tlsRecord(s *Scanner) (state, error) {
	record := s.buf[s.pos:]
	if len(record) < recordHeaderLen {
		return nil, nil
	}
	end := recordHeaderLen + int(binary.BigEndian.Uint16(record[3:]))
	if record[0] != recordHandshake || end == recordHeaderLen {
		return nil, errHello
	}
	if len(record) < end {
		return nil, nil
	}
	s.pos += end
	s.hello = append(s.hello, record[recordHeaderLen:end]...)
	if len(s.hello) < handshakeHeaderLen {
		return tlsRecord, nil
	}
	switch want := handshakeHeaderLen + int(binary.BigEndian.Uint32(s.hello)&0xffffff); {
	case s.hello[0] != typeClientHello, len(s.hello) > want:
		return nil, errHello
	case want > maxHeld:
		return nil, errTooLong
	case len(s.hello) < want:
		return tlsRecord, nil
	}
	name, ok := serverName(s.hello[handshakeHeaderLen:])
	if !ok {
		return nil, errHello
	}
	s.hello = nil
	if name != "" {
		if _, err := s.claim(name, s.tunnelPort); err != nil {
			return nil, err
		}
	}
	s.skip = Rest
	return opaque, nil
}

// serverName returns the one name in the body of a ClientHello, or "" if it has none.
func serverName(hello cryptobyte.String) (name string, ok bool) {
	var session, suites, compression, extensions cryptobyte.String
	if !hello.Skip(2+32) || // version and random
		!hello.ReadUint8LengthPrefixed(&session) ||
		!hello.ReadUint16LengthPrefixed(&suites) ||
		!hello.ReadUint8LengthPrefixed(&compression) {
		return "", false
	}
	if hello.Empty() {
		return "", true
	}
	if !hello.ReadUint16LengthPrefixed(&extensions) || !hello.Empty() {
		return "", false
	}
	for !extensions.Empty() {
		var kind uint16
		var data, list, host cryptobyte.String
		if !extensions.ReadUint16(&kind) || !extensions.ReadUint16LengthPrefixed(&data) {
			return "", false
		}
		if kind != extServerName {
			continue
		}
		// Servers differ in which of several names they use.
		if name != "" || !data.ReadUint16LengthPrefixed(&list) || !data.Empty() ||
			!list.Skip(1) || !list.ReadUint16LengthPrefixed(&host) || !list.Empty() || host.Empty() {
			return "", false
		}
		name = string(host)
	}
	return name, true
}
