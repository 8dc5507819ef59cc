package lab

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
)

// handlers serve the names that tests have taken over.
var handlers sync.Map

// ServeNames has the lab's web servers answer for names with h, until the test ends.
// The names need not be under .test: the host's hosts file leads them to the lab.
func ServeNames(t testing.TB, h http.Handler, names ...string) {
	t.Helper()
	hosts, err := os.ReadFile("/etc/hosts")
	Check(t, err)
	Check(t, os.WriteFile("/etc/hosts", fmt.Appendln(hosts, WebAddr, strings.Join(names, " ")), 0o644))
	for _, name := range names {
		handlers.Store(name, h)
	}
	t.Cleanup(func() {
		for _, name := range names {
			handlers.Delete(name)
		}
		Check(t, os.WriteFile("/etc/hosts", hosts, 0o644))
	})
}
