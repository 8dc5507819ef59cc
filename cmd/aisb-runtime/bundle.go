package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/bytejson"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	configName = "config.json"
	// maxDocument bounds a config.json, a process or a set of resources.
	maxDocument = 16 * spec.MiB
)

// processFlags say how a process is connected, for create, run and exec.
type processFlags struct {
	io       launch.IO
	preserve uint
}

func (f *processFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.io.ConsoleSocket, "console-socket", "", "send the terminal to the Unix socket at `PATH`")
	flags.StringVar(&f.io.PidfdSocket, "pidfd-socket", "", "send the process's pidfd to the Unix socket at `PATH`")
	flags.StringVar(&f.io.PidFile, "pid-file", "", "write the process's pid to `FILE`")
	flags.UintVar(&f.preserve, "preserve-fds", 0, "pass on `N` descriptors, from 3 up")
}

func (f *processFlags) resolve() (launch.IO, error) {
	io := f.io
	for fd := 3; fd < 3+int(f.preserve); fd++ {
		// An inherited descriptor is not close-on-exec; Go's own all are.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			return io, fmt.Errorf("--preserve-fds %d: descriptor %d was not passed to the runtime", f.preserve, fd)
		}
		io.Files = append(io.Files, os.NewFile(uintptr(fd), "preserved"))
	}
	err := absolute(&io.ConsoleSocket, &io.PidfdSocket, &io.PidFile)
	return io, err
}

// bundleFlags are what create and run share.
type bundleFlags struct {
	processFlags
	policy                *policyFlags
	bundle                string
	noPivot, noNewKeyring bool
}

func addBundleFlags(cmd *cobra.Command, door spec.Door) *bundleFlags {
	f := &bundleFlags{}
	cmd.Flags().StringVarP(&f.bundle, "bundle", "b", "", "the `DIR` that holds config.json (default: this one)")
	f.register(cmd)
	cmd.Flags().BoolVar(&f.noPivot, "no-pivot", false, "do not use pivot_root, as on a ramdisk")
	cmd.Flags().BoolVar(&f.noNewKeyring, "no-new-keyring", false, "do not make a session keyring")
	f.policy = addPolicyFlags(cmd, door)
	return f
}

func (g *globals) bundleRequest(door spec.Door, id string, f *bundleFlags) (r launch.Request, err error) {
	bundle, err := filepath.Abs(cmp.Or(f.bundle, "."))
	if err != nil {
		return r, err
	}
	if door == spec.DoorEngine && host.Privileged() && host.IsEngineBundle(bundle) {
		useSystemEnvironment()
	}
	var s specs.Spec
	if err := readDocument(filepath.Join(bundle, configName), &s); errors.Is(err, os.ErrNotExist) {
		return r, fmt.Errorf("%w\n"+
			"hint: name the bundle's directory with --bundle; aisb-runtime spec writes a %s\n"+
			"hint: to run a command with no bundle, use aisb-runtime sandbox", err, configName)
	} else if err != nil {
		return r, err
	}
	return g.request(launch.Request{
		Door: door, Name: id, Detach: f.io.Detach,
		Spec: &s, Bundle: bundle, NoPivot: f.noPivot, NoNewKeyring: f.noNewKeyring,
	}, f.policy)
}

// readDocument decodes a JSON file over v. Its errors give the line, but never
// the text there, which may be a variable's value.
func readDocument[T any](path string, v *T) error {
	data, err := files.ReadAtMost(path, int64(maxDocument))
	if err != nil {
		return err
	}
	return decodeDocument(path, data, v)
}

func decodeDocument[T any](name string, data []byte, v *T) error {
	if spec.Size(len(data)) > maxDocument {
		return fmt.Errorf("%s is larger than the limit of %s", name, maxDocument)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if bytes.IndexByte(data, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text\nhint: save it as UTF-8", name)
	}
	line := func(offset int64) int { return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n")) }
	err := bytejson.Unmarshal(data, v)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && strings.Contains(err.Error(), "max depth") {
		// The limit is encoding/json's.
		return fmt.Errorf("%s:%d: nested deeper than the limit of 10000 levels", name, line(syntax.Offset))
	} else if ok {
		return fmt.Errorf("%s:%d: not valid JSON: %w", name, line(syntax.Offset), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s:%d: %s must be of type %s",
			name, line(mismatch.Offset), cmp.Or(mismatch.Field, "the document"), mismatch.Type)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
