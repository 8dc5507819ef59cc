package main

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

// useSystemEnvironment makes /etc/aisb the only policy and /var/lib/aisb the data directory, for
// this process and its helpers. A daemon's environment is that of whoever happened to start it.
func useSystemEnvironment() {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AISB_") {
			logrus.Warnf("%s sets nothing for root's containers under an engine\nhint: use /etc/aisb/config.toml", name)
			os.Unsetenv(name)
		}
	}
	os.Setenv("HOME", host.HomeOf(0))
	os.Setenv("XDG_CONFIG_HOME", "/etc")
	os.Setenv("XDG_DATA_HOME", filepath.Dir(host.SystemDataDir))
}
