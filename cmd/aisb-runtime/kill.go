package main

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func killCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "kill [flags] ID [SIGNAL]",
		Short:   "Send a signal (TERM by default) to a container",
		Example: "  aisb-runtime kill task1 KILL",
		Args:    arguments(1, 2),
	}
	all := cmd.Flags().BoolP("all", "a", false, "signal every process, not just the first")
	cmd.RunE = g.onContainer(func(c *launch.Container, args []string) (err error) {
		sig := unix.SIGTERM
		if len(args) > 0 {
			if sig, err = parseSignal(args[0]); err != nil {
				return err
			}
		}
		return c.Signal(sig, *all)
	})
	return cmd
}

func parseSignal(text string) (unix.Signal, error) {
	if n, err := strconv.ParseUint(text, 10, 7); err == nil {
		return unix.Signal(n), nil
	}
	if sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG")); sig != 0 {
		return sig, nil
	}
	return 0, fmt.Errorf("unknown signal %q\nhint: give a name such as TERM or KILL, or a number", text)
}
