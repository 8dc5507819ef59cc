package git

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// TraceInside is where git logs its errors in a project with read-only files. A merge or a
// rebase that fails on one leaves no sign in the git directory, and the kernel reports none.
const TraceInside = "/run/aisb/git-trace"

// maxTrace is how much of the end of the trace is read, which is some 20,000 commands.
const maxTrace = 8 << 20

// TraceFile returns where a run has that file on the host.
func TraceFile(r *store.Run) string { return filepath.Join(workDir(r), ownFiles, "trace") }

// Trace has git write to [TraceInside].
func (s Settings) Trace() {
	s.Files[settingsFile] += "[trace2]\n\tnormalTarget = " + TraceInside + "\n\tnormalBrief = true\n"
	s.Seeder.isPlain = false
}

// failedWrites returns a notice for each read-only file that git says it could not change.
func (res *Resource) failedWrites(r *store.Run) (notices []string) {
	trace := readErrors(TraceFile(r))
	if len(trace) == 0 {
		return nil
	}
	c := &res.Job.Context
	for _, frozen := range c.Frozen {
		workTree := filepath.Dir(frozen)
		for workTree != c.Project && workTree != "/" && !files.Exists(workTree+"/.git") {
			workTree = filepath.Dir(workTree)
		}
		name, _ := filepath.Rel(workTree, frozen) // both are absolute
		for _, file := range failedOn(trace, name) {
			notices = append(notices, repo.ReadOnlyNotice(file))
		}
	}
	return notices
}

// readErrors returns the errors and warnings in a trace. A run that has no trace has none.
func readErrors(file string) (found []byte) {
	f, err := os.Open(file)
	if err != nil {
		return nil
	}
	defer f.Close()
	_, _ = f.Seek(-maxTrace, io.SeekEnd)                // a shorter one is read from its start
	trace, _ := io.ReadAll(io.LimitReader(f, maxTrace)) // an error costs only a notice
	for line := range bytes.Lines(trace) {
		if bytes.HasPrefix(line, []byte("error ")) {
			found = append(found, line...)
		}
	}
	return found
}

// failedOn returns the files at or below name on which a system call failed. It goes by the
// form "PATH: reason", since the words around that may be translated.
func failedOn(trace []byte, name string) (names []string) {
	const most = 100
	pattern, err := regexp.Compile(`[ '](` + regexp.QuoteMeta(name) + `(?:/[^':\pC]{1,200})?)'?: `)
	if err != nil { // the name is not UTF-8
		return nil
	}
	for _, match := range pattern.FindAllSubmatch(trace, most) {
		names = append(names, string(match[1]))
	}
	return names
}
