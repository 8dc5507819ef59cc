//go:build slow

package etc

import (
	"os/exec"
	"testing"
)

func TestSlowRPMChecksums(t *testing.T) {
	top := t.TempDir()
	write(t, top+"/a.spec", `Name: a
Version: 1
Release: 1
Summary: a
License: none
BuildArch: noarch
%description
%install
mkdir -p %{buildroot}/etc/a %{buildroot}/usr/share/etc
printf stock | tee '%{buildroot}/etc/a/with space' >%{buildroot}/usr/share/etc/other
%files
%config /etc/a
/usr/share/etc
`, 0o644)
	script := exec.Command("sh", "-ec", `rpmbuild -bb --define "_topdir $PWD" a.spec
		rpm --dbpath "$PWD/db" --install --justdb --nodeps RPMS/noarch/*.rpm`)
	script.Dir = top
	if out, err := script.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	sums, err := readRPM(t.Context(), top+"/db/rpmdb.sqlite")
	check(t, err)
	if len(sums) != 1 || !matches([]byte("stock"), sums["a/with space"]) {
		t.Errorf("the checksums are %v", sums)
	}
}
