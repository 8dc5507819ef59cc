package host

import (
	"os"
	"strings"
)

func sysctl(name string) string {
	data, _ := os.ReadFile("/proc/sys/" + name) // absent is unrestricted
	return strings.TrimSpace(string(data))
}

// UsernsAdvice returns how to lift a restriction that this machine has on an
// ordinary user's namespaces, or "" if it has none that we know.
func UsernsAdvice() string {
	switch {
	case os.Geteuid() == 0:
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		self, _ := os.Executable()
		return "AppArmor restricts user namespaces here; put this line in /etc/apparmor.d/aisb-runtime " +
			"and run sudo systemctl reload apparmor: " +
			`abi <abi/4.0>, profile aisb-runtime "` + self + `" flags=(unconfined) { userns, }`
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are off; turn them on: sudo sysctl kernel.unprivileged_userns_clone=1"
	case sysctl("user/max_user_namespaces") == "0":
		return "user namespaces are off; turn them on: sudo sysctl user.max_user_namespaces=10000"
	}
	return ""
}
