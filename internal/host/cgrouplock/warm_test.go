package cgrouplock

import (
	"strings"
	"testing"
)

func TestStartsContainer(t *testing.T) {
	for line, want := range map[string]bool{
		"sandbox pi": true, "--debug run x": true, "--root /r --log-format=json create --bundle b x": true,
		"": false, "exec box npm run": false, "--debug exec box run": false, "monitor run": false, "gate serve run": false,
	} {
		if got := startsContainer(strings.Fields("aisb-runtime " + line)); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func TestOwnDir(t *testing.T) {
	for list, want := range map[string]string{
		"3:cpu:/c\n2:pids:/a/b\n0::/v2\n": "/sys/fs/cgroup/pids/a/b",
		"0::/user.slice/x.scope\n":        "/sys/fs/cgroup/user.slice/x.scope",
	} {
		if got := ownDir([]byte(list)); got != want {
			t.Errorf("%q: got %s", list, got)
		}
	}
}
