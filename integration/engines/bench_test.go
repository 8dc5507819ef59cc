package engines

import (
	"testing"
	"time"
)

// BenchmarkDockerRun compares "docker run" behind the gate with the same under
// a current runc. The two take turns, so that both see the same load.
func BenchmarkDockerRun(b *testing.B) {
	c := startDocker(b, prepareHost(b, "runc"))
	setPolicy(b, allowA)
	timed := func(runtime string) time.Duration {
		start := time.Now()
		c.do("run --rm %s busybox true", runtime).OK()
		return time.Since(start)
	}
	timed(runc)
	timed(aisb)

	var ours, theirs time.Duration
	for b.Loop() {
		ours += timed(aisb)
		theirs += timed(runc)
	}
	b.ReportMetric(float64(ours)/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours)/float64(theirs), "x-runc")
}
