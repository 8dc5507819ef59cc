package sniff

import (
	"bytes"
	"crypto/tls"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

var errEvil = errors.New("evil")

// outcome is what became of a stream.
type outcome struct {
	claims    string // space-separated, or "malformed"
	forwarded string
	err       error
}

// run plays the gate: it scans stream in pieces of the given sizes, skipping
// what needs no check, and refuses evil.test.
func run(stream string, release bool, size func() int) (o outcome) {
	var claims []string
	var forwarded strings.Builder
	s := New(func(t rule.Target) error {
		claims = append(claims, strings.TrimSuffix(t.String(), ":0"))
		if t.Name == "evil.test" {
			return errEvil
		}
		return nil
	})
	for stream != "" && o.err == nil {
		n := min(size(), len(stream))
		var out []byte
		out, o.err = s.Scan([]byte(stream[:n]))
		forwarded.Write(out)
		stream = stream[n:]
		if o.err != nil {
			break
		}
		if release || stream == "" {
			forwarded.Write(s.Release())
		}
		n = int(min(s.Unchecked(), int64(len(stream))))
		forwarded.WriteString(stream[:n])
		stream = stream[n:]
	}
	o.claims, o.forwarded = strings.Join(claims, " "), forwarded.String()
	if errors.As(o.err, new(Malformed)) {
		o.claims = "malformed"
	}
	return o
}

func pieces(n int) func() int { return func() int { return n } }

// clientHello returns the handshake message that crypto/tls sends.
func clientHello(name string) string {
	client, server := net.Pipe()
	defer server.Close()
	go func() { _ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	record := make([]byte, 1<<14)
	n, _ := io.ReadAtLeast(server, record, recordHeaderLen)
	return string(record[recordHeaderLen:n])
}

func records(message string, size int) string {
	var b []byte
	for part := range slices.Chunk([]byte(message), size) {
		b = append(append(b, recordHandshake, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return string(b)
}

// h2 returns a stream with a request for each NAME=VALUE, its headers in two frames.
func h2(fields ...string) string {
	var stream, block bytes.Buffer
	framer, encoder := http2.NewFramer(&stream, nil), hpack.NewEncoder(&block)
	errs := []error{framer.WriteSettings()}
	for i, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		id := uint32(2*i + 1)
		errs = append(errs,
			encoder.WriteField(hpack.HeaderField{Name: ":method", Value: "POST"}),
			encoder.WriteField(hpack.HeaderField{Name: name, Value: value}),
			framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: block.Next(2), PadLength: 3}),
			framer.WriteContinuation(id, true, block.Next(block.Len())),
			framer.WriteData(id, true, []byte(get("body.test"))))
	}
	if err := errors.Join(errs...); err != nil {
		panic(err)
	}
	return http2.ClientPreface + stream.String()
}

func get(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func post(headers, body string) string {
	return "POST / HTTP/1.1\r\nHost: a.test\r\n" + headers + "\r\n\r\n" + body
}

func chunked(body string) string { return post("Transfer-Encoding: Chunked", body) }

// streams lists client streams by the hosts that they name.
func streams() map[string][]string {
	hello, evil, decoy := clientHello("a.test"), get("evil.test"), get("body.test")
	upgrade := post("Upgrade: x", "")
	return map[string][]string{
		"": {
			"ping", "SSH-2.0-x\r\n" + evil, "\x00\x00\x00\x08", "\x16\x01\x00\x00\x07\x00\x00\x00", "\x16",
			"GET key\r\n", "\r\n",
			"GET / HTTP/1.0\r\n\r\n", get(""), records(clientHello(""), 999),
		},
		"a.test": {
			get("A.test."), "GET / HTTP/1.1\nhost:a.test\n\n", records(hello, 9999) + "\x17rest", records(hello, 1),
			upgrade + "\x81\x05hello", upgrade + "ping",
		},
		"a.test:81 b.test":        {get("a.test:81") + "\r\n" + get("b.test")},
		"[::1]:81":                {get("[::1]:81")},
		"a.test:80 a.test:80":     {"GET http://a.test?x HTTP/1.1\r\nHost: a.test\r\n\r\n"},
		"b.test:8443 a.test:8443": {"CONNECT b.test:8443 HTTP/1.1\r\n\r\n" + records(hello, 99)},
		"a.test a.test b.test":    {h2(":authority=a.test", ":authority=a.test", "host=b.test")},
		"evil.test:80":            {"GET hTTp://evil.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n"},
		"evil.test:443":           {"connect evil.test:443 HTTP/1.1\r\n\r\n"},
		"evil.test": {
			evil, "\r\n\n \t" + evil, strings.ToLower(evil), strings.Repeat("X", 999) + evil,
			strings.ReplaceAll(evil, " ", "\t"),
			records(clientHello("EVIL.test"), 7), "\x16\x00" + records(clientHello("evil.test"), 9999)[2:],
		},
		"a.test evil.test": {
			get("a.test") + evil,
			post(fmt.Sprint("Content-Length: ", len(decoy)), decoy) + evil,
			chunked(fmt.Sprintf("%X;a=\"b\"\r\n%s\r\n0\r\nSum: 1\r\n\r\n", len(decoy), decoy)) + evil,
			upgrade + evil, upgrade + h2(":authority=evil.test"), upgrade + records(clientHello("evil.test"), 500),
			h2(":authority=a.test", ":authority=evil.test"),
		},
		"malformed": {
			get("a.test\r\nHost: b.test"), get("a.test\r\n b.test"), get("a.test\rX: y"), get("a.test\x00"),
			get("a.test@b.test"),
			get("a.test b.test"), get("0x7f.1"), post("Host : b.test", ""), "GET / HTTP/1.1 x\r\n",
			"GET / HTTP/1.2\r\n",
			"GET http://b.test/\r\n", "GET b.test/ HTTP/1.1\r\n", "GET http://a.test#@b.test/ HTTP/1.1\r\n",
			get("a.test") + "junk\r\n",
			post("Content-Length: 1\r\nContent-Length: 1", "x"), post("Content-Length: +1", "x"),
			post("Content-Length: 1\nX: y", "x"),
			post("Content-Length: 1\r\nTransfer-Encoding: chunked", ""),
			post("Transfer-Encoding: chunked\r\nContent-Length: 0", ""),
			post("Transfer-Encoding: gzip, chunked", ""), post("Transfer-Encoding: chun\u212aed", ""),
			"POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
			chunked("1\nx"), chunked("1\r\nxy\r\n"), chunked("0x1\r\n"), chunked("1;a=\"\r\n"),
			chunked("10000000000000001\r\n"),
			chunked("0\r\nHost: b.test\r\n\r\n"),
			records(hello+"x", 9999), records("\x02"+hello[1:], 9999), records("\x01\x00\x00\x01x", 9),
			records("\x01\x02\x00\x00", 9),
			"\x15\x03\x01\x00\x02\x01\x5a", "\x16\x03\x01\x00\x00\x16",
			records(strings.Replace(hello, "a.test", "a\x00test", 1), 9999),
			h2(":path=http://b.test/"), h2() + "\x00\x00\x01\x01\x04\x00\x00\x00\x01\xff", prefaceLine + "\r\n" + evil,
		},
	}
}

func TestStreams(t *testing.T) {
	for want, list := range streams() {
		for _, stream := range list {
			for _, o := range []outcome{
				run(stream, false, pieces(1<<15)), run(stream, false, pieces(1)), run(stream, true, pieces(1)),
			} {
				if o.claims != want || !strings.HasPrefix(stream, o.forwarded) ||
					(o.err == nil) != (o.forwarded == stream) {
					t.Errorf("%.90q: named %q, want %q; forwarded %d of %d bytes; %v", stream, o.claims, want,
						len(o.forwarded), len(stream), o.err)
				}
			}
			o := run(stream, false, pieces(1))
			if strings.Contains(want, "evil") &&
				strings.Contains(strings.ToLower(o.forwarded), "evil") {
				t.Errorf("%.90q: the refused name was forwarded", stream)
			}
		}
	}
}

func TestLongInput(t *testing.T) {
	long, spaces := strings.Repeat("x", 3*maxHeld), strings.Repeat(" ", 3*maxHeld)
	for i, c := range []struct{ stream, want string }{
		{long, ""},
		{"say " + long + "\n", ""},
		{post(fmt.Sprint("Content-Length: ", len(long)), long), "a.test"},
		{post("X: "+long[:60000], ""), "a.test"},
		{post("X: "+long, ""), "malformed"},
		{post(strings.Repeat("X: y\r\n", maxHeld), ""), "malformed"},
		{long + get("evil.test"), "malformed"},
		{spaces + get("evil.test"), "malformed"},
		{"PUT /" + long + " HTTP/1.1\r\n", "malformed"},
		{"PUT / HTTP/1.1" + spaces + "\r\n", "malformed"},
		{records("\x01\x00\xff\x00"+long, 1), "malformed"},
	} {
		for _, size := range []int{1, 1000, 1 << 15} {
			if o := run(c.stream, false, pieces(size)); o.claims != c.want || o.err == nil && o.forwarded != c.stream {
				t.Errorf("case %d in pieces of %d: named %q, %v", i, size, o.claims, o.err)
			}
		}
	}
}

func TestSplittingChangesNothing(t *testing.T) {
	var all []string
	for _, list := range streams() {
		all = append(all, list...)
	}
	slices.Sort(all)
	rapid.Check(t, func(t *rapid.T) {
		stream := strings.Join(rapid.SliceOfN(rapid.SampledFrom(all), 1, 3).Draw(t, "parts"), "")
		whole := run(stream, false, pieces(len(stream)))
		split := run(stream, rapid.Bool().Draw(t, "release"), func() int {
			return rapid.IntRange(1, 200).Draw(t, "size")
		})
		if split.claims != whole.claims || whole.forwarded == stream && split.forwarded != stream {
			t.Fatalf("whole: %+v\nsplit: %+v", whole, split)
		}
	})
}

func FuzzScan(f *testing.F) {
	for _, list := range streams() {
		for _, stream := range list {
			f.Add(stream, uint8(3))
		}
	}
	f.Fuzz(func(t *testing.T, stream string, size uint8) {
		stream = stream[:min(len(stream), maxHeld)]
		whole, split := run(stream, false, pieces(maxHeld)), run(stream, size%2 == 0, pieces(int(size)+1))
		if split.claims != whole.claims || !strings.HasPrefix(stream, split.forwarded) {
			t.Errorf("whole: %+v\nsplit: %+v", whole, split)
		}
	})
}
