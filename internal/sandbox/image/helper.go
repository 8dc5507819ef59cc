package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Verb is the first argument of the helper. An ordinary user can read or remove
// the files of their subordinate ids only in a user namespace, which it runs in.
const Verb = "layers"

// job removes Dir, or with Copy fills it from the layer that comes as a descriptor.
type job struct {
	Dir  string
	Copy bool
	Skip Stamps
}

// Helper does one job.
func Helper() error {
	j, err := reexec.Unpack[job](os.Stdin)
	if err != nil {
		return err
	}
	if !j.Copy {
		return safefs.RemoveAll(j.Dir)
	}
	summary, err := copyLayer(os.NewFile(reexec.FirstFile, "layer"), j.Dir, j.Skip)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(summary)
}

func (j job) inHelper(first spec.User, files ...*os.File) (answer []byte, err error) {
	message, err := bytejson.Marshal(j)
	if err != nil {
		return nil, err
	}
	var complaint bytes.Buffer
	cmd := exec.Cmd{
		Path: "/proc/self/exe", Args: []string{"aisb-runtime", Verb}, Env: confine.UnshareEnv(0, first),
		Stdin: bytes.NewReader(message), Stderr: &complaint, ExtraFiles: files, Dir: "/",
		SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL},
	}
	if answer, err = cmd.Output(); err != nil && complaint.Len() > 0 {
		err = errors.New(strings.TrimSpace(strings.TrimPrefix(complaint.String(), "aisb-runtime: ")))
	}
	return answer, err
}

// RemoveAll removes a directory of the caller's that holds layers, whose files may be a sandbox's users'.
func RemoveAll(dir string) error {
	err := safefs.RemoveAll(dir)
	if err == nil || host.Privileged() {
		return err
	}
	first, lack := host.Subordinates()
	if lack != nil {
		return fmt.Errorf("%w; it may be of other ids, and %w", err, lack)
	}
	_, err = job{Dir: dir}.inHelper(first)
	return err
}
