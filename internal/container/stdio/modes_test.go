package stdio

import (
	"slices"
	"strings"
	"testing"
)

func TestModesAreUndone(t *testing.T) {
	for output, want := range map[string]string{
		"plain ^[31mred^[m ^[?25h [?1049h":       "",
		"^[?1049h^[?1000;1006h^[?25l":            "^[?1000l^[?1006l^[?1049l^[?25h",
		"^[?1049h^[?2004h^=^[?2004l^>^[?1049l":   "",
		"^[?1049h^[>1u^[>3u^[<u^[>4;2m^=":        "^[<1u^[>4m^>^[?1049l",
		"^[>1u^[<9u^[>4;2m^[>4;0m":               "",
		"^[?10^[?1003h^[?12345h^[?1049$p^[?1004": "^[?1003l",
		"^[?" + strings.Repeat("1;", 99) + "1h":  "",
	} {
		output = strings.ReplaceAll(output, "^", "\x1b")
		for _, size := range []int{1, 3, len(output)} {
			var shown strings.Builder
			tracker := newModeTracker(&shown)
			for piece := range slices.Chunk([]byte(output), size) {
				_, _ = tracker.Write(piece)
			}
			if got := strings.ReplaceAll(string(tracker.undo()), "\x1b", "^"); got != want || shown.String() != output {
				t.Errorf("%q in pieces of %d is shown as %q and undone by %q", output, size, shown.String(), got)
			}
		}
	}
}
