package intercept

import (
	"bytes"
	"crypto/tls"
	"io"
	"net/http"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A gRPC error is one HEADERS frame that ends the stream. Clients look for the status nowhere else.
func TestTrailersOnlyReplyStaysOneFrame(t *testing.T) {
	inspected, direct := inspect(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Length"] = nil
		w.Header().Set("Content-Type", "application/grpc")
		w.Header().Set("Grpc-Status", "5")
	})
	for name, client := range map[string]*http.Client{"inspected": inspected, "direct": direct} {
		transport := client.Transport.(*http.Transport)
		conn := tls.Client(must(transport.DialContext(t.Context(), "", "")), &tls.Config{
			RootCAs: transport.TLSClientConfig.RootCAs, ServerName: target.Name, NextProtos: []string{"h2"},
		})
		defer conn.Close()
		must(io.WriteString(conn, http2.ClientPreface))
		framer := http2.NewFramer(conn, conn)
		must(0, framer.WriteSettings())
		var block bytes.Buffer
		encoder := hpack.NewEncoder(&block)
		// The early flush was a race, so one reply shows little.
		for stream := uint32(1); stream < 1000; stream += 2 {
			block.Reset()
			for _, field := range [][2]string{
				{":method", "POST"},
				{":scheme", "https"},
				{":authority", target.Name},
				{":path", "/a.B/C"},
				{"te", "trailers"},
			} {
				must(0, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
			}
			must(0, framer.WriteHeaders(http2.HeadersFrameParam{
				StreamID: stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true,
			}))
			var reply *http2.HeadersFrame
			for reply == nil {
				reply, _ = must(framer.ReadFrame()).(*http2.HeadersFrame)
			}
			if !reply.StreamEnded() {
				t.Fatalf("%s: the headers of stream %d did not end it", name, stream)
			}
		}
	}
}
