package intercept

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// A short value may be an ordinary word, as the key for a local server often is. It is
// masked only in an error, which is where a server quotes a key.
const minMasked, minMaskedInError = 20, 8

// limitEncodings keeps a server from compressing its reply in a way that [swap.maskBody] cannot read.
// It reports whether it asks for gzip.
func (s *swap) limitEncodings(h http.Header) bool {
	accepted := strings.Join(h["Accept-Encoding"], ",")
	if len(s.back) == 0 || accepted == "" {
		return false
	}
	h.Set("Accept-Encoding", "identity")
	if !strings.Contains(accepted, "gzip") || h.Get("Range") != "" { // a part of a stream cannot be decoded
		return false
	}
	h.Set("Accept-Encoding", "gzip")
	return true
}

// decodeGzip takes that encoding off a reply.
func decodeGzip(r *http.Response) {
	if !strings.EqualFold(r.Header.Get("Content-Encoding"), "gzip") || r.ContentLength == 0 {
		return
	}
	r.Header.Del("Content-Encoding")
	r.Header.Del("Content-Length")
	body := r.Body
	r.ContentLength = -1
	r.Body = &gzipBody{body, sync.OnceValues(func() (*gzip.Reader, error) { return gzip.NewReader(body) })}
}

// withhold replaces the body of an error whose server has compressed it in a way that was not asked for.
func withhold(r *http.Response) {
	const text = "The sandbox's network gate withheld this error's text: it could not be searched for a secret.\n"
	r.Body.Close()
	r.Header.Del("Content-Encoding")
	r.Header.Del("Content-Length")
	r.Header.Set("Content-Type", "text/plain")
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(text)), -1
}

// gzipBody reads nothing before its first Read, since the headers of a stream must not wait for its first event.
type gzipBody struct {
	io.Closer
	open func() (*gzip.Reader, error)
}

func (b *gzipBody) Read(p []byte) (int, error) {
	decoded, err := b.open()
	if err != nil {
		return 0, err
	}
	return decoded.Read(p)
}

// maskBody takes the values out of a reply's body, and calls found at the first. The body keeps its
// length and its framing, so a value whose stand-in has another length becomes asterisks.
func (s *swap) maskBody(r *http.Response, asksForGzip bool, found func()) {
	if len(s.back) == 0 {
		return
	}
	isError := r.StatusCode >= http.StatusBadRequest
	isStream := r.ContentLength < 0 && !isError
	mayHold := !isStream || isText(r.Header.Get("Content-Type"))
	if asksForGzip || isError {
		decodeGzip(r)
	}
	if encoding := r.Header.Get("Content-Encoding"); isError && encoding != "" && encoding != "identity" {
		withhold(r)
	}
	m := &masker{ReadCloser: r.Body, found: sync.OnceFunc(found), isStream: isStream}
	for pair := range slices.Chunk(s.back, 2) {
		value, replacement := pair[0], pair[1]
		if len(value) < minMaskedInError || len(value) < minMasked && !isError {
			continue
		}
		for _, form := range slices.Compact([]string{value, strings.ReplaceAll(value, "/", `\/`)}) { // as PHP writes JSON
			if len(replacement) != len(form) {
				replacement = strings.Repeat("*", len(form))
			}
			m.masks = append(m.masks, mask{[]byte(form), []byte(replacement)})
			if mayHold {
				m.held = max(m.held, len(form)-1)
			}
		}
	}
	if len(m.masks) > 0 {
		r.Body = m
	}
}

func isText(contentType string) bool {
	return slices.ContainsFunc([]string{"text/", "json", "xml", "urlencoded"}, func(part string) bool {
		return strings.Contains(contentType, part)
	})
}

// mask is a value, and a replacement of the same length.
type mask struct{ value, replacement []byte }

// masker replaces values in a body as it is read.
type masker struct {
	io.ReadCloser
	masks []mask
	found func()
	// held is how many bytes wait for the next, in case a value begins among them. To hold only what
	// looks like its start would confirm guesses at it. A stream's reader may be waiting for the end
	// of an event, so of a text only the last word waits, and of any other stream nothing.
	held     int
	isStream bool

	// buffer has what was read and not yet returned, and ready counts what is checked of that.
	buffer []byte
	ready  int
	err    error
}

func (m *masker) Read(p []byte) (int, error) {
	for m.ready == 0 && m.err == nil && len(p) > 0 {
		var n int
		n, m.err = m.ReadCloser.Read(p)
		m.buffer = append(m.buffer, p[:n]...)
		m.replace()
		m.ready = len(m.buffer)
		if !errors.Is(m.err, io.EOF) {
			m.ready = max(m.ready-m.held, 0)
			if m.isStream {
				m.ready += bytes.LastIndexAny(m.buffer[m.ready:], "\r\n \"}]>") + 1
			}
		}
	}
	n := copy(p, m.buffer[:m.ready])
	m.buffer, m.ready = slices.Delete(m.buffer, 0, n), m.ready-n
	if m.ready > 0 {
		return n, nil
	}
	return n, m.err
}

func (m *masker) replace() {
	for _, mask := range m.masks {
		for rest := m.buffer; ; {
			i := bytes.Index(rest, mask.value)
			if i < 0 {
				break
			}
			m.found()
			rest = rest[i+copy(rest[i:], mask.replacement):]
		}
	}
}
