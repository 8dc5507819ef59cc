package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/rootfs"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// maxStream bounds each of stdout and stderr.
const maxStream = 256 * spec.MiB

// Draft is a record in the making, in a directory that no sandbox sees.
type Draft struct{ Dir string }

// Start is what is known when a run starts.
type Start struct {
	Manifest Manifest `json:"manifest"`
	// Key is the path of the signing key.
	Key string `json:"key"`
	// Workspace is the host's path of the workspace, if it has one.
	Workspace string `json:"workspace,omitempty"`
	// Skip has patterns for the paths in the workspace that are not recorded.
	Skip []string `json:"skip,omitempty"`
	// Inside is the workspace's path in a sandbox, which may start in a directory below it.
	Inside string `json:"-"`
	// Layer is set with an image. InLayer is the workspace's path, if it lies in that.
	Layer   *rootfs.Layer `json:"layer,omitempty"`
	InLayer string        `json:"inLayer,omitempty"`
}

func (d Draft) content(name string) string { return filepath.Join(d.Dir, "content", name) }
func (d Draft) startPath() string          { return filepath.Join(d.Dir, "start.json") }
func (d Draft) beforePath() string         { return filepath.Join(d.Dir, "before.json") }
func (d Draft) layerPath() string          { return filepath.Join(d.Dir, "layer.json") }

// Check refuses a place where a record could not be published.
func Check(destination string) error {
	if entries, err := os.ReadDir(destination); len(entries) > 0 || errors.Is(err, unix.ENOTDIR) {
		return fmt.Errorf("record: %s is in use\n"+
			"hint: name a directory that is new or empty; a record is never overwritten", destination)
	}
	parent := filepath.Dir(files.Real(destination))
	for !files.Exists(parent) && parent != "/" {
		parent = filepath.Dir(parent)
	}
	if err := unix.Access(parent, unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("record: cannot write in %s: %w\nhint: name a directory that you can make", parent, err)
	}
	return nil
}

// Make makes the draft's directory.
func (d Draft) Make() error { return os.MkdirAll(d.content(""), 0o700) }

// Begin notes the start, and what the workspace holds if it is not nil. Only a
// draft that has begun is published.
func (d Draft) Begin(s Start, workspace *os.Root) error {
	if _, err := loadKey(s.Key); err != nil {
		return err
	}
	if workspace != nil {
		before, _ := survey(workspace, s.Skip)
		if err := files.WriteJSON(d.beforePath(), before); err != nil {
			return err
		}
	}
	if s.Layer != nil {
		l, err := openLayer(s.Layer)
		if err != nil {
			return err
		}
		defer l.upper.Close()
		before, _, _ := l.survey()
		if err := files.WriteJSON(d.layerPath(), before); err != nil {
			return err
		}
	}
	s.Manifest.Version, s.Manifest.Started = Version, time.Now().UTC()
	return files.WriteJSON(d.startPath(), s)
}

// SetLimits notes the limits that are in force from now on.
func (d Draft) SetLimits(limits spec.Limits) error {
	s, err := files.ReadJSON[Start](d.startPath())
	if err != nil {
		return err
	}
	s.Manifest.Policy.Limits = limits
	return files.WriteJSON(d.startPath(), s)
}

// Stream returns a writer for "stdout" or "stderr". It never fails, since the
// run goes on: the manifest says what was lost.
func (d Draft) Stream(name string) io.Writer {
	return openStream(d.content(name), filepath.Join(d.Dir, name+lostSuffix))
}

func openStream(path, lost string) io.Writer {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	s := &stream{file: f, left: int(maxStream), lost: lost}
	if err != nil {
		s.cut()
	}
	return s
}

// lostSuffix marks a stream as cut short, by a name alone: the disk may be full.
const lostSuffix = ".lost"

type stream struct {
	file *os.File
	left int
	lost string
}

func (s *stream) Write(p []byte) (int, error) {
	if s.file != nil {
		n, _ := s.file.Write(p[:min(len(p), s.left)]) // a short count tells
		s.left -= n
		if n < len(p) {
			s.cut()
		}
	}
	return len(p), nil
}

func (s *stream) cut() {
	s.file.Close()
	s.file = nil
	_ = os.WriteFile(s.lost, nil, 0o600) // if even that fails, so will the manifest
}

// Finish completes, signs and publishes a draft that has begun, once no process
// of the run is left. workspace may be nil. It can be repeated.
func (d Draft) Finish(end Ending, gateLog string, workspace *os.Root) (notices []string, err error) {
	s, err := files.ReadJSON[Start](d.startPath())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !files.Exists(d.content("")) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if !files.Exists(d.content(signatureName)) {
		if err := d.complete(s, end, gateLog, workspace); err != nil {
			return nil, err
		}
	}
	if notices, err = publish(d.content(""), s.Manifest.Policy.Record); err != nil {
		return notices, err
	}
	return notices, os.Remove(d.startPath())
}

// Rescue moves what there is of a record that could not be finished.
func (d Draft) Rescue(to string) error { return os.Rename(d.content(""), to) }

func (d Draft) complete(s Start, end Ending, gateLog string, workspace *os.Root) error {
	key, err := loadKey(s.Key)
	if err != nil {
		return err
	}
	m := s.Manifest
	m.Ending, m.Signer, m.Changes, m.Incomplete = end, authorized(key.PublicKey()), []Change{}, []string{}
	for _, name := range streamNames {
		if files.Exists(filepath.Join(d.Dir, name+lostSuffix)) {
			m.Incomplete = append(m.Incomplete, cutShort(name))
		}
	}
	log, err := os.ReadFile(gateLog)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil && m.Policy.Net.Gated() {
		m.Incomplete = append(m.Incomplete, "the gate's log is missing: it was removed before the record was finished")
	}
	if err := os.WriteFile(d.content(gateLogName), log, 0o600); err != nil {
		return err
	}
	if err := errors.Join(safefs.RemoveAll(d.content(changesName)), safefs.RemoveAll(d.content(rootName))); err != nil {
		return err
	}
	if workspace == nil && s.Workspace != "" {
		if workspace, err = os.OpenRoot(s.Workspace); err == nil {
			defer workspace.Close()
		}
	}
	room := budget(max(minBudget, m.Policy.Limits.Disk))
	if err := d.addChanges(&m, workspace, s.Skip, &room); err != nil {
		return err
	}
	if s.Layer != nil {
		if err := d.addLayer(&m, s, &room); err != nil {
			return err
		}
	}
	if m.Version > 1 { // or else the last release began it
		m.Execs = []Exec{}
		if err := d.addExecs(&m); err != nil {
			return err
		}
	}
	var text bytes.Buffer
	if err := bytejson.Encode(&text, m, "  "); err != nil {
		return err
	}
	if err := os.WriteFile(d.content(manifestName), text.Bytes(), 0o600); err != nil {
		return err
	}
	return seal(d.content(""), key)
}
