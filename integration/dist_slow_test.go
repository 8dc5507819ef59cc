//go:build slow

package integration

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// worksInstalled has an ordinary user run a gated sandbox with the runtime in dir.
func worksInstalled(t *testing.T, dir string) {
	t.Helper()
	u := lab.AsUser(t).With("PATH=" + dir + ":/usr/bin:/bin")
	u.Sh("command -v aisb-runtime; aisb-runtime sandbox --allow a.test -- sh -c 'curl -sS a.test; curl -sS b.test'").
		Prints(dir + "/aisb-runtime\n" + lab.Hello("a.test")).Says("--allow b.test")
	u.Sh("aisb-runtime --version").OK().Shows("aisb-runtime version ", "spec: 1.", "libcontainer: v1.")
}

func TestSlowFromAFreshClone(t *testing.T) {
	out := lab.Build(t, `git clone -q "file://$PWD" "$OUT/clone" &&
		make -C "$OUT/clone" install PREFIX="$OUT/prefix" && rm -rf "$OUT/clone"`)
	worksInstalled(t, out+"/prefix/bin")
}

func TestSlowPackages(t *testing.T) {
	out := lab.Build(t, `make dist && mv dist/* "$OUT"`)
	root := lab.Unchecked(t, 0).In(out)
	root.Sh("sha256sum -c SHA256SUMS").OK().Shows(".deb: OK", ".rpm: OK", ".tar.gz: OK")
	contents := []string{
		"bin/aisb-runtime", "man1/aisb-runtime.1.gz", "man1/aisb-runtime-review-apply.1.gz",
		"completions/aisb-runtime", "/_aisb-runtime", "aisb-runtime.fish",
		"apparmor/aisb-runtime", "licences/github.com/opencontainers/runc/LICENSE", "licences/libseccomp2/copyright",
		"licences/go/LICENSE",
		"CHANGELOG.md", "python/pyproject.toml", "python/src/aisb/inspect_provider.py",
		"deploy/kubernetes/kustomization.yaml", "licences/github.com/klauspost/compress/zstd/internal/xxhash/LICENSE.txt",
	}
	root.Sh("rpm --dbpath $PWD/db -qlp *.rpm").OK().Shows(contents...)
	root.Sh("mkdir tar && tar xvf *.tar.gz -C tar --strip-components 1").OK().Shows(contents...)
	worksInstalled(t, out+"/tar/bin")

	// The test host shares these with the machine, so they get a layer that ends with the test.
	for _, dir := range []string{"/usr", "/var/lib/dpkg", "/var/log", "/var/cache"} {
		root.Sh("l=$(mktemp -dp " + out + ") && mkdir $l/u $l/w && " +
			"mount -t overlay -o lowerdir=" + dir + ",upperdir=$l/u,workdir=$l/w overlay " + dir).OK()
		defer root.Sh("umount -l " + dir)
	}
	root.Sh("rm -f /etc/dpkg/dpkg.cfg.d/*; dpkg -i *.deb && dpkg -L aisb-runtime").OK().Shows(contents...)
	if !isStatic(t, "/usr/bin/aisb-runtime") {
		t.Error("the binary is not static")
	}
	t.Run("deb", func(t *testing.T) { worksInstalled(t, "/usr/bin") })
	root.Sh("zcat /usr/share/man/man1/aisb-runtime-sandbox.1.gz").Shows("--allow", "EXAMPLE")
	root.Sh("bash -n /usr/share/bash-completion/completions/aisb-runtime && " +
		"/usr/bin/aisb-runtime __complete sandbox --rev").OK().Shows("--review")
	root.Sh("dpkg -r aisb-runtime && test ! -e /usr/bin/aisb-runtime").OK()
}
