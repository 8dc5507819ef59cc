package main

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func psCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ps [flags] ID [PS-OPTIONS...]",
		Short:   "List a container's processes",
		Example: "  aisb-runtime ps task1 -eo pid,rss,args",
		Args:    arguments(1, -1),
	}
	cmd.Flags().SetInterspersed(false)
	wantsJSON := addFormatFlags(cmd)
	cmd.RunE = g.onContainer(func(c *launch.Container, options []string) error {
		asJSON, err := wantsJSON()
		if err != nil {
			return err
		}
		pids, err := c.Processes()
		if err != nil {
			return err
		}
		if asJSON {
			return printJSONLine(pids)
		}
		return printProcesses(pids, slices.DeleteFunc(options, func(o string) bool { return o == "--" }))
	})
	return cmd
}

// addFormatFlags adds runc's --format, and our --json.
func addFormatFlags(cmd *cobra.Command) (wantsJSON func() (bool, error)) {
	format := cmd.Flags().StringP("format", "f", "table", "`FORMAT`: table or json")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	return func() (bool, error) {
		if *format != "table" && *format != "json" {
			return false, fmt.Errorf("--format %q is neither table nor json", *format)
		}
		return *asJSON || *format == "json", nil
	}
}

// printProcesses prints the rows of the host's ps that are about pids.
func printProcesses(pids []int, options []string) error {
	if len(options) == 0 {
		options = []string{"-ef"}
	}
	output, err := exec.Command("ps", options...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("run ps: %w\n%s", err, output)
	}
	header, rows, _ := strings.Cut(string(output), "\n")
	column := slices.Index(strings.Fields(header), "PID")
	if column < 0 {
		return errors.New("the output of ps has no PID column")
	}
	fmt.Println(header)
	for row := range strings.SplitSeq(rows, "\n") {
		if fields := strings.Fields(row); len(fields) > column {
			if pid, err := strconv.Atoi(fields[column]); err == nil && slices.Contains(pids, pid) {
				fmt.Println(printable(row))
			}
		}
	}
	return nil
}
