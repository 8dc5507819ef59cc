package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func copyCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or a directory into or out of a running sandbox",
		Long: "Copy between the host and a sandbox's workspace.\n" +
			"One side is ID:PATH, where PATH is relative to the workspace and cannot lead out of it.\n" +
			"As with cp -r, a DST that is a directory gets SRC inside it, and SRC/. copies the content.",
		Example: "  aisb-runtime cp ./tests task1:tests\n  aisb-runtime cp task1:out/report.json .",
		Args:    arguments(2, 2),
		RunE: func(_ *cobra.Command, args []string) error {
			if isInSandbox(args[0]) == isInSandbox(args[1]) {
				return errors.New("exactly one side of cp must be ID:PATH\n" +
					"hint: start a path of the host's that has a colon with ./")
			}
			from, err := g.openEnd(args[0])
			if err != nil {
				return err
			}
			defer from.root.Close()
			to, err := g.openEnd(args[1])
			if err != nil {
				return err
			}
			defer to.root.Close()
			if err := copyBetween(from, to); err != nil {
				return fmt.Errorf("copy %s to %s: %w", args[0], args[1], explainCopy(err))
			}
			return nil
		},
	}
}

// isInSandbox tells ID:PATH from a path of the host's.
func isInSandbox(arg string) bool {
	id, _, found := strings.Cut(arg, ":")
	return found && id != "" && id[0] != '.' && !strings.Contains(id, "/")
}

// end is one side of a copy.
type end struct {
	root *os.Root
	// path is within root, and given is how the user wrote it.
	path, given string
	owner       spec.User
	inSandbox   bool
}

func (g *globals) openEnd(arg string) (e end, err error) {
	if !isInSandbox(arg) {
		return openHostEnd(arg)
	}
	id, name, _ := strings.Cut(arg, ":")
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	if name != "" && parts[0] == "" || strings.Index(name, ":") == 1 || slices.Contains(parts, "..") {
		return e, fmt.Errorf("%s is refused: it could lead out of the workspace\n"+
			"hint: write a path relative to the workspace, with no .. and no drive letter", arg)
	}
	c, err := launch.Load(g.root, id)
	if err != nil {
		return e, err
	}
	defer c.Close()
	e = end{path: path.Clean(name), given: name, inSandbox: true}
	e.root, e.owner, err = c.Workspace()
	return e, err
}

// openHostEnd confines the host's side too, to the directory that it names or lies in.
func openHostEnd(arg string) (e end, err error) {
	e = end{path: ".", given: arg, owner: spec.User{UID: uint32(os.Geteuid())}}
	dir, err := filepath.Abs(arg)
	dir = files.Real(dir)
	if err == nil && !files.Exists(dir+"/.") {
		dir, e.path = filepath.Split(dir)
	}
	if err == nil {
		e.root, err = os.OpenRoot(dir)
	}
	return e, err
}

func copyBetween(from, to end) error {
	source, err := from.root.Stat(from.path)
	if err != nil {
		return err
	}
	name := to.path
	switch target, err := to.root.Stat(to.path); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && target.IsDir(), strings.HasSuffix(to.given, "/") && !source.IsDir():
		if base := path.Base(from.given); base != ".." && base != "/" {
			name = path.Join(name, base)
		}
	case err == nil && source.IsDir():
		return errors.New("a directory cannot replace a file")
	}
	omitted, err := safefs.Copy(safefs.Source{Root: from.root, Path: from.path, Contain: from.inSandbox},
		to.root, name, to.owner)
	for _, o := range omitted {
		if o.LeadsOut {
			err = errors.Join(err, fmt.Errorf("the link %s is refused: it leads out of what was copied", o.Path))
		} else {
			logrus.Warnf("%s was not copied: it is a FIFO, a socket or a device", o.Path)
		}
	}
	return err
}

// explainCopy words the error of an [os.Root], which has no other mark.
func explainCopy(err error) error {
	if strings.Contains(err.Error(), "path escapes from parent") {
		return errors.New("refused: a link on the way is absolute, or leads out of the workspace or the destination")
	}
	return err
}
