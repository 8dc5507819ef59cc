package install

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/tomledit"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	podmanVendorConfig = "/usr/share/containers/containers.conf"
	podmanSystemConfig = "/etc/containers/containers.conf"
)

// podman shows a runtime's own error only if the runtime is in this list.
var supportsJSON = tomledit.Key{"engine", "runtime_supports_json"}

func podmanConfig() (string, error) {
	if os.Geteuid() == 0 {
		return podmanSystemConfig, nil
	}
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "containers", "containers.conf"), err
}

// CheckPodmanPolicy fails if the user's policy is not where a runtime that podman starts will look for it.
func CheckPodmanPolicy() error {
	own, usual := filepath.Dir(host.UserConfigFile()), filepath.Join(host.Home(), ".config/aisb")
	if os.Geteuid() == 0 || files.Real(own) == files.Real(usual) {
		return nil
	}
	return fmt.Errorf("podman does not pass XDG_CONFIG_HOME on, so its containers take no policy from %s\n"+
		"hint: make %s a link to that directory", own, usual)
}

func editPodman(text string, o Options) (string, error) {
	d, err := tomledit.Parse(text)
	if err != nil {
		return "", err
	}
	entry, inherited := tomledit.Key{"engine", "runtimes", name}, inheritedList(podmanLayers(), o.Config)
	if !o.Uninstall {
		d.AddItem(supportsJSON, name, inherited)
		d.Set(entry, tomledit.Array(o.Binary))
		return d.Text()
	}

	if runtime, _ := tomledit.Get[string](d, tomledit.Key{"engine", "runtime"}); runtime == name {
		return "", errIsDefault("engine.runtime")
	}
	d.Remove(entry)
	if items, _ := d.List(supportsJSON); slices.Equal(items, append([]string{name}, inherited...)) {
		d.Remove(supportsJSON)
	}
	d.RemoveItem(supportsJSON, name)
	return d.Text()
}

// podmanLayers lists the host's files in the order in which podman reads them.
func podmanLayers() []string {
	dropIns, _ := filepath.Glob(podmanSystemConfig + ".d/*.conf") // fails only for a bad pattern
	return append([]string{podmanVendorConfig, podmanSystemConfig}, dropIns...)
}

// inheritedList returns the other runtimes that supportsJSON lists when config
// does not set it. Setting it replaces that list, so they have to be repeated.
func inheritedList(layers []string, config string) []string {
	list := []string{"crun", "runc", "kata", "runsc", "youki", "krun", "ocijail"} // built into podman
	for _, layer := range layers {
		if layer == config {
			break
		}
		// Most layers do not exist, and podman itself reports a broken one.
		text, _ := os.ReadFile(layer)
		if d, err := tomledit.Parse(string(text)); err == nil {
			if items, ok := d.List(supportsJSON); ok {
				list = items
			}
		}
	}
	return slices.DeleteFunc(list, func(runtime string) bool { return runtime == name })
}
