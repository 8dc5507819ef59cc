package integration

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestPythonClient installs sdk/python as a user would, and runs its own tests.
func TestPythonClient(t *testing.T) {
	lab.GrantSubordinates(t)
	u := lab.AsUser(t)
	lab.AsRoot(t).In(u.Project).Sh("cp -r " + lab.InCheckout(t, "sdk/python") + "/. . && chown -R " + lab.UserName + " .").OK()
	u.Sh("python3 -m pip install -q --no-index --no-build-isolation --no-cache-dir --target ~/site .").OK()
	taskImage(t, u, v1.Config{User: "agent", WorkingDir: "/testbed"})
	u.With("PYTHONPATH="+u.Path("~/site"), "TASK_IMAGE="+u.Path("~/task.tar")).
		Sh("python3 -W error -m unittest discover tests").OK().Omits("Ran 0", "Warning", "Traceback")
}
