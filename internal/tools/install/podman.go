package install

import (
	"os"
	"path/filepath"
	"slices"
)

const (
	podmanVendorConfig = "/usr/share/containers/containers.conf"
	podmanSystemConfig = "/etc/containers/containers.conf"
)

// podman shows a runtime's own error only if the runtime is in this list.
var supportsJSON = key{"engine", "runtime_supports_json"}

func podmanConfig() (string, error) {
	if os.Geteuid() == 0 {
		return podmanSystemConfig, nil
	}
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "containers", "containers.conf"), err
}

func editPodman(text string, o Options) (string, error) {
	d, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	entry, inherited := key{"engine", "runtimes", name}, inheritedList(podmanLayers(), o.Config)
	if !o.Uninstall {
		d.addItem(supportsJSON, name, inherited)
		d.set(entry, array(o.Binary))
		return d.text, d.err
	}

	if runtime, _ := get[string](d, key{"engine", "runtime"}); runtime == name {
		return "", errIsDefault("engine.runtime")
	}
	d.remove(entry)
	if items, _ := d.list(supportsJSON); slices.Equal(items, append([]string{name}, inherited...)) {
		d.remove(supportsJSON)
	}
	d.removeItem(supportsJSON, name)
	return d.text, d.err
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
		if d, err := parseTOML(string(text)); err == nil {
			if items, ok := d.list(supportsJSON); ok {
				list = items
			}
		}
	}
	return slices.DeleteFunc(list, func(runtime string) bool { return runtime == name })
}
