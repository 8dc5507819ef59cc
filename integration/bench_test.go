package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/opencontainers/cgroups"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A contender is one way to do a benchmark's job. measure does it once.
type contender struct {
	name    string
	measure func() float64
}

// compare lets the contenders take turns, so that the machine's load falls on
// all alike. It reports the median of each, and the ratio of each to the peers; and
// the same for the processor time of a turn, which other work on the machine moves less.
func compare(b *testing.B, unit string, rounds int, peers []string, contenders ...contender) {
	samples, costs := map[string][]float64{}, map[string][]float64{}
	for round := range 1 + rounds {
		for turn := range contenders {
			c := contenders[(round+turn)%len(contenders)]
			before := hostCPU(b)
			if sample := c.measure(); round > 0 { // the first fills the caches
				samples[c.name] = append(samples[c.name], sample)
				costs[c.name] = append(costs[c.name], (hostCPU(b)-before).Seconds()*1000)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		columns := func(samples map[string][]float64, unit string) string {
			text := fmt.Sprintf("%9.1f %s", median(samples[c.name]), unit)
			for _, peer := range peers {
				text += fmt.Sprintf("  %5.2f x %s", median(samples[c.name])/median(samples[peer]), peer)
			}
			return text
		}
		b.Logf("%-22s %s  | %s", c.name, columns(samples, unit), columns(costs, "ms of CPU"))
	}
}

// hostCPU returns the processor time that all processes of the test host have used.
func hostCPU(b *testing.B) time.Duration {
	file, format, unit := "/sys/fs/cgroup/cpuacct/cpuacct.usage", "%d", time.Nanosecond
	if cgroups.IsCgroup2UnifiedMode() {
		file, format, unit = "/sys/fs/cgroup/cpu.stat", "usage_usec %d", time.Microsecond
	}
	text, err := os.ReadFile(file)
	lab.Check(b, err)
	var used time.Duration
	_, err = fmt.Sscanf(string(text), format, &used)
	lab.Check(b, err)
	return used * unit
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// asEach runs a benchmark as root and as the ordinary user.
func asEach(b *testing.B, bench func(*testing.B, *lab.User)) {
	b.Run("root", func(b *testing.B) { bench(b, lab.AsRoot(b)) })
	b.Run("user", func(b *testing.B) { bench(b, lab.AsUser(b)) })
}

// timed is a contender that is a command, in milliseconds.
func timed(b *testing.B, u *lab.User, name, program string, args ...string) contender {
	return contender{name, func() float64 {
		// The kernel tears namespaces down in the background; let that finish.
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		lab.Start(b, u.Command(program, args...)).Wait().OK()
		return time.Since(start).Seconds() * 1000
	}}
}

// peers returns the directory of what hack/bench-deps has fetched.
func peers(b *testing.B, u *lab.User) string { return fetched(b, u, "bench", "make bench") }
