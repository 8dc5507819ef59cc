//go:build slow

package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowStreamThroughAnInspectedHost(t *testing.T) {
	const pause = 130
	host := "a.test:" + serveAt(t, true, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "before")
		_ = http.NewResponseController(w).Flush()
		time.Sleep(pause * time.Second)
		fmt.Fprintln(w, "after")
	})
	script := "for v in --http1.1 --http2; do curl -sSN $v https://" + host + " & done; wait"
	p := lab.AsUser(t).Start(lab.SandboxArgs(script, "--allow", "GET "+host)...)
	p.Await("before")
	time.Sleep(pause * time.Second) // longer than the lab waits for a process
	p.Wait().OK().Prints("before\nbefore\nafter\nafter\n")
}
