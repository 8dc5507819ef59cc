package checkpoint

import (
	"strings"
	"testing"
)

// A power cut can leave a file at its full length without its content, which no later start would notice.
func TestObjectIsNotFoundBeforeItIsOnTheDisk(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	s, err := Open(t.TempDir())
	check(t, err)
	defer s.Close()
	sum, size, err := s.put(strings.NewReader("content"), 7)
	check(t, err)
	if s.has(sum, size) {
		t.Error("it has its name already")
	}
	check(t, s.commit())
	if !s.has(sum, size) {
		t.Error("it is missing")
	}
}
