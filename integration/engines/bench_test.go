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

// BenchmarkTask compares a harness's task with the same under Docker and runc: a start, 20 execs and a delete.
// A snapshot of it is compared with docker commit.
func BenchmarkTask(b *testing.B) {
	c := startDocker(b, prepareHost(b, "runc"))
	type harness struct {
		start, exec, keep, end string
		task, snapshot         time.Duration
	}
	ours := &harness{
		start: "aisb-runtime sandbox -d --temp --name task --image " + c.Path("images/busybox.tar"),
		exec:  "aisb-runtime exec task true", keep: "aisb-runtime snapshot task s$$", end: "aisb-runtime delete -f task",
	}
	theirs := &harness{
		start: "docker run -d --name task " + runc + "busybox",
		exec:  "docker exec task true", keep: "docker commit task s$$", end: "docker rm -f task",
	}
	timed := func(script string) time.Duration {
		start := time.Now()
		c.Sh(script).OK()
		return time.Since(start)
	}
	run := func(h *harness) {
		h.task += timed(h.start + " && for i in $(seq 20); do " + h.exec + " || exit; done")
		h.snapshot += timed(h.keep)
		h.task += timed(h.end)
	}
	timed(ours.start + " && " + ours.end) // which unpacks the image
	for b.Loop() {
		run(ours)
		run(theirs)
	}
	b.ReportMetric(float64(ours.task)/float64(b.N), "ns/op")
	b.ReportMetric(float64(ours.task)/float64(theirs.task), "x-docker")
	b.ReportMetric(float64(ours.snapshot)/float64(theirs.snapshot), "x-commit")
}
