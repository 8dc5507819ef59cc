package launch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

func TestAPolicyForPodsNeedsItsAgentsDir(t *testing.T) {
	check := func(dir string) error {
		return CheckForPods(host.PolicyFile{Path: "/etc/aisb/config.toml", Data: fmt.Appendf(nil, "agents-dir = %q", dir)})
	}
	dir := t.TempDir()
	if err := check(dir); err != nil {
		t.Error(err)
	}
	if err := check(dir + "/absent"); !strings.Contains(fmt.Sprint(err), "the node has no "+dir+"/absent") {
		t.Errorf("got %v", err)
	}
}
