package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// Anyone can name a directory in /var/tmp, and the user pastes the doctor's command into a shell.
func TestDoctorQuotesWhatItSaysToRemove(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("work", "kept")
	u.Write("~/tmp/aisb-selftest-1 work/file", "")
	found := diagnosis(t, u.With("TMPDIR="+u.Path("~/tmp")).Run("doctor", "--json")).Shows("is from a self-test")
	_, rest, _ := strings.Cut(found.Stdout, "unless that still runs: ")
	command, _, _ := strings.Cut(rest, "\n")
	u.Sh(command + "; ls ~/tmp; cat work").OK().Prints("kept")
}
