// Command aisb-runtime is an OCI runtime for AI agents and other code that you
// do not trust with your account.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/timer"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/guard"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/image"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/transfer"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

const version = "0.1.0"

// Keeping main on the first thread lets it drop privileges and exec there, and
// keeps goroutines that enter namespaces off the thread that /proc shows.
func init() { runtime.LockOSThread() }

// exitStatus ends the program with a status, and without a message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// failureStatus has the verbs for which 1 means something other than our failure.
var failureStatus = map[string]int{
	"sandbox": pid1.StatusFailed, "wait": pid1.StatusFailed, "exec": 255,
	"check": 2, "lint": 2, "verify": 2, "selftest": 2,
}

func main() {
	logrus.SetFormatter(plainFormat{})
	status, err := dispatch(os.Args[1:])
	if quiet, ok := errors.AsType[exitStatus](err); ok {
		status = int(quiet)
	} else if err != nil {
		logrus.Error(err)
	}
	os.Exit(status)
}

func dispatch(args []string) (status int, err error) {
	// These are our own processes, which need none of the command line.
	switch {
	case len(args) == 1 && args[0] == "init":
		debug.SetGCPercent(-1) // it ends in an exec
		libcontainer.Init()
	case len(args) == 1 && args[0] == timer.Verb:
		return timer.Run()
	case len(args) == 1 && args[0] == image.Verb:
		return statusOf(image.Helper())
	case len(args) > 1 && args[0] == transfer.Verb:
		return statusOf(transfer.Serve(args[1:]))
	case len(args) == 1 && args[0] == guard.Verb:
		return statusOf(guard.Cover())
	case len(args) == 2 && args[0] == monitor.Verb:
		reexec.Rename()
		return statusOf(launch.Monitor())
	case len(args) == 3 && args[0] == "gate" && args[1] == "serve":
		reexec.Rename()
		return statusOf(gate.Serve())
	case len(args) > 1 && args[0] == probe.Verb:
		return statusOf(probe.Run(args[1:]))
	}
	debug.SetGCPercent(300) // a start then needs no collection
	cmd, err := rootCommand().ExecuteC()
	if err != nil {
		status = max(1, failureStatus[cmd.Name()])
	}
	return status, err
}

func statusOf(err error) (int, error) {
	if err != nil {
		return 1, err
	}
	return 0, nil
}

// toolCommands are the verbs of a build that is not released.
var toolCommands []*cobra.Command

func rootCommand() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "aisb-runtime",
		Short: "Run a command without handing it your machine",
		Long: "aisb-runtime runs a command, an OCI bundle or an engine's container with no privileges,\n" +
			"bounded resources, and a network that reaches only the hosts you list.",
		Example:           "  aisb-runtime sandbox --allow example.com -- make test",
		Version:           versionText(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: g.setUp,
	}
	root.SetVersionTemplate("aisb-runtime version {{.Version}}\n")
	root.SetFlagErrorFunc(explainFlag)
	g.register(root.PersistentFlags())

	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
			root.AddCommand(cmd)
		}
	}
	group("own", "Commands:",
		sandboxCommand(g), inspectCommand(g), gateCommand(g), homeCommand(g), loginCommand(g),
		undoCommand(), reviewCommand(), copyCommand(g), waitCommand(g), logsCommand(g), snapshotCommand(g),
		imageCommand(), recordCommand(), selftestCommand(),
		doctorCommand(g), lintCommand(g), installCommand(g), hookCommand(g),
	)
	group("oci", "OCI commands, as in runc:",
		runCommand(g), createCommand(g), startCommand(g), stateCommand(g), killCommand(g), deleteCommand(g),
		execCommand(g), psCommand(g), pauseCommand(g), resumeCommand(g), updateCommand(g), eventsCommand(g),
		listCommand(g), specCommand(), featuresCommand(),
	)
	root.AddCommand(refusedCommand("checkpoint"), refusedCommand("restore"), podsCommand())
	root.AddCommand(toolCommands...)
	addBuiltins(root)
	return root
}

// addBuiltins adds cobra's own verbs, with the examples that they lack.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Example = "  aisb-runtime help sandbox"
		case "completion":
			cmd.Example = "  aisb-runtime completion bash"
			for _, shell := range cmd.Commands() {
				shell.Example = "  " + shell.CommandPath()
			}
		}
	}
}

func versionText() string {
	return fmt.Sprintf("%s\nspec: %s\nlibcontainer: %s\ngo: %s",
		version, specs.Version, libcontainerVersion(), runtime.Version())
}

func libcontainerVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "github.com/opencontainers/runc" {
				return module.Version
			}
		}
	}
	return "unknown"
}

func refusedCommand(verb string) *cobra.Command {
	return &cobra.Command{
		Use: verb, Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return fmt.Errorf("%s is not supported: a restored container would bring its own network and privileges",
				verb)
		},
	}
}

// parentCommand returns a verb that only has others below it, and their first examples.
func parentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: noSuchCommand,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	var examples []string
	for _, child := range children {
		first, _, _ := strings.Cut(child.Example, "\n")
		examples = append(examples, first)
	}
	cmd.Example = strings.Join(examples, "\n")
	cmd.AddCommand(children...)
	return cmd
}

// noSuchCommand refuses an argument of a parent verb, which cobra has matched with none of its children.
func noSuchCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	var names []string
	for _, child := range cmd.Commands() {
		names = append(names, child.Name())
	}
	return fmt.Errorf("%s has no command %q\nhint: it has %s", cmd.Name(), args[0], strings.Join(names, ", "))
}
