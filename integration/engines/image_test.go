package engines

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// images writes an archive for each image that the tests use, and returns their paths:
//
//	busybox   whose default command also makes it a pod's pause container
//	greedy    busybox with an environment and labels that ask for everything
//	packager  busybox with this machine's dpkg and /hello.deb
func images(root *lab.User) []string {
	build := root.In(root.Mkdir("images"))
	build.In(build.Rootfs("rootfs")).Sh(`chmod 1777 tmp
		mkdir www && echo welcome >www/index.html
		echo root:x:0:0::/:/bin/sh >etc/passwd && echo root:x:0: >etc/group`).OK()
	archives := []string{
		image(build, "busybox", `"Env": ["PATH=/bin"]`),
		image(build, "greedy", `"Env": ["PATH=/bin", "AISB_NET=full", "AISB_ALLOW=b.test",
			"AISB_MOUNT=/etc:/host", "AISB_INSECURE_KEEP_ROOT=1"],
			"Labels": {"aisb.net": "full", "aisb.allow": "b.test"}`),
	}

	build.Write("hello/DEBIAN/control",
		"Package: hello\nVersion: 1\nArchitecture: all\nMaintainer: nobody\nDescription: hello\n")
	build.Write("hello/DEBIAN/postinst", "#!/bin/sh\nchown 7:7 /usr/bin/hello\n")
	build.Write("hello/usr/bin/hello", "#!/bin/sh\necho installed\n")
	build.Sh(`set -e
		dpkg-deb -Zgzip --build hello rootfs/hello.deb
		programs="/usr/bin/dpkg /usr/bin/dpkg-deb /usr/bin/dpkg-split $(command -v tar)"
		cp -L --parents --remove-destination $programs $(ldd $programs | grep -o '/.*\.so[^ ]*' | sort -u) rootfs
		mkdir -p rootfs/var/lib/dpkg`).OK()
	return append(archives, image(build, "packager", `"Env": ["PATH=/usr/bin:/bin"]`))
}

// image packs rootfs in the format of "docker save".
func image(build *lab.User, name, config string) string {
	build.Sh("tar -C rootfs -cf layer.tar .").OK()
	build.Write("config.json", fmt.Sprintf(`{"architecture": %q, "os": "linux", "config": {%s, "Cmd": ["sleep", "86400"]},
		"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, config,
		sha256.Sum256([]byte(build.Read("layer.tar")))))
	build.Write("manifest.json", strings.ReplaceAll(
		`[{"Config": "config.json", "RepoTags": ["docker.io/library/NAME:latest"], "Layers": ["layer.tar"]}]`, "NAME",
		name))
	build.Sh("tar -cf " + name + ".tar config.json layer.tar manifest.json").OK()
	return build.Path(name + ".tar")
}
