package lab

import (
	"encoding/json"
	"os"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// Rootfs makes a root filesystem of busybox in dir, and returns its path.
func (u *User) Rootfs(dir string) string {
	u.t.Helper()
	root := u.Mkdir(dir)
	u.In(root).Sh(`mkdir bin dev etc proc sys tmp && cp /bin/busybox bin/ && "$PWD/bin/busybox" --install bin`).OK()
	return root
}

// Bundle makes an OCI bundle that runs a shell script under busybox, and returns
// its path. Its config.json is what the spec verb writes, without a terminal and
// after each edit.
func (u *User) Bundle(script string, edits ...func(*specs.Spec)) string {
	u.t.Helper()
	dir, err := os.MkdirTemp(u.Home, "bundle")
	Check(u.t, err)
	Check(u.t, os.Chmod(dir, 0o755))
	Check(u.t, os.Chown(dir, u.UID, u.UID))
	in := u.In(dir)
	in.Rootfs("rootfs")
	if u.Rootless() {
		in.Run("spec", "--rootless").OK()
	} else {
		in.Run("spec").OK()
	}

	var spec specs.Spec
	Check(u.t, json.Unmarshal([]byte(in.Read("config.json")), &spec))
	spec.Process.Terminal = false
	spec.Process.Args = []string{"sh", "-c", script}
	for _, edit := range edits {
		edit(&spec)
	}
	config, err := json.Marshal(spec)
	Check(u.t, err)
	in.Write("config.json", string(config))
	return dir
}

// Annotate is an edit for [User.Bundle] that sets one annotation.
func Annotate(key, value string) func(*specs.Spec) {
	return func(spec *specs.Spec) {
		if spec.Annotations == nil {
			spec.Annotations = map[string]string{}
		}
		spec.Annotations[key] = value
	}
}
