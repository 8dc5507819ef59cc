package gatelog

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") } // the command line overrides it

func logOf(entries ...Entry) string {
	var b strings.Builder
	for _, e := range entries {
		_ = json.NewEncoder(&b).Encode(e) // a Builder cannot fail
	}
	return b.String()
}

func TestRead(t *testing.T) {
	want := New(Connect, "a.test", 443)
	want.Address = netip.MustParseAddr("192.0.2.1")
	for tail, wantErr := range map[string]bool{"": false, `{"v":1,"ti`: false, "junk\n": true, `{"v":2}` + "\n": true} {
		var got []Entry
		var failed bool
		for e, err := range Read(strings.NewReader(logOf(want) + tail)) {
			failed = err != nil
			if !failed {
				got = append(got, e)
			}
		}
		if !slices.Equal(got, []Entry{want}) || failed != wantErr {
			t.Errorf("tail %q: read %v, failed = %v", tail, got, failed)
		}
	}
}

func TestRefusals(t *testing.T) {
	refused, allowed := New(Connect, "a.test", 22), New(Connect, "b.test", 443)
	refused.Reason, refused.Fix = "no rule allows it", "--allow a.test:22"
	allowed.Verdict = Allow
	entries := []Entry{allowed, New(DNS, "1.2.0.192.in-addr.arpa", 0), refused, refused}
	for i := range 50 {
		entries = append(entries, New(DNS, fmt.Sprint("h", i%25), 0))
	}
	lines, err := Refusals(strings.NewReader(logOf(entries...)))
	if err != nil || len(lines) != maxRefusals+1 || lines[1] != "lookup of h0" || lines[maxRefusals] != "and 6 more" ||
		lines[0] != "connection to a.test:22: no rule allows it; to allow it: --allow a.test:22" {
		t.Errorf("got %q, %v", lines, err)
	}
}

func TestOutputIsTerminalSafe(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := New(DNS, rapid.String().Draw(t, "host")+"\x1b[2J\n\u202e", 0)
		lines, err := Refusals(strings.NewReader(logOf(e)))
		if err != nil || len(lines) != 1 ||
			strings.ContainsFunc(e.String()+lines[0], func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Fatalf("%q, %q, %v", e.String(), lines, err)
		}
	})
}

func TestLogIsBounded(t *testing.T) {
	file := tempLog(t)
	w := NewWriter(file)
	long := strings.Repeat("x", 4000)
	write := func(n int, host func(int) string) int64 {
		for i := range n {
			if err := w.Write(New(DNS, host(i), 0)); err != nil {
				t.Fatal(err)
			}
		}
		info, err := file.Stat()
		if err != nil {
			t.Fatal(err)
		}
		return info.Size()
	}
	if size := write(6000, func(int) string { return long }); size < everyLineBytes || size > everyLineBytes+10000 {
		t.Errorf("repeats filled %d bytes", size)
	}
	size := write(2000, func(i int) string { return fmt.Sprint(i, long) })
	if size < firstSeenBytes || size > firstSeenBytes+10000 {
		t.Errorf("new decisions filled %d bytes", size)
	}
	if _, err := file.Seek(0, 0); err != nil {
		t.Fatal(err)
	}
	if lines, err := Refusals(file); err != nil || !strings.HasPrefix(lines[len(lines)-1], "the log is full") {
		t.Errorf("the summary does not say that the log is full: %v", err)
	}
}

func tempLog(t *testing.T) *os.File {
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "log"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return file
}

func entriesIn(t *testing.T, file *os.File) (all []Entry) {
	for e, err := range Read(io.NewSectionReader(file, 0, math.MaxInt64)) {
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, e)
	}
	return all
}

func TestEveryLineCanBeRead(t *testing.T) {
	file, long := tempLog(t), strings.Repeat("&", maxLine)
	e := New(Request, long, 443)
	e.Method, e.Path, e.Rule, e.Reason, e.Error, e.Fix = long, long, long, long, long, long
	if err := NewWriter(file).Write(e); err != nil {
		t.Fatal(err)
	}
	if got := entriesIn(t, file); len(got) != 1 || got[0].Port != 443 || got[0].Rule+got[0].Fix != "" {
		t.Errorf("got %v", got)
	}
}

func TestALogThatFillsOnAFullDiskSaysSo(t *testing.T) {
	broken, file := tempLog(t), tempLog(t)
	broken.Close()
	w := NewWriter(broken)
	w.size = firstSeenBytes - 1
	if w.Write(New(DNS, "a.test", 0)) == nil {
		t.Fatal("the write did not fail")
	}
	w.file = file
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	if got := entriesIn(t, file); len(got) != 2 || got[1].Kind != Full {
		t.Errorf("got %v", got)
	}
}
