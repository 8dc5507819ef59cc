package integration

import (
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A refusal's fix repeats the path, and JSON takes six bytes for each ampersand.
func TestTheLogStaysReadableAfterALongRequest(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		script := "curl -so /dev/null 'http://a.test/" + strings.Repeat("&", 12000) + "'; curl -s b.test"
		u.Sandbox(script, "--allow", "a.test/docs/**").Fails().Says("request GET a.test:80/&&", "--allow b.test")
		u.Run("gate", "logs").OK().Shows("deny request", "deny dns b.test")
	})
}
