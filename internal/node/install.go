package node

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	register "github.com/aisb-runtime/aisb-runtime/internal/tools/install"
)

const (
	// restartOwed exists from before containerd's configuration changes until it has restarted. A reboot counts.
	restartOwed = "/run/aisb-node.restart"

	commandTimeout = 2 * time.Minute
)

func (c Config) runtimePath() string { return filepath.Join(c.BinDir, "aisb-runtime") }

// command runs a program of the node's, and returns its output, or else its complaint.
func command(ctx context.Context, input []byte, args ...string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var complaint strings.Builder
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(input), &complaint, time.Second
	out, err := cmd.Output()
	if err != nil && complaint.Len() > 0 {
		return nil, errors.New(strings.TrimSpace(strings.ReplaceAll(complaint.String(), "aisb-runtime: ", "")))
	}
	return out, err
}

// install puts the runtime on the node. Running gates and monitors keep the file that they were started from.
func install(ctx context.Context, c Config) error {
	changed, err := installBinary(c.Runtime, c.runtimePath())
	if err != nil {
		return fmt.Errorf("install the runtime: %w\nhint: name a writable directory of the node with --bin-dir", err)
	}
	if changed {
		c.Log.Info("installed the runtime", "path", c.runtimePath())
	}
	return configureContainerd(ctx, c, restartOwed)
}

func installBinary(source io.ReaderAt, path string) (changed bool, err error) {
	content := func(f io.ReaderAt) io.Reader { return io.NewSectionReader(f, 0, math.MaxInt64) }
	if installed, err := os.Open(path); err == nil {
		defer installed.Close()
		old, ours := sha256.New(), sha256.New()
		_, oldErr := io.Copy(old, installed)
		_, ourErr := io.Copy(ours, content(source))
		if oldErr == nil && ourErr == nil && bytes.Equal(old.Sum(nil), ours.Sum(nil)) {
			return false, nil
		}
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return false, err
	}
	files.RemovePartial(dir, filepath.Base(path))
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(0o755))
	if err != nil {
		return false, err
	}
	defer pending.Cleanup() //nolint:errcheck // the next start removes what stays
	if _, err := io.Copy(pending, content(source)); err != nil {
		return false, err
	}
	return true, pending.CloseAtomicallyReplace()
}

// configureContainerd registers the runtime or removes it, and restarts containerd if that changes anything.
func configureContainerd(ctx context.Context, c Config, owed string) error {
	o := register.Options{
		Engine: "containerd", Config: c.ContainerdConfig, Binary: c.runtimePath(), Uninstall: c.Uninstall, DryRun: true,
	}
	result, err := register.Run(o)
	if err != nil || !result.Changed && !files.Exists(owed) {
		return err
	}
	if err := os.WriteFile(owed, nil, 0o600); err != nil {
		return err
	}
	o.DryRun = false
	if result, err = register.Run(o); err != nil {
		return err
	}
	c.Log.Info("restarting containerd", "config", result.Config)
	// A restart that is cut short could leave the node with no containerd.
	ctx = context.WithoutCancel(ctx)
	if _, err := command(ctx, nil, c.Restart...); err != nil {
		return errors.Join(
			fmt.Errorf("restart containerd: %w\nhint: name the node's own command with --restart", err),
			rollBack(ctx, c, result))
	}
	return os.Remove(owed)
}

// rollBack gives containerd the configuration that it last ran with.
func rollBack(ctx context.Context, c Config, r register.Result) (err error) {
	switch {
	case !r.Changed:
		return nil
	case r.Backup == "":
		err = os.Remove(r.Config)
	default:
		err = os.Rename(r.Backup, files.Real(r.Config))
	}
	if err != nil {
		return err
	}
	_, err = command(ctx, nil, c.Restart...)
	return err
}

// uninstall undoes all that the agent did to the node. The gates' logs stay.
func uninstall(ctx context.Context, c Config, api *cluster) error {
	if err := api.label(ctx, false); err != nil {
		return err
	}
	if err := awaitNoPods(ctx, c); err != nil {
		return err
	}
	if err := configureContainerd(ctx, c, restartOwed); err != nil {
		return err
	}
	if err := nodePolicy.remove(); err != nil {
		return err
	}
	for _, path := range []string{c.runtimePath(), statePath} {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	c.Log.Info("uninstalled the runtime")
	return nil
}

// awaitNoPods waits while containerd has containers that it could not stop without the runtime.
func awaitNoPods(ctx context.Context, c Config) error {
	type container struct{ Namespace, Pod string }
	var told container
	for files.Exists(c.runtimePath()) {
		out, err := command(ctx, nil, c.runtimePath(), "list", "--json")
		if err != nil {
			return err
		}
		var containers []container
		if err := json.Unmarshal(out, &containers); err != nil {
			return err
		}
		i := slices.IndexFunc(containers, func(c container) bool { return c.Pod != "" })
		if i < 0 {
			break
		}
		if containers[i] != told {
			told = containers[i]
			c.Log.Warn("waiting for a pod of the runtime's to be deleted", "namespace", told.Namespace, "pod", told.Pod)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second):
		}
	}
	return nil
}
