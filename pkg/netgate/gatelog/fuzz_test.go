package gatelog

import (
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	f.Add(`{"v":1,"verdict":"deny","kind":"dns","host":"\u001b[2J\u202e","fix":"--allow a.test"}` + "\n" +
		`{"v":1,"kind":"closed","sent":5}` + "\n{")
	f.Fuzz(func(t *testing.T, log string) {
		lines, _ := Refusals(strings.NewReader(log)) // with an error it still has those before it
		for e, err := range Read(strings.NewReader(log)) {
			if err != nil {
				break
			}
			lines = append(lines, e.String())
		}
		for _, line := range lines {
			if strings.ContainsFunc(line, func(c rune) bool { return c < ' ' || c > '~' }) {
				t.Errorf("%q is not safe for a terminal", line)
			}
		}
	})
}
