package main

import (
	"errors"
	"time"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/types"
	"github.com/spf13/cobra"

	"github.com/aisb-runtime/aisb-runtime/internal/launch"
)

func eventsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "events [flags] ID",
		Short:   "Print a container's resource use and out-of-memory events, as JSON lines",
		Example: "  aisb-runtime events --stats task1",
		Args:    arguments(1, 1),
	}
	interval := cmd.Flags().Duration("interval", 5*time.Second, "the `TIME` between two reports")
	once := cmd.Flags().Bool("stats", false, "report once and exit")
	alwaysJSON(cmd)
	cmd.RunE = g.onContainer(func(c *launch.Container, _ []string) error {
		switch status, err := c.Inner().Status(); {
		case err != nil:
			return err
		case status == libcontainer.Stopped:
			return errors.New("container " + c.ID + " is not running")
		case *interval <= 0:
			return errors.New("--interval must be greater than 0")
		case *once:
			return printStats(c)
		}
		return followEvents(c, *interval)
	})
	return cmd
}

func followEvents(c *launch.Container, interval time.Duration) error {
	outOfMemory, err := c.Inner().NotifyOOM()
	for tick := time.Tick(interval); err == nil; {
		select {
		case _, open := <-outOfMemory:
			if !open { // the cgroup is gone
				return nil
			}
			err = printJSONLine(types.Event{Type: "oom", ID: c.ID})
		case <-tick:
			err = printStats(c)
			if status, _ := c.Inner().Status(); status == libcontainer.Stopped {
				return nil
			}
		}
	}
	return err
}

func printStats(c *launch.Container) error {
	stats, err := c.Inner().Stats()
	if err != nil {
		return err
	}
	return printJSONLine(types.Event{Type: "stats", ID: c.ID, Data: runcStats(stats.CgroupStats)})
}

// runcStats puts a cgroup's figures in the shape that runc prints.
func runcStats(in *cgroups.Stats) types.Stats {
	cpu, memory, blkio := in.CpuStats, in.MemoryStats, in.BlkioStats
	usage := func(m cgroups.MemoryData) types.MemoryEntry {
		return types.MemoryEntry{Limit: m.Limit, Usage: m.Usage, Max: m.MaxUsage, Failcnt: m.Failcnt}
	}
	rows := func(entries []cgroups.BlkioStatEntry) (out []types.BlkioEntry) {
		for _, entry := range entries {
			out = append(out, types.BlkioEntry(entry))
		}
		return out
	}
	hugetlb := map[string]types.Hugetlb{}
	for size, h := range in.HugetlbStats {
		hugetlb[size] = types.Hugetlb{Usage: h.Usage, Max: h.MaxUsage, Failcnt: h.Failcnt}
	}
	return types.Stats{
		CPU: types.Cpu{
			Usage: types.CpuUsage{
				Total:        cpu.CpuUsage.TotalUsage,
				Kernel:       cpu.CpuUsage.UsageInKernelmode,
				User:         cpu.CpuUsage.UsageInUsermode,
				Percpu:       cpu.CpuUsage.PercpuUsage,
				PercpuKernel: cpu.CpuUsage.PercpuUsageInKernelmode,
				PercpuUser:   cpu.CpuUsage.PercpuUsageInUsermode,
			},
			Throttling: types.Throttling(cpu.ThrottlingData),
			PSI:        cpu.PSI,
		},
		CPUSet: types.CPUSet(in.CPUSetStats),
		Memory: types.Memory{
			Cache:     memory.Cache,
			Usage:     usage(memory.Usage),
			Swap:      usage(memory.SwapUsage),
			Kernel:    usage(memory.KernelUsage),
			KernelTCP: usage(memory.KernelTCPUsage),
			Raw:       memory.Stats,
			PSI:       memory.PSI,
		},
		Pids: types.Pids{
			Current: in.PidsStats.Current,
			Limit:   in.PidsStats.Limit,
		},
		Blkio: types.Blkio{
			IoServiceBytesRecursive: rows(blkio.IoServiceBytesRecursive),
			IoServicedRecursive:     rows(blkio.IoServicedRecursive),
			IoQueuedRecursive:       rows(blkio.IoQueuedRecursive),
			IoServiceTimeRecursive:  rows(blkio.IoServiceTimeRecursive),
			IoWaitTimeRecursive:     rows(blkio.IoWaitTimeRecursive),
			IoMergedRecursive:       rows(blkio.IoMergedRecursive),
			IoTimeRecursive:         rows(blkio.IoTimeRecursive),
			SectorsRecursive:        rows(blkio.SectorsRecursive),
			PSI:                     blkio.PSI,
		},
		Hugetlb: hugetlb,
	}
}
