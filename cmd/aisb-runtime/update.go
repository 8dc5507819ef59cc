package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// resourceFlag is one of runc's flags for update.
type resourceFlag struct {
	name, help string
	set        func(r *specs.LinuxResources, text string) error
}

func resourceFlags() []resourceFlag {
	type resources = specs.LinuxResources
	return []resourceFlag{
		{"memory", "the memory limit, or -1 for the default", func(r *resources, s string) error {
			return setSize(&r.Memory.Limit, s)
		}},
		{"memory-reservation", "the soft memory limit", func(r *resources, s string) error {
			return setSize(&r.Memory.Reservation, s)
		}},
		{"memory-swap", "memory plus swap, which stays equal to memory", func(r *resources, s string) error {
			return setSize(&r.Memory.Swap, s)
		}},
		{"pids-limit", "the process limit, or -1 for the default", func(r *resources, s string) error {
			return setNumber(&r.Pids.Limit, s)
		}},
		{"cpu-quota", "microseconds of CPU time in each period", func(r *resources, s string) error {
			return setNumber(&r.CPU.Quota, s)
		}},
		{"cpu-period", "the period, in microseconds", func(r *resources, s string) error {
			return setNumber(&r.CPU.Period, s)
		}},
		{"cpu-burst", "microseconds that may be saved up", func(r *resources, s string) error {
			return setNumber(&r.CPU.Burst, s)
		}},
		{"cpu-share", "the relative weight", func(r *resources, s string) error { return setNumber(&r.CPU.Shares, s) }},
		{"cpu-idle", "1 to run only when the CPU is idle", func(r *resources, s string) error {
			return setNumber(&r.CPU.Idle, s)
		}},
		{"cpu-rt-period", "the real-time period", func(r *resources, s string) error {
			return setNumber(&r.CPU.RealtimePeriod, s)
		}},
		{"cpu-rt-runtime", "the real-time quota", func(r *resources, s string) error {
			return setNumber(&r.CPU.RealtimeRuntime, s)
		}},
		{"cpuset-cpus", "the CPUs to use", func(r *resources, s string) error { r.CPU.Cpus = s; return nil }},
		{"cpuset-mems", "the memory nodes to use", func(r *resources, s string) error { r.CPU.Mems = s; return nil }},
		{"blkio-weight", "the block I/O weight", func(r *resources, s string) error {
			return setNumber(&r.BlockIO.Weight, s)
		}},
		{"l3-cache-schema", "not supported", refuseRDT},
		{"mem-bw-schema", "not supported", refuseRDT},
	}
}

func refuseRDT(*specs.LinuxResources, string) error {
	return errors.New("changing Intel RDT is not supported\nhint: set linux.intelRdt when the container is created")
}

func setSize(field **int64, text string) error {
	if text == "-1" {
		return setNumber(field, text)
	}
	size, err := spec.ParseSize(text)
	*field = new(int64(size))
	return err
}

func setNumber[T int64 | uint64 | uint16](field **T, text string) error {
	n, err := strconv.ParseInt(text, 10, 64)
	*field = new(T(n))
	if err != nil || fmt.Sprint(T(n)) != strconv.FormatInt(n, 10) {
		return fmt.Errorf("%q is not a whole number in range", text)
	}
	return nil
}

func updateCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "update [flags] ID",
		Short:   "Change a container's resource limits, within its policy",
		Example: "  aisb-runtime update --memory 512m task1",
		Args:    arguments(1, 1),
	}
	file := cmd.Flags().StringP("resources", "r", "", "read the changes from a JSON `FILE`, or - for standard input")
	flags := resourceFlags()
	for _, f := range flags {
		cmd.Flags().String(f.name, "", f.help)
	}
	cmd.RunE = g.onContainer(func(c *launch.Container, _ []string) error {
		change := specs.LinuxResources{
			Memory: &specs.LinuxMemory{}, CPU: &specs.LinuxCPU{},
			Pids: &specs.LinuxPids{}, BlockIO: &specs.LinuxBlockIO{},
		}
		for _, f := range flags {
			if given := cmd.Flags().Lookup(f.name); given.Changed {
				if err := f.set(&change, given.Value.String()); err != nil {
					return fmt.Errorf("--%s: %w", f.name, err)
				}
			}
		}
		if err := readResources(*file, &change); err != nil {
			return err
		}
		return c.Update(func(r *specs.LinuxResources) error { return overlay(r, change) })
	})
	return cmd
}

func readResources(path string, r *specs.LinuxResources) error {
	switch path {
	case "":
		return nil
	case "-":
		data, err := io.ReadAll(io.LimitReader(os.Stdin, int64(maxDocument)+1))
		if err != nil {
			return err
		}
		return decodeDocument("standard input", data, r)
	}
	return readDocument(path, r)
}

// overlay copies onto r what change states. Engines send 0 for "as it is".
func overlay(r *specs.LinuxResources, change specs.LinuxResources) error {
	if m := change.Memory; m != nil {
		//nolint:staticcheck // engines still send them
		dropZero(&m.Limit, &m.Reservation, &m.Swap, &m.Kernel, &m.KernelTCP)
	}
	if cpu := change.CPU; cpu != nil {
		dropZero(&cpu.Quota, &cpu.RealtimeRuntime)
		dropZero(&cpu.Period, &cpu.Shares, &cpu.RealtimePeriod)
	}
	if change.Pids != nil {
		dropZero(&change.Pids.Limit)
		if change.Pids.Limit == nil {
			change.Pids = nil
		}
	}
	// What is unset is left out of the JSON, and so is left alone by decoding it.
	data, err := json.Marshal(change)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, r)
}

func dropZero[T int64 | uint64](fields ...**T) {
	for _, field := range fields {
		if *field != nil && **field == 0 {
			*field = nil
		}
	}
}
