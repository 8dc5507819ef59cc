package integration

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/moby/profiles/seccomp"
	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A contender is one way to do a benchmark's job. measure does it once.
type contender struct {
	name    string
	measure func() float64
}

// compare lets the contenders take turns, so that the machine's load falls on
// all alike. It reports the median of each, and its ratio to the first one's.
func compare(b *testing.B, unit string, contenders ...contender) {
	for _, c := range contenders {
		c.measure() // fills the caches
	}
	samples := make([][]float64, len(contenders))
	for round := 0; b.Loop(); round++ {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			samples[i] = append(samples[i], contenders[i].measure())
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		b.ReportMetric(median(samples[i]), c.name+"-"+unit)
		if i > 0 {
			b.ReportMetric(median(samples[i])/median(samples[0]), c.name+"/"+contenders[0].name)
		}
	}
}

func median(samples []float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func BenchmarkStart(b *testing.B) {
	built := os.Getenv("LAB_RUNC")
	if built == "" {
		b.Fatal("LAB_RUNC must name the runc to compare with: use make bench")
	}
	b.Run("root", func(b *testing.B) { compareStarts(b, lab.AsRoot(b), built) })
	b.Run("user", func(b *testing.B) { compareStarts(b, lab.AsUser(b), built) })
}

func compareStarts(b *testing.B, u *lab.User, built string) {
	runc := u.Write("~/runc", u.Read(built))
	lab.Check(b, os.Chmod(runc, 0o755))

	gated := func(s *specs.Spec) {
		s.Process.Args = []string{"true"}
		lab.Annotate("aisb.allow", "a.test")(s)
		if !u.Rootless() {
			memory, pids := int64(1<<30), int64(4096)
			s.Linux.Resources = &specs.LinuxResources{
				Memory: &specs.LinuxMemory{Limit: &memory, Swap: &memory},
				Pids:   &specs.LinuxPids{Limit: &pids},
			}
		}
	}
	plain := u.Bundle("", gated)
	dockers := u.Bundle("", gated, func(s *specs.Spec) {
		if s.Process.Capabilities == nil {
			s.Process.Capabilities = &specs.LinuxCapabilities{}
		}
		var err error
		s.Linux.Seccomp, err = seccomp.GetDefaultProfile(s)
		lab.Check(b, err)
	})

	timed := func(name, program string, args ...string) contender { return timedStart(b, u, name, program, args...) }
	compare(b, "ms",
		timed("runc", runc, "run", "--bundle", dockers, "bench"),
		timed("run", lab.Runtime, "run", "--bundle", plain, "bench"),
		timed("run+profile", lab.Runtime, "run", "--bundle", dockers, "bench"),
		timed("sandbox", lab.Runtime, "sandbox", "--allow", "a.test", "--", "true"),
	)
}

func timedStart(b *testing.B, u *lab.User, name, program string, args ...string) contender {
	return contender{name, func() float64 {
		// The kernel tears namespaces down in the background; let that finish.
		time.Sleep(100 * time.Millisecond)
		start := time.Now()
		lab.Start(b, u.Command(program, args...)).Wait().OK()
		return time.Since(start).Seconds() * 1000
	}}
}

func BenchmarkWorkspace(b *testing.B) {
	for name, logIn := range map[string]func(testing.TB) *lab.User{"root": lab.AsRoot, "user": lab.AsUser} {
		for _, dirs := range []int{1, 1000} {
			b.Run(fmt.Sprintf("%s/%d files", name, 100*dirs), func(b *testing.B) {
				u := logIn(b)
				u.Sh(fmt.Sprintf("git init -q; for d in $(seq %d); do mkdir $d; (cd $d; touch $(seq 100)); done; git add -A; sync", dirs)).OK()
				timed := func(name string, flags ...string) contender {
					return timedStart(b, u, name, lab.Runtime, slices.Concat([]string{"sandbox", "--allow", "a.test"}, flags, []string{"--", "true"})...)
				}
				image := saveImage(b, u, "~/image.tar", busyboxImage(b))
				compare(b, "ms", timed("plain"), timed("review", "--review"), timed("image", "--image", image), timed("temp", "--temp"))
			})
		}
	}
}

func BenchmarkTransfer(b *testing.B) {
	for _, scheme := range []string{"http", "https"} {
		b.Run(scheme, func(b *testing.B) {
			u := lab.AsRoot(b)
			download := func(name string, flags ...string) contender {
				return contender{name, func() float64 {
					r := u.Sandbox("curl -fsS --http1.1 -o /dev/null -w '%{speed_download}' "+scheme+"://a.test/bytes/500000000", flags...).OK()
					bytesPerSecond, err := strconv.ParseFloat(r.Stdout, 64)
					lab.Check(b, err)
					return bytesPerSecond * 8 / 1e9
				}}
			}
			compare(b, "Gbit/s", download("open", "--net", "full"), download("gate", "--allow", "a.test"))
		})
	}
}
