package integration

import (
	"debug/elf"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestMakeInstall(t *testing.T) {
	out := lab.Build(t, `make install PREFIX="$OUT/prefix" &&
		make install DESTDIR="$OUT/stage" PREFIX=/usr && cmp bin/aisb-runtime "$OUT/stage/usr/bin/aisb-runtime"`)
	installed := out + "/prefix/bin/aisb-runtime"
	if !isStatic(t, installed) || isStatic(t, "/usr/bin/curl") {
		t.Errorf("want %s static, unlike curl", installed)
	}
	lab.AsUser(t).Sh(installed + " sandbox --allow a.test -- curl -fsS a.test").OK().Prints(lab.Hello("a.test"))
}

func isStatic(t *testing.T, path string) bool {
	t.Helper()
	file, err := elf.Open(path)
	lab.Check(t, err)
	defer file.Close()
	return file.Section(".interp") == nil
}

func TestBuildWithoutSeccompRefuses(t *testing.T) {
	binary := lab.Build(t, `go build -trimpath -tags runc_nocriu,netgo,osusergo -ldflags '-s -w' -o "$OUT" ./cmd/aisb-runtime`) + "/aisb-runtime"
	lab.Each(t, func(t *testing.T, u *lab.User) {
		oneError(t, u.Sh(binary+" sandbox -- echo ran").Exits(ownError).Says("seccomp", "make "))
		oneError(t, u.Sh(binary+" run "+u.Bundle("echo ran")).Fails().Says("seccomp", "make "))
		u.Sandbox("echo ran").OK().Prints("ran\n")
	})
}

func TestMissingPackagesAreNamed(t *testing.T) {
	u := lab.AsUser(t)
	u.Write("deps", u.Read(lab.InCheckout(t, "hack/deps")))
	u.Sh("./deps build").OK().Prints("")

	// A package database that lacks one package, and a sudo that says no.
	u.Write("bin/dpkg-query", "#!/bin/sh\ncase $* in *libseccomp-dev) exit 1;; *) printf installed;; esac")
	u.Write("bin/sudo", "#!/bin/sh\nexit 1")
	u.With("PATH=" + u.Path("bin") + ":" + lab.SystemPath).Sh("./deps build").
		Fails().Says("apt-get install --no-install-recommends libseccomp-dev\n")
}

func TestSecretInTheTreeFailsCI(t *testing.T) {
	u := lab.AsUser(t)
	repository(u)
	scan := u.Write("~/scan", u.Read(lab.InCheckout(t, "hack/secret-scan"))) + " aisb-runtime"
	u.Sh(scan).OK()
	u.Sh("ssh-keygen -qt ed25519 -N '' -f src/key").OK()
	u.Sh(scan).Exits(1).Shows("src/key")
}
