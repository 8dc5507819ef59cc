package review

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProjectIsNotMountedThroughALink(t *testing.T) {
	link := t.TempDir() + "/project"
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Fatal(err)
	}
	if _, err := mappedProject(link, Run{}); !errors.Is(err, unix.ELOOP) {
		t.Errorf("the error is %v", err)
	}
}
