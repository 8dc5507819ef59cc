//go:build slow

package engines

import (
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestCurrentDocker(t *testing.T) {
	onOwnHost(t, func() {
		c := startDocker(t, prepareHost(t, "docker29", "docker29-cli", "runc"))
		c.annotations = true
		c.test(t, slices.Concat(commonTests, annotationTests, dockerTests))
	})
}

func TestCurrentPodman(t *testing.T) {
	onOwnHost(t, func() { startPodman(t, "podman5", false).test(t, podmanTests) })
}

func TestCurrentRootlessPodman(t *testing.T) {
	onOwnHost(t, func() { startPodman(t, "podman5", true).test(t, podmanTests) })
}

func TestCurrentContainerd(t *testing.T) {
	onOwnHost(t, func() {
		testKubernetes(t, prepareHost(t, "kubernetes", "docker29", "runc"), `version = 3
			[plugins."io.containerd.cri.v1.images".pinned_images]
			sandbox = "docker.io/library/busybox:latest"
			[plugins."io.containerd.cri.v1.runtime"]
			`+criSettings, clusterTest{"fakeroot", testPodFakeroot})
	})
}

// testPodFakeroot needs containerd 2, for a pod's user namespace.
func testPodFakeroot(t *testing.T, k cluster) {
	const fakeroot, mapped = `aisb.fakeroot: "true", aisb.allow: a.test`, "hostUsers: false"
	const script = "touch /f && chown 7:7 /f && httpd -p 80 -u 7 && stat -c %u /f"
	// A user namespace may mount /proc only if one is wholly visible, and startKubelet covers parts of the host's.
	k.Sh("mount -t proc proc " + k.Mkdir("proc")).OK()
	defer k.Sh("umount proc")
	k.create(pod{name: "plain", spec: mapped}, pod{name: "fakeroot", annotations: fakeroot, spec: mapped})
	k.refuses(map[pod]string{{name: "unmapped", annotations: fakeroot}: "hostUsers: false"})
	k.ready("plain", "fakeroot")
	k.exec("plain", script).Fails().Says("not permitted")
	k.exec("fakeroot", script+"; "+fetch+"a.test; "+fetch+"b.test").Exits(1).Prints("7\n" + lab.Hello("a.test"))
	unheard(t, "b.test")

	// containerd keeps a pod's user namespace until the kubelet next collects, once a minute.
	k.Sh("kubectl delete pod plain fakeroot").OK()
	await(t, k.User, "! grep pinned-namespaces /proc/mounts")
}
