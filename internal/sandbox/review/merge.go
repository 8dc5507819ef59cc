package review

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/checkpoint"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// merge joins what both sides did to a file since it was as was says. If that is
// not clean, the result has conflict markers. It is nil if they are not both text.
func (r *Review) merge(it *item, was state) (result *file, clean bool, err error) {
	if it.inGit || it.host.Kind != File || it.layer.Kind != File {
		return nil, false, nil
	}
	host, err := it.host.whole()
	if err != nil {
		return nil, false, err
	}
	layer, err := it.layer.whole()
	if err != nil {
		return nil, false, err
	}
	mode, modeIsClean := pick(was.Mode, host.Mode, layer.Mode)
	switch sum, ok := pick(was.Sum, host.Sum, layer.Sum); {
	case ok && sum == host.Sum:
		result, clean = new(*it.host), true
	case ok:
		result, clean = new(*it.layer), true
	default:
		if result, clean, err = r.mergeText(it, was); result == nil {
			return nil, false, err
		}
	}
	if clean && !modeIsClean { // there would be nothing to mark
		return nil, false, nil
	}
	result.Mode = mode
	return result, clean, nil
}

// pick returns the value that one side has changed, and whether the other agrees or has left it.
func pick[T comparable](base, host, layer T) (T, bool) {
	if layer == base {
		return host, true
	}
	return layer, host == base || host == layer
}

func (r *Review) mergeText(it *item, was state) (result *file, clean bool, err error) {
	host, hostIsText, hostErr := it.host.side("host").Text()
	layer, layerIsText, layerErr := it.layer.side("sandbox").Text()
	if err := errors.Join(hostErr, layerErr); err != nil || !hostIsText || !layerIsText {
		return nil, false, err
	}
	original, known := r.original(was)
	if !known {
		original, known = r.committed(it, was)
	}
	merged, clean, err := mergeFile(repo.FindProgram(r.Project()), host, original, layer)
	if merged == nil || clean && !known {
		return nil, false, err
	}
	result = &file{state: state{Kind: File, Size: int64(len(merged))}, data: merged}
	_, err = result.whole()
	return result, clean, err
}

// original returns the content of a base, if a checkpoint has it.
func (r *Review) original(was state) (text []byte, ok bool) {
	var sum checkpoint.Sum
	if was.Kind != File || sum.UnmarshalText([]byte(was.Sum)) != nil {
		return nil, false
	}
	text, err := checkpoint.Read(r.Project(), sum)
	return text, err == nil
}

// mergeFile has git merge three texts, far from any repository. It returns nil where git cannot, or is missing.
func mergeFile(git string, host, original, layer []byte) (merged []byte, clean bool, err error) {
	if git == "" {
		return nil, false, nil
	}
	out := bytes.NewBuffer([]byte{})
	cmd := exec.Command(git, "merge-file", "-p", "-L", "host", "-L", "base", "-L", "sandbox")
	cmd.Dir, cmd.Env, cmd.Stdout = "/", []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_DIR=" + os.DevNull}, out
	for i, text := range [][]byte{host, original, layer} {
		fd, err := unix.MemfdCreate("merge", unix.MFD_CLOEXEC)
		if err != nil {
			return nil, false, os.NewSyscallError("memfd_create", err)
		}
		f := os.NewFile(uintptr(fd), "merge")
		defer f.Close()
		if _, err := f.Write(text); err != nil {
			return nil, false, err
		}
		cmd.Args, cmd.ExtraFiles = append(cmd.Args, fmt.Sprint("/proc/self/fd/", 3+i)), append(cmd.ExtraFiles, f)
	}
	const mostConflicts = 127 // the exit status is their number
	if err := cmd.Run(); cmd.ProcessState == nil {
		return nil, false, fmt.Errorf("merge with %s: %w", git, err)
	}
	if status := cmd.ProcessState.ExitCode(); status < 0 || status > mostConflicts {
		return nil, false, nil
	}
	return out.Bytes(), cmd.ProcessState.Success(), nil
}

// CanMark reports whether a conflict can be written to its file with markers.
func (c Change) CanMark() bool { return c.Conflict && c.marked != nil }

// WithMarkers returns the change with its conflicts marked in the file, if they can be.
func (c Change) WithMarkers() Change {
	if c.CanMark() {
		c.result, c.Conflict, c.Marked = c.marked, false, true
	}
	return c
}

// Forced returns the change with the sandbox's version in place of a merge.
func (c Change) Forced() Change {
	c.result, c.Merged = c.layer, false
	return c
}

// catchUp brings into the layer what the host has changed in the files that merge.
// A run that saw the old content would revert the host's commits with its next.
func (r *Review) catchUp(changes []Change) {
	for _, c := range changes {
		if !c.Merged {
			continue
		}
		err := safefs.In(c.layer.root, c.layer.path, func(dir *os.Root, name string) error {
			return safefs.Replace(dir, name, func(f *os.File) error { return c.result.copyTo(f, c.layer.info) })
		})
		if err == nil { // or else it is merged when it is applied
			r.base[files.Name{Path: c.abs}] = c.host.state
		}
	}
}

func (f *file) copyTo(to *os.File, owner fs.FileInfo) error {
	content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	if _, err := to.ReadFrom(content); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := to.Chown(int(safefs.Stat(owner).Uid), int(safefs.Stat(owner).Gid)); err != nil {
			return err
		}
	}
	return to.Chmod(f.Mode)
}
