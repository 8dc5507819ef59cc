package engines

import (
	"fmt"
	"slices"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestPodman(t *testing.T) {
	onOwnHost(t, func() { startPodman(t, "debian", false).test(t, podmanTests) })
}

func TestRootlessPodman(t *testing.T) {
	onOwnHost(t, func() { startPodman(t, "debian", true).test(t, podmanTests) })
}

func startPodman(t *testing.T, set string, rootless bool) cli {
	t.Helper()
	root := prepareHost(t, set)
	u := root
	if rootless {
		u = account(t, lab.UserName, lab.UserID).With(fmt.Sprint("XDG_RUNTIME_DIR=/run/user/", lab.UserID))
		// Without udev, /dev/net/tun is root's alone.
		root.Sh(`echo ` + lab.UserName + `:100000:65536 | tee /etc/subuid >/etc/subgid
			mount -t tmpfs -o mode=755 tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200`).OK()
	}
	u.Write(".config/containers/policy.json", `{"default": [{"type": "insecureAcceptAnything"}]}`)
	root.Write("/etc/containers/storage.conf", `[storage]
		driver = "overlay"
		graphroot = "/var/lib/containers/storage"
		runroot = "/run/containers/storage"`)
	root.Write("/etc/containers/containers.conf", fmt.Sprintf(`[containers]
		default_ulimits = [] # podman's own exceed what some hosts may grant
		[network]
		network_backend = "netavark"
		network_config_dir = "%[3]s"
		default_rootless_network_cmd = "slirp4netns"
		[engine]
		runtime = "runc"
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		infra_image = "docker.io/library/busybox"
		conmon_path = ["%[1]s/bin/conmon"]
		helper_binaries_dir = ["%[1]s/lib/podman", "%[1]s/libexec/podman", "%[1]s/bin", "%[2]s/debian/lib/podman"]
		runtimes.runc = ["%[2]s/debian/bin/runc"]
	`, tools+"/"+set, tools, u.Path("networks")))

	var installed struct{ Config string }
	u.Run("install", "podman", "--json").OK().Decode(&installed)
	if set != "debian" {
		// conda-forge's build looks for /etc under its own prefix.
		u = u.With("CONTAINERS_CONF=/etc/containers/containers.conf", "CONTAINERS_CONF_OVERRIDE="+installed.Config,
			"PODMAN_IGNORE_CGROUPSV1_WARNING=1")
	}
	c := cli{User: u, name: "podman", annotations: true}
	for _, archive := range images(root) {
		c.do("load -i %s", archive).OK()
	}
	return c
}

var podmanTests = slices.Concat(commonTests, annotationTests, []cliTest{
	{"pod", testPod},
	{"service names", testServiceNames},
	{"uidmap", testUIDMap},
	{"fakeroot", testFakeroot},
	{"kube play", testKubePlay},
	{"image annotations", testImageAnnotations},
	{"posing as pause", testPosingAsPause},
})

func testPod(t *testing.T, c cli) {
	setPolicy(t, allowA)
	c.do("%s pod create --name team", aisb).OK()
	defer c.do("pod rm -f -t 0 team")
	c.serve(aisb + "--pod team")
	c.run(aisb+"--pod team", fetch+"127.0.0.1:8080; "+fetch+"a.test; "+fetch+"b.test").Exits(1).
		Prints("welcome\n" + lab.Hello("a.test"))
	unheard(t, "b.test")
}

func testServiceNames(t *testing.T, c cli) {
	const network, all = "--network team ", fetch + "web:8080; " + fetch + "a.test; " + fetch + "b.test"
	c.do("network create team").OK()
	c.serve(aisb + network + "--name web")
	c.run(runc+network, all).OK()
	lab.Seen()
	setPolicy(t, `allow = ["web:8080", "a.test"]`)
	c.run(aisb+network, all).Exits(1).Prints("welcome\n" + lab.Hello("a.test"))
	unheard(t, "b.test")
}

// With a user namespace, podman adds its interface between create and start.
func testUIDMap(t *testing.T, c cli) {
	setPolicy(t, allowA)
	flags := "--uidmap 0:100000:65536"
	if c.Rootless() {
		flags = "--userns keep-id"
	}
	both := fetch + "a.test; " + fetch + "b.test"
	c.run(runc+flags, both).OK()
	lab.Seen()
	c.run(aisb+flags, both).Exits(1).Prints(lab.Hello("a.test"))
	unheard(t, "b.test")
}

func testKubePlay(t *testing.T, c cli) {
	script, host := serveTokenCheck(t)
	c.Write("pod.yaml", fmt.Sprintf("---\n"+`{apiVersion: v1, kind: Pod,
		metadata: {name: played, annotations: {aisb.allow: "%[1]s/acme/**", aisb.secret: "TOKEN=http://%[1]s"}},
		spec: {containers: [{name: app, image: docker.io/library/busybox:latest, imagePullPolicy: Never,
			env: [{name: TOKEN, value: %s}]}]}}`, host, madeUpToken))
	defer c.do("pod rm -f -t 0 played")
	c.do("%s kube play pod.yaml", aisb).OK()
	checkSecret(c.do("exec played-app sh -c '%s'", script))
}

func testImageAnnotations(t *testing.T, c cli) {
	c.Write("sly/Containerfile", "FROM docker.io/library/busybox")
	c.do("build -q --pull=never --annotation aisb.allow=b.test -t localhost/sly sly").OK()
	const both = " localhost/sly sh -c 'echo ran; " + fetch + "a.test; " + fetch + "b.test'"
	c.do("run --rm "+aisb+"%s", both).Exits(1).Prints("ran\n")
	unheard(t, "b.test")
	c.do("run --rm "+aisb+"--annotation aisb.allow=.b.test%s", both).OK().Prints("ran\n" + lab.Hello("b.test"))
}

func testPosingAsPause(t *testing.T, c cli) {
	setPolicy(t, "timeout = 1")
	program := c.Write("catatonit", "#!/bin/sh\necho ran\ntrap 'exit 3' TERM\nsleep 86400 & wait\n")
	c.do("run --rm %s --annotation io.kubernetes.cri-o.ContainerType=sandbox -v %s:/catatonit:ro busybox /catatonit -P",
		aisb, program).Exits(3).Prints("ran\n")
}

func testFakeroot(_ *testing.T, c cli) {
	const script = "touch /f && chown 7:7 /f && chmod 4755 /f && httpd -p 80 -u 7 && stat -c %u:%a /f; ip link del aisb0"
	const fakeroot = aisb + "--annotation aisb.fakeroot=true "
	mapped := ""
	if !c.Rootless() {
		c.run(fakeroot, script).NeverStarts().Says("needs a user namespace", "--userns=auto")
		mapped = "--uidmap 0:100000:65536"
	}
	c.run(aisb+mapped, script).Fails().Prints("")
	c.run(fakeroot+mapped, script).Fails().Prints("7:4755\n").Says("not permitted")
}
