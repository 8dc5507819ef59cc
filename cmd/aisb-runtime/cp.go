package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/transfer"
)

type copyFlags struct {
	*globals
	anyPath bool
	user    string
}

func copyCommand(g *globals) *cobra.Command {
	f := &copyFlags{globals: g}
	cmd := &cobra.Command{
		Use:   "cp [flags] SRC DST",
		Short: "Copy a file or a directory into or out of a running sandbox",
		Long: "Copy between the host and a sandbox's workspace.\n" +
			"One side is ID:PATH, where PATH is relative to the workspace and cannot lead out of it.\n" +
			"As with cp -r, a DST that is a directory gets SRC inside it, and SRC/. copies the content.",
		Example: "  aisb-runtime cp ./tests task1:tests\n  aisb-runtime cp --any-path task1:/logs/report.json .",
		Args:    arguments(2, 2),
		RunE:    func(_ *cobra.Command, args []string) error { return f.copy(args[0], args[1]) },
	}
	cmd.Flags().BoolVar(&f.anyPath, "any-path", false, "take any PATH, as the sandbox's user would")
	cmd.Flags().StringVarP(&f.user, "user", "u", "", "copy as another `USER[:GROUP]` of the sandbox's image")
	return cmd
}

func (f *copyFlags) copy(source, destination string) error {
	if isInSandbox(source) == isInSandbox(destination) {
		return errors.New("exactly one side of cp must be ID:PATH\n" +
			"hint: start a path of the host's that has a colon with ./")
	}
	from, err := f.openEnd(source)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := f.openEnd(destination)
	if err != nil {
		return err
	}
	defer to.Close()
	omitted, err := transfer.Copy(from, to, isInSandbox(source))
	for _, o := range omitted {
		if why := transfer.Describe(from.Given(), o); o.LeadsOut || o.Unreadable {
			err = errors.Join(err, why)
		} else {
			logrus.Warn(why)
		}
	}
	if err != nil {
		return fmt.Errorf("copy %s to %s: %w", source, destination, err)
	}
	return nil
}

// isInSandbox tells ID:PATH from a path of the host's.
func isInSandbox(arg string) bool {
	id, _, found := strings.Cut(arg, ":")
	return found && id != "" && id[0] != '.' && !strings.Contains(id, "/")
}

func (f *copyFlags) openEnd(arg string) (transfer.End, error) {
	if arg == "-" || strings.HasPrefix(arg, "/dev/std") || strings.HasPrefix(arg, "/dev/fd/") {
		return nil, fmt.Errorf("cp copies files, and %s is a stream\n"+
			"hint: pipe through exec, as in exec ID cat FILE or exec ID tar -x", arg)
	}
	if !isInSandbox(arg) {
		return transfer.At(arg)
	}
	id, name, _ := strings.Cut(arg, ":")
	parts := strings.Split(strings.ReplaceAll(name, `\`, "/"), "/")
	leadsOut := name != "" && parts[0] == "" || strings.Index(name, ":") == 1 || slices.Contains(parts, "..")
	if leadsOut && !f.anyPath {
		return nil, fmt.Errorf("%s is refused: an absolute path, or one with .., could lead out of the workspace\n"+
			"hint: write it relative to the workspace, or use --any-path", arg)
	}
	return launch.OpenPath(f.root, id, launch.Path{Name: name, Any: f.anyPath, User: f.user})
}
