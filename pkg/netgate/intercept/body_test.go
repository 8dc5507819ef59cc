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
			case strings.Contains(accepted, "br"), r.Header.Get("Always") == "br":
				w.Header().Set("Content-Encoding", "br")
			case strings.Contains(accepted, "gzip"), r.Header.Get("Always") == "gzip":
				w.Header().Set("Content-Encoding", "gzip")
				compressed := gzip.NewWriter(w)
				defer compressed.Close()
				out = compressed
			}
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(out, "no such key: %s.", r.Header.Get("Key"))
		})
		get := func(client *http.Client, header ...string) string {
			response, err := client.Do(request("GET", "/", nil, header...))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			return response.Header.Get("Content-Encoding") + string(must(io.ReadAll(response.Body)))
		}
		if got := get(direct, "Key", "made-up-value"); got != "no such key: made-up-value." {
			t.Errorf("the control got %q", got)
		}
		for _, accepted := range []string{"identity", "gzip", "br, gzip", "br"} {
			got := get(inspected, "Key", "stand-in-1", "Accept-Encoding", accepted)
			if got != "no such key: *************." {
				t.Errorf("%s: %q", accepted, got)
			}
		}
		for unasked, want := range map[string]string{"gzip": "no such key: ***", "br": "withheld"} {
			got := get(inspected, "Key", "stand-in-1", "Accept-Encoding", "identity", "Always", unasked)
			if !strings.Contains(got, want) || strings.Contains(got, "made-up") {
				t.Errorf("%s, unasked: %q", unasked, got)
			}
		}
	}
}

func TestACompressedStreamIsNotHeldBack(t *testing.T) {
	next := make(chan string)
	defer close(next)
	client, _ := inspect(t, true, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.Header().Set("Content-Type", "application/json")
		control, compressed := http.NewResponseController(w), gzip.NewWriter(w)
		_ = control.Flush()
		for event := range next {
			fmt.Fprint(compressed, event)
			_, _ = compressed.Flush(), control.Flush()
		}
	})
	response, err := client.Do(request("GET", "/", nil))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	for _, event := range []string{"one\n", `{"two": 2}`} {
		next <- event
		got := make([]byte, len(event))
		if _, err := io.ReadFull(response.Body, got); err != nil || string(got) != event {
			t.Fatalf("after %q: %q, %v", event, got, err)
		}
	}
}

func TestMaskingDoesNotDependOnHowABodyIsCut(t *testing.T) {
	const value, standIn = "sk-sk-sk-made-up-value", "sk-aisb-stand-in-12345"
	rapid.Check(t, func(t *rapid.T) {
		parts := rapid.SliceOf(rapid.SampledFrom([]string{value, value[:3], value[:9], value[9:], "x", "\n"})).Draw(t, "parts")
		text := strings.Join(parts, "")
		var pieces []io.Reader
		for rest := text; rest != ""; {
			n := rapid.IntRange(1, min(len(rest), 50)).Draw(t, "piece")
			pieces, rest = append(pieces, strings.NewReader(rest[:n])), rest[n:]
		}
		response, found := &http.Response{Body: io.NopCloser(io.MultiReader(pieces...))}, false
		if rapid.Bool().Draw(t, "is a stream") {
			response.ContentLength, response.Header = -1, http.Header{"Content-Type": {"text/event-stream"}}
		}
		(&swap{back: []string{value, standIn}}).maskBody(response, false, func() { found = true })
		var got strings.Builder
		must(io.CopyBuffer(&got, response.Body, make([]byte, rapid.IntRange(1, 64).Draw(t, "buffer"))))
		if want := strings.ReplaceAll(text, value, standIn); got.String() != want || found != (want != text) {
			t.Errorf("got %q, want %q; found is %t", &got, want, found)
		}
	})
}

func TestWhatIsHeldBackConfirmsNoGuess(t *testing.T) {
	const value = "sk-made-up/value-1234"
	firstRead := func(length int64, text string) string {
		response := &http.Response{ContentLength: length, Body: io.NopCloser(strings.NewReader(text))}
		response.Header = http.Header{"Content-Type": {"text/plain"}}
		(&swap{back: []string{value, "stand-in"}}).maskBody(response, false, func() {})
		buf := make([]byte, 100)
		return string(buf[:must(response.Body.Read(buf))])
	}
	padding := strings.Repeat(" ", 30)
	for _, length := range []int64{-1, 100} {
		if right, wrong := firstRead(length, padding+"sk-ma"), firstRead(length, padding+"sk-mb"); len(right) != len(wrong) {
			t.Errorf("a right guess gave %q, and a wrong one %q", right, wrong)
		}
	}
	if got := firstRead(-1, value+` sk-made-up\/value-1234 `); got == "" || strings.Trim(got, "* ") != "" {
		t.Errorf("a stream's event gave %q", got)
	}
}
