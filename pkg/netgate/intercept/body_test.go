package intercept

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAnErrorThatQuotesTheKeyIsMasked(t *testing.T) {
	for _, h2 := range []bool{false, true} {
		inspected, direct := inspect(t, h2, func(w http.ResponseWriter, r *http.Request) {
			var out io.Writer = w
			switch accepted := r.Header.Get("Accept-Encoding"); {
			case strings.Contains(accepted, "br"):
				w.Header().Set("Content-Encoding", "br")
			case strings.Contains(accepted, "gzip"):
				w.Header().Set("Content-Encoding", "gzip")
				compressed := gzip.NewWriter(w)
				defer compressed.Close()
				out = compressed
			}
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(out, "no such key: %s.", r.Header.Get("Key"))
		})
		get := func(client *http.Client, header ...string) string {
			response := must(client.Do(request("GET", "/", nil, header...)))
			defer response.Body.Close()
			return response.Header.Get("Content-Encoding") + string(must(io.ReadAll(response.Body)))
		}
		if got := get(direct, "Key", "made-up-value"); got != "no such key: made-up-value." {
			t.Errorf("the control got %q", got)
		}
		for _, accepted := range []string{"identity", "gzip", "br, gzip", "br"} {
			if got := get(inspected, "Key", "stand-in-1", "Accept-Encoding", accepted); got != "no such key: *************." {
				t.Errorf("%s: %q", accepted, got)
			}
		}
	}
}

func TestACompressedStreamIsNotHeldBack(t *testing.T) {
	next := make(chan string)
	defer close(next)
	client, _ := inspect(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusTooManyRequests)
		control, compressed := http.NewResponseController(w), gzip.NewWriter(w)
		_ = control.Flush()
		for event := range next {
			fmt.Fprint(compressed, event)
			_, _ = compressed.Flush(), control.Flush()
		}
	})
	response := must(client.Do(request("GET", "/", nil)))
	defer response.Body.Close()
	for _, step := range [][2]string{{"one\n", "one\n"}, {"a made-", "a "}, {"up-value\n", "*************\n"}} {
		next <- step[0]
		got := make([]byte, len(step[1]))
		if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != step[1] {
			t.Fatalf("after %q: %q, %v", step[0], got, err)
		}
	}
}

func TestMaskingDoesNotDependOnHowABodyIsCut(t *testing.T) {
	const value, standIn = "sk-sk-sk-made-up-value", "sk-aisb-stand-in-12345"
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{value, value[:3], value[:9], value[9:], "x"})).Draw(t, "parts")
		text := strings.Join(parts, "")
		var pieces []io.Reader
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 50)).Draw(t, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		response, found := &http.Response{Body: io.NopCloser(io.MultiReader(pieces...))}, false
		(&swap{back: []string{value, standIn}}).maskBody(response, func() { found = true })
		var got strings.Builder
		must(io.CopyBuffer(&got, response.Body, make([]byte, rapid.IntRange(1, 64).Draw(t, "buffer"))))
		if want := strings.ReplaceAll(text, value, standIn); got.String() != want || found != (want != text) {
			t.Errorf("got %q, want %q; found is %t", &got, want, found)
		}
	})
}
