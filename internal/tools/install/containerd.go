package install

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/aisb-runtime/aisb-runtime/internal/host/tomledit"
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
	d, err := tomledit.Parse(text)
	if err != nil {
		return "", err
	}
	if top, _ := tomledit.Get[map[string]any](d, nil); len(top) == 0 && !o.Uninstall {
		d.Set(tomledit.Key{"version"}, "2") // which every containerd reads
	}
	version, _ := tomledit.Get[int64](d, tomledit.Key{"version"})
	plugin, known := criPlugins[version]
	section := tomledit.Key{"plugins", plugin, "containerd"}
	runtimes := section.And("runtimes")
	defaultRuntime, _ := tomledit.Get[string](d, section.And("default_runtime_name"))
	disabled, _ := d.List(tomledit.Key{"disabled_plugins"})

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
	return d.Text()
}

func addToContainerd(d *tomledit.Document, runtimes tomledit.Key, defaultRuntime, binary string) {
	// In containerd 1, naming any runtime drops the built-in one.
	if table, _ := tomledit.Get[map[string]any](d, runtimes); len(table) == 0 && runtimes[1] == criPlugins[2] {
		d.Set(runtimes.And("runc", "runtime_type"), strconv.Quote(shim))
	}
	entry := runtimes.And(name)
	d.Set(entry.And("runtime_type"), strconv.Quote(shim))
	d.AddItem(entry.And("pod_annotations"), "aisb.*", nil)
	d.Set(entry.And("options", "BinaryName"), strconv.Quote(binary))
	// Every runtime of a node must use the kubelet's cgroup driver.
	if systemd, ok := tomledit.Get[bool](d, runtimes.And(defaultRuntime, "options", "SystemdCgroup")); ok {
		d.Set(entry.And("options", "SystemdCgroup"), strconv.FormatBool(systemd))
	}
}

func removeFromContainerd(d *tomledit.Document, runtimes tomledit.Key) {
	if _, ok := tomledit.Get[any](d, runtimes.And(name)); !ok {
		return
	}
	d.Remove(runtimes.And(name))
	// Alone, the entry that stood in for the built-in runtime says nothing.
	table, _ := tomledit.Get[map[string]any](d, runtimes)
	if runc, _ := table["runc"].(map[string]any); len(table) == 1 && len(runc) == 1 && runc["runtime_type"] == shim {
		d.Remove(runtimes.And("runc"))
	}
}

func isCRI(plugin string) bool {
	return plugin == "cri" || plugin == criPlugins[2] || plugin == criPlugins[3]
}
