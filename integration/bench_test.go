package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A contender is one way to do a benchmark's job. measure does it once.
type contender struct {
	name    string
	measure func() float64
}

// compare lets the contenders take turns, so that the machine's load falls on
// all alike. It reports the median of each, and the ratio of each to the peers.
func compare(b *testing.B, unit string, rounds int, peers []string, contenders ...contender) {
	samples := map[string][]float64{}
	for round := range 1 + rounds {
		for turn := range contenders {
			c := contenders[(round+turn)%len(contenders)]
			if sample := c.measure(); round > 0 { // the first fills the caches
				samples[c.name] = append(samples[c.name], sample)
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for _, c := range contenders {
		line := fmt.Sprintf("%-22s %9.1f %s", c.name, median(samples[c.name]), unit)
		for _, peer := range peers {
			line += fmt.Sprintf("  %5.2f x %s", median(samples[c.name])/median(samples[peer]), peer)
		}
		b.Log(line)
	}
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
