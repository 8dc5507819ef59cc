package integration

import (
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// diagnosis returns the doctor's findings, a line each.
func diagnosis(t *testing.T, r lab.Result) lab.Result {
	t.Helper()
	var report struct {
		Findings []struct{ Name, Status, Detail, Fix string }
	}
	r.Decode(&report)
	r.Stdout = ""
	for _, f := range report.Findings {
		r.Stdout += strings.Join([]string{f.Status, f.Name, f.Detail, f.Fix}, ": ") + "\n"
		if (f.Fix == "") != (f.Status == "ok") {
			t.Errorf("each finding needs a fix, and nothing else: %+v", f)
		}
	}
	return r
}

func TestDoctor(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("~/bin/podman", "#!/bin/sh\n")
		u = u.With("PATH=" + u.Path("~/bin") + ":" + lab.SystemPath)
		doctor := func() lab.Result { return diagnosis(t, u.Run("doctor", "--json")) }
		doctor().Shows("ok: project: each run takes a checkpoint")
		u.Write("~/.config/aisb/config.toml", "no-undo = true")
		cgroups := "ok: cgroups"
		if u.Rootless() && !lab.HasSystemd() {
			cgroups = "warning: cgroups"
		}
		doctor().OK().Shows("ok: user namespaces", "ok: nftables", "ok: seccomp", cgroups, "ok: leftovers",
			"warning: podman", "install podman", "no repository")
		u.Sh("ls -A ~").OK().Shows(".config").Omits(".local")
		u.Sh("git init -q").OK()
		doctor().Shows("nothing is committed")
		repository(u)
		u.Run("install", "podman").OK()
		defer u.Run("install", "podman", "--uninstall")
		if u.Rootless() {
			moved := u.With("XDG_CONFIG_HOME=" + u.Mkdir("~/elsewhere"))
			moved.Run("install", "podman").OK().Says("take no policy from")
			u.Sh("ln -s ~/.config/aisb ~/elsewhere/aisb").OK()
			moved.Run("install", "podman").OK().Omits("take no policy from")
		}
		doctor().Shows("ok: project", "ok: podman")

		u.Write("README", "changed")
		u.Sandbox("echo >held", "--review", "--name", "pending").OK()
		detach(t, u, "--name", "stopped", "true")
		awaitStop(t, u, "stopped")
		detach(t, u, "--name", "healthy")
		lab.Check(t, syscall.Kill(helperOf(t, "monitor", detach(t, u, "--name", "unwatched")), syscall.SIGKILL))
		lab.Eventually(t, "the monitor to go", func() bool {
			return strings.Contains(doctor().Stdout, "unwatched has lost its monitor")
		})
		doctor().OK().Shows("uncommitted paths: 1", "review pending", "delete --force stopped").Omits("healthy")

		u.Write("~/.config/aisb/config.toml", "alow = []")
		doctor().Exits(1).Shows("failure: configuration", "did you mean allow")
		u.Run("doctor").Exits(1).Shows("fix: did you mean")
	})
}

func TestDoctorOnRestrictedMachines(t *testing.T) {
	u := lab.AsUser(t)
	// Each restriction is made in namespaces that end with the command.
	const asUser = "exec unshare -U --map-user=1000 --map-group=1000 aisb-runtime "
	restricted := func(settings, command string) lab.Result {
		return u.Sh(`unshare -Urm sh -c 'echo 1 >/proc/sys/user/max_user_namespaces
			mount -t tmpfs x /proc/sys/kernel; cd /proc/sys/kernel; ` + settings + "; cd ~/project; " + asUser + command + "'")
	}
	const ubuntu = "echo 1 >apparmor_restrict_unprivileged_userns"
	diagnosis(t, restricted(ubuntu, "doctor --json")).Exits(1).
		Shows("failure: user namespaces", `profile aisb-runtime "`+lab.Runtime+`" flags=(unconfined) { userns, }`)
	restricted(ubuntu, "sandbox true").Exits(ownError).Says("/etc/apparmor.d/aisb-runtime")
	diagnosis(t, restricted("echo 0 >unprivileged_userns_clone", "doctor --json")).Exits(1).
		Shows("sysctl kernel.unprivileged_userns_clone=1")
}

func TestDoctorLooksForSubordinateIDs(t *testing.T) {
	u := lab.AsUser(t)
	diagnosis(t, u.Run("doctor", "--json")).OK().Shows("warning: subordinate ids", "usermod")
	lab.GrantSubordinates(t)
	diagnosis(t, u.Run("doctor", "--json")).OK().Shows("ok: subordinate ids")
}
