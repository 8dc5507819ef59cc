package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const squidAddr = "127.0.0.1:3128"

// startSquid starts an allowlisting proxy that logs and does not cache.
func startSquid(b *testing.B) {
	u := lab.AsUser(b)
	config := u.Write("~/squid.conf", "http_port "+squidAddr+`
		acl listed dstdomain a.test
		http_access allow listed
		cache deny all
		pid_filename none
		pinger_enable off
		shutdown_lifetime 0 seconds
		access_log stdio:`+u.Path("~/access.log")+"\ncache_log "+u.Path("~/cache.log")+"\n")
	squid := lab.Start(b, u.Command("/usr/sbin/squid", "-N", "-f", config))
	b.Cleanup(func() {
		squid.Signal(syscall.SIGINT)
		squid.Wait()
	})
	lab.Eventually(b, "squid", func() bool {
		conn, err := net.Dial("tcp", squidAddr)
		return err == nil && conn.Close() == nil
	})
}

// threeWays compares a script that prints a figure: with no gate, through squid and through the gate.
func threeWays(b *testing.B, u *lab.User, unit string, scale float64, script func(proxy string) string) {
	way := func(name, proxy string, flags ...string) contender {
		return contender{name, func() float64 {
			figure, err := strconv.ParseFloat(u.Sandbox(script(proxy), flags...).OK().Stdout, 64)
			lab.Seen()
			lab.Check(b, err)
			return figure * scale
		}}
	}
	compare(b, unit, 11, []string{"no gate", "squid"}, way("no gate", "", "--net", "full"),
		way("squid", squidAddr, "--net", "full"), way("gate", "", "--allow", "a.test:*"))
}

// withLoad puts the load generator in u's project.
func withLoad(b *testing.B, u *lab.User) *lab.User {
	lab.Start(b, exec.Command("install", "-m755",
		lab.Build(b, `CGO_ENABLED=0 go build -trimpath -o "$OUT" ./integration/load`)+"/load", u.Path("load"))).Wait().OK()
	return u
}

func BenchmarkTransfer(b *testing.B) {
	startSquid(b)
	u := withLoad(b, lab.AsRoot(b))
	b.Run("relay", func(b *testing.B) {
		threeWays(b, u.For(b), "Gbit/s", 8/1e9,
			func(proxy string) string { return "./load download a.test:80 " + proxy })
	})
	b.Run("curl over TLS", func(b *testing.B) {
		threeWays(b, u.For(b), "Gbit/s", 8/1e9, func(proxy string) string {
			return "curl -fsS --http1.1 -x '" + proxy + "' -o /dev/null -w '%{speed_download}' https://a.test/bytes/500000000"
		})
	})
}

func BenchmarkConnections(b *testing.B) {
	startSquid(b)
	// Or the ports of earlier rounds would still be taken. The setting is the test host's own.
	lab.Check(b, os.WriteFile("/proc/sys/net/ipv4/tcp_max_tw_buckets", []byte("0"), 0))
	u := withLoad(b, lab.AsRoot(b))
	// On port 80 the gate dials once it has read the request, and on port 7 before it answers the handshake.
	for _, port := range []string{"80", "7"} {
		b.Run("port "+port, func(b *testing.B) {
			threeWays(b, u.For(b), "a second", 1,
				func(proxy string) string { return "./load connect a.test:" + port + " " + proxy })
		})
	}
}

// memoryOf returns a line of a file in /proc/PID, in MB.
func memoryOf(b *testing.B, pid int, file, key string) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	lab.Check(b, err)
	var kibibytes float64
	_, value, _ := strings.Cut(string(text), "\n"+key+":")
	_, err = fmt.Sscan(value, &kibibytes)
	lab.Check(b, err)
	return kibibytes * 1024 / 1e6
}

func BenchmarkIdle(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		const sandboxes = 10
		repository(u)
		for i := range sandboxes {
			background(b, u, fmt.Sprint("box", i), "--allow", "a.test")
			u.Run("exec", fmt.Sprint("box", i), "curl", "-sS", "a.test").OK()
		}
		time.Sleep(4 * time.Second)
		var all float64
		for name, command := range map[string]string{"caller": "aisb-runtime sandbox", "gate": "gate serve", "monitor": "aisb-runtime monitor", "init": "init pid1"} {
			var pss float64
			for _, pid := range lab.Running(b, command) {
				pss += memoryOf(b, pid, "smaps_rollup", "Pss") / sandboxes
			}
			b.ReportMetric(pss, name+"-MB")
			all += pss
		}
		b.ReportMetric(all, "all-MB")
		b.ReportMetric(0, "ns/op")
	})
}

func BenchmarkOpenConnections(b *testing.B) {
	asEach(b, func(b *testing.B, u *lab.User) {
		const connections = 5000
		background(b, withLoad(b, u), "box", "--allow", "a.test:7")
		gate := helperOf(b, "gate serve", "box")
		descriptors := func() float64 {
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", gate))
			lab.Check(b, err)
			return float64(len(open))
		}
		before := descriptors()
		u.Start("exec", "box", "./load", "hold", "a.test:7").Await("holding")
		b.ReportMetric((descriptors()-before)/connections, "descriptors-each")
		b.ReportMetric(memoryOf(b, gate, "status", "VmHWM"), "peak-MB")
		b.ReportMetric(0, "ns/op")
	})
}
