package relay

import "net"

// Stream returns c for code that reads and writes it in the ordinary way. The
// bytes are still counted.
func (c *Conn) Stream() net.Conn { return stream{c.tcp, c} }

type stream struct {
	net.Conn
	counted *Conn
}

func (s stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	s.counted.bytesRead.Add(int64(n))
	return n, err
}

func (s stream) Write(p []byte) (int, error) {
	n, err := s.Conn.Write(p)
	s.counted.bytesWritten.Add(int64(n))
	return n, err
}
