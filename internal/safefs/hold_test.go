package safefs

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestHoldLosesNoWrite(t *testing.T) {
	// Each acts between the look at a file and its replacement, and returns a wait for its end.
	others := map[string]func(t *testing.T, dir *os.Root, h *Held) (wait func()){
		"nobody": func(*testing.T, *os.Root, *Held) func() { return func() {} },
		"an editor that renames": func(t *testing.T, dir *os.Root, _ *Held) func() {
			must(t, errors.Join(dir.WriteFile("new", []byte("mine"), 0o600), dir.Rename("new", "file")))
			return func() {}
		},
		"a writer in place": func(t *testing.T, dir *os.Root, h *Held) func() {
			done := make(chan error)
			go func() { done <- dir.WriteFile("file", []byte("mine"), 0o600) }()
			for lease := unix.F_RDLCK; lease == unix.F_RDLCK; time.Sleep(time.Millisecond) {
				lease, _ = unix.FcntlInt(h.file.Fd(), unix.F_GETLEASE, 0)
			}
			return func() { must(t, <-done) }
		},
	}
	for name, other := range others {
		for want, act := range map[string]func(*Held) error{"ours": (*Held).Replace, "": (*Held).Remove} {
			t.Run(name, func(t *testing.T) {
				dir, err := os.OpenRoot(t.TempDir())
				must(t, err)
				defer dir.Close()
				must(t, dir.WriteFile("file", []byte("old!"), 0o600))
				must(t, dir.WriteFile(Staged, []byte("ours"), 0o600))
				h, err := Hold(dir, "file")
				must(t, err)
				wait := other(t, dir, h)
				err = act(h)
				h.Close()
				wait()
				if name != "nobody" {
					want = "mine"
				}
				if got, _ := dir.ReadFile("file"); string(got) != want || errors.Is(err, ErrChanged) != (want == "mine") {
					t.Errorf("got %q and %v, want %q", got, err, want)
				}
			})
		}
	}
}

func TestHoldRefusesAFileThatIsOpenForWriting(t *testing.T) {
	dir, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	writer, _ := dir.Create("file")
	if _, err := Hold(dir, "file"); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v while it is open", err)
	}
	writer.Close()
	h, err := Hold(dir, "file")
	if err != nil {
		t.Fatalf("got %v once it is closed", err)
	}
	h.Close()
}
