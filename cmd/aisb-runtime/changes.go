package main

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/patch"
)

// What undo and review have in common: both take [ID] [--] [PATH...], and show changes.

func prepareForPaths(args []string) error {
	if slices.Contains(args, "") { // an unset variable must not mean "everything"
		return errors.New("an argument is empty\nhint: give an id or a path, or leave it out")
	}
	if os.Geteuid() == 0 {
		return nil
	}
	return confine.Unshare(0) // the sandbox may have left files that their owner cannot read
}

// absolutePaths starts from here, or from the project if that is elsewhere.
func absolutePaths(here, project string, args []string) []string {
	if !files.Within(here, project) {
		here = project
	}
	paths := make([]string, len(args))
	for i, path := range args {
		if paths[i] = filepath.Clean(path); !filepath.IsAbs(path) {
			paths[i] = filepath.Join(here, path)
		} else if !files.Within(paths[i], project) { // $PWD may have a link in it
			paths[i] = filepath.Join(files.Real(filepath.Dir(paths[i])), filepath.Base(path))
		}
	}
	return paths
}

func printPatch(changes []patch.Change) error {
	debug.SetGCPercent(25) // most of the memory is two texts
	if !term.IsTerminal(unix.Stdout) {
		return patch.Write(os.Stdout, changes)
	}
	out := bufio.NewWriter(os.Stdout)
	return errors.Join(patch.Write(&printableLines{out: out}, changes), out.Flush())
}

// printableLines keeps a patch from driving a terminal, which could hide a part of it.
type printableLines struct {
	out  io.Writer
	line []byte
}

func (w *printableLines) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		w.line = append(w.line, part...)
		if !bytes.HasSuffix(part, []byte("\n")) {
			break
		}
		if _, err := io.WriteString(w.out, printable(strings.TrimSuffix(string(w.line), "\n"))+"\n"); err != nil {
			return 0, err
		}
		w.line = w.line[:0]
	}
	return len(text), nil
}
