package integration

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestDevice(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const dir = "/run/made-up" // on the test host's own tmpfs
		lab.Check(t, os.Mkdir(dir, 0o755))
		t.Cleanup(func() { lab.Check(t, os.RemoveAll(dir)) })
		node := func(name string, kind, mode, major, minor uint32) string {
			path := dir + "/" + name
			lab.Check(t, unix.Mknod(path, kind, int(unix.Mkdev(major, minor))))
			lab.Check(t, os.Chmod(path, os.FileMode(mode)))
			return path
		}
		// The first is /dev/zero by another name. The second has a number that is kept for examples, and no driver.
		gpu, example := node("gpu0", unix.S_IFCHR, 0o666, 1, 5), node("example", unix.S_IFCHR, 0o666, 60, 0)
		u.Write(dir+"/token", "hush")

		const use = "echo x >/dev/gpu && head -c3 /dev/gpu | wc -c"
		u.Sandbox("head -c3 /dev/gpu").Fails()
		u.Sandbox(use, "--device", gpu+":/dev/gpu").OK().Prints("3\n").Says("warning: device: the host's " + gpu)
		u.Sandbox("chmod 600 /dev/gpu", "--device", gpu+":/dev/gpu").Fails().Says("Read-only")
		u.Sandbox("ls /dev/dri", "--device", dir+":/dev/dri").OK().Prints("example\ngpu0\n")
		// The device cgroup lets it through as far as the host's does.
		const open = " 2>&1 | sed 's/.*: //'"
		u.Sandbox("cat /dev/example"+open, "--device", example+":/dev/example").
			OK().Prints(u.Sh("cat " + example + open).Stdout)

		u.Sh("ln -s " + gpu + " planted").OK()
		for value, says := range map[string]string{
			dir + "/missing:/dev/x": "no such file",
			dir + "/token:/dev/x":   "not a character device",
			gpu:                     "PATH:/dev/NAME",
			gpu + ":/dev/ptmx":      "of its own",
			node("disk", unix.S_IFBLK, 0o666, 60, 0) + ":/dev/x":   "not a character device",
			node("private", unix.S_IFCHR, 0o600, 1, 5) + ":/dev/x": "may not open",
			u.Path("planted") + ":/dev/x":                          "could have planted",
		} {
			oneError(t, u.Sandbox("true", "--device", value).Exits(ownError).Says(says))
		}
		u.Sandbox("true", "--mount", gpu).Exits(ownError).Says("--device")
	})
}
