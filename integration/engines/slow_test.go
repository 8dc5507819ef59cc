//go:build slow

package engines

import (
	"slices"
	"testing"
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
			`+criSettings)
	})
}
