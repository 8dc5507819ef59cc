package patch_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/patch"
)

func change(name, old, now string) patch.Change {
	file := func(text string) patch.File {
		return patch.File{Name: name, Mode: 0o644, Size: int64(len(text)), Open: func() (io.ReadCloser, error) {
			return io.NopCloser(strings.NewReader(text)), nil
		}}
	}
	return patch.Change{Old: file(old), New: file(now)}
}

func write(t *testing.T, changes ...patch.Change) string {
	var out strings.Builder
	if err := patch.Write(&out, changes); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

// randomPair returns a text of so many lines, and the same after some edits.
func randomPair(r *rand.Rand, size int) (old, now string) {
	kinds := 1 + r.IntN(4*size+1)
	lines := func(n int) []string {
		lines := make([]string, n)
		for i := range lines {
			lines[i] = fmt.Sprintln(r.IntN(kinds))
		}
		return lines
	}
	join := func(lines []string) string {
		return strings.TrimSuffix(strings.Join(lines, ""), []string{"", "", "\n"}[r.IntN(3)])
	}
	text := lines(size)
	old = join(text)
	for range r.IntN(8) {
		from, most := r.IntN(len(text)+1), 1+r.IntN(1+size/2)
		text = slices.Replace(text, from, min(len(text), from+r.IntN(most)), lines(r.IntN(most))...)
	}
	return old, join(text)
}

func TestGitAppliesIt(t *testing.T) {
	r, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	var changes []patch.Change
	want := map[string]string{}
	for i := range 400 {
		size := r.IntN(60)
		if i < 3 {
			size = 150_000 // more than one window
		}
		old, now := randomPair(r, size)
		if old == now {
			continue
		}
		name := fmt.Sprint("file ", i)
		if err := os.WriteFile(dir+"/"+name, []byte(old), 0o644); err != nil {
			t.Fatal(err)
		}
		changes, want[name] = append(changes, change(name, old, now)), now
	}
	git := exec.Command("git", "apply")
	git.Dir, git.Stdin = dir, strings.NewReader(write(t, changes...))
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, text := range want {
		if got, _ := os.ReadFile(dir + "/" + name); !bytes.Equal(got, []byte(text)) {
			t.Errorf("%s is %.100q, want %.100q", name, got, text)
		}
	}
}

func TestOnlyChangedLinesAreShown(t *testing.T) {
	var old, now strings.Builder
	for i := range 200_000 {
		fmt.Fprintln(&old, i)
		if i%50_000 != 7 {
			fmt.Fprintln(&now, i)
		}
	}
	got := write(t, change("f", old.String(), now.String()))
	const last = "@@ -150005,7 +150002,6 @@\n 150004\n 150005\n 150006\n-150007\n 150008\n 150009\n 150010\n"
	if strings.Count(got, "\n") != 3+4*8 || !strings.HasSuffix(got, last) {
		t.Errorf("got %.2000s", got)
	}
}

func TestGitReadsOnAfterABinaryFile(t *testing.T) {
	git := exec.Command("git", "apply", "--numstat")
	git.Dir = t.TempDir()
	git.Stdin = strings.NewReader(write(t, change("binary", "\x00", "\x00\x01"), change("text", "a\n", "b\n")))
	if out, err := git.CombinedOutput(); string(out) != "-\t-\tbinary\n1\t1\ttext\n" {
		t.Errorf("%v: %s", err, out)
	}
}
