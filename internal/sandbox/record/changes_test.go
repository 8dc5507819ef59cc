package record

import (
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

func TestUnreadDirectoryIsNoPattern(t *testing.T) {
	before := stamps{}
	for _, name := range []string{"*/unseen", "deleted", "src/deleted"} {
		before[files.Name{Path: name}] = stamp{}
	}
	want := []Change{
		{Path: "deleted", Change: "deleted", Type: "file"},
		{Path: "src/deleted", Change: "deleted", Type: "file"},
	}
	if got := compare(before, stamps{}, []string{"*"}); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := compare(before, stamps{}, []string{"."}); len(got) > 0 {
		t.Errorf("nothing could be read, and yet: %v", got)
	}
}
