package repo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestKeySearchRemembersLongTexts(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "cache")
	const key = "ghp_" + "qzVrdQEw2G3XK8sf1LB5nje0pSZRmtUxPgc6" // gitleaks:allow
	long := strings.Repeat("# a comment\n", longText)
	for text, want := range map[string]string{long: long, long + "echo " + key: long + "echo REDACTED"} {
		for _, searches := range []int{1, 0} {
			k, warned := KeySearch{Cache: cache}, false
			got := k.WithoutKeys("hook", []byte(text), func(string) { warned = true })
			if string(got) != want || warned != (text != want) || len(k.unsaved) != searches {
				t.Errorf("got %q, warned is %v, after %d searches", got[len(long):], warned, len(k.unsaved))
			}
			k.Save()
		}
	}
}

func TestReadHook(t *testing.T) {
	large := strings.Repeat("a", LargeFile)
	for content, isRead := range map[string]bool{
		"": true, "\x7fELF\x00": true, "\xff\xfea\x00" + large: true, large + "\x00": true, "\x7fELF\x00" + large: false,
	} {
		name := filepath.Join(t.TempDir(), "hook")
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		f, err := os.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		if text, err := ReadHook(f); err != nil || (text != nil) != isRead || isRead && string(text) != content {
			t.Errorf("%.20q: got %.20q, %v", content, text, err)
		}
		f.Close()
	}
}
