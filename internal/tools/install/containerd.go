package install

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
)

// shim is containerd's adapter for runtimes with runc's command line.
const shim = "io.containerd.runc.v2"

// criPlugins names the plugin that has the runtimes, by the file's version.
var criPlugins = map[int64]string{
	2: "io.containerd.grpc.v1.cri",
	3: "io.containerd.cri.v1.runtime",
	4: "io.containerd.cri.v1.runtime",
}

func editContainerd(text string, o Options) (string, error) {
	d, err := parseTOML(text)
	if err != nil {
		return "", err
	}
	if len(d.tree) == 0 && !o.Uninstall {
		d.set(key{"version"}, "2") // which every containerd reads
	}
	version, _ := get[int64](d, key{"version"})
	plugin, known := criPlugins[version]
	section := key{"plugins", plugin, "containerd"}
	runtimes := section.and("runtimes")
	defaultRuntime, _ := get[string](d, section.and("default_runtime_name"))
	disabled, _ := d.list(key{"disabled_plugins"})

	switch {
	case o.Uninstall && defaultRuntime == name:
		return "", errIsDefault("default_runtime_name")
	case o.Uninstall:
		removeFromContainerd(d, runtimes)
	case slices.ContainsFunc(disabled, isCRI):
		return "", errors.New("disabled_plugins turns off CRI, through which Kubernetes names runtimes\n" +
			"hint: take it off that list; for Docker's own containerd, use \"install docker\"")
	case !known:
		return "", errors.New("it lacks a line \"version = 2\" (or 3, or 4)\n" +
			"hint: \"containerd config dump\" prints an older file in the current format")
	default:
		addToContainerd(d, runtimes, cmp.Or(defaultRuntime, "runc"), o.Binary)
	}
	return d.text, d.err
}

func addToContainerd(d *document, runtimes key, defaultRuntime, binary string) {
	// In containerd 1, naming any runtime drops the built-in one.
	if table, _ := get[map[string]any](d, runtimes); len(table) == 0 && runtimes[1] == criPlugins[2] {
		d.set(runtimes.and("runc", "runtime_type"), strconv.Quote(shim))
	}
	entry := runtimes.and(name)
	d.set(entry.and("runtime_type"), strconv.Quote(shim))
	d.addItem(entry.and("pod_annotations"), "aisb.*", nil)
	d.set(entry.and("options", "BinaryName"), strconv.Quote(binary))
	// Every runtime of a node must use the kubelet's cgroup driver.
	if systemd, ok := get[bool](d, runtimes.and(defaultRuntime, "options", "SystemdCgroup")); ok {
		d.set(entry.and("options", "SystemdCgroup"), strconv.FormatBool(systemd))
	}
}

func removeFromContainerd(d *document, runtimes key) {
	if _, ok := get[any](d, runtimes.and(name)); !ok {
		return
	}
	d.remove(runtimes.and(name))
	// Alone, the entry that stood in for the built-in runtime says nothing.
	table, _ := get[map[string]any](d, runtimes)
	if runc, _ := table["runc"].(map[string]any); len(table) == 1 && len(runc) == 1 && runc["runtime_type"] == shim {
		d.remove(runtimes.and("runc"))
	}
}

func isCRI(plugin string) bool {
	return plugin == "cri" || plugin == criPlugins[2] || plugin == criPlugins[3]
}
