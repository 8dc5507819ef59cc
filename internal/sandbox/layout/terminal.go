package layout

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// terminalVariables say which terminal it is, and how to colour. Those that lead to
// a socket, such as TMUX, would have programs call what is not there.
var terminalVariables = []string{
	"TERM", "COLORTERM", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "TERMINAL_EMULATOR",
	"VTE_VERSION", "KONSOLE_VERSION", "XTERM_VERSION", "KITTY_WINDOW_ID", "WT_SESSION",
	"COLORFGBG", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "CLICOLOR_FORCE",
}

const (
	terminfoDir = "/run/aisb/terminfo"
	maxTerminfo = 32 << 10 // as in ncurses
)

// describeTerminal copies in the one entry of terminfo for TERM, unless the sandbox has it
// already. Terminals such as kitty and Ghostty bring their own, and few images have it.
func (s *Sandbox) describeTerminal() {
	name := os.Getenv("TERM")
	if name == "" || strings.Contains(name, "/") {
		return
	}
	dirs := append([]string{os.Getenv("TERMINFO"), filepath.Join(s.Host.Home, ".terminfo")},
		filepath.SplitList(os.Getenv("TERMINFO_DIRS"))...)
	dirs = append(dirs, "/etc/terminfo")
	if s.Policy.Image != "" {
		dirs = append(dirs, "/lib/terminfo", "/usr/share/terminfo")
	}
	for _, dir := range slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) }) {
		if entry := readTerminfo(filepath.Join(dir, name[:1], name)); entry != nil {
			s.files[filepath.Join(terminfoDir, name[:1], name)] = string(entry)
			s.Layout.Env = append(s.Layout.Env, "TERMINFO="+terminfoDir)
			return
		}
	}
}

// readTerminfo returns nil for anything but a compiled entry, so that a link cannot bring in another file.
func readTerminfo(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	entry, err := io.ReadAll(io.LimitReader(f, maxTerminfo))
	if err != nil || !bytes.HasPrefix(entry, []byte{0x1a, 0x01}) && !bytes.HasPrefix(entry, []byte{0x1e, 0x02}) {
		return nil
	}
	return entry
}
