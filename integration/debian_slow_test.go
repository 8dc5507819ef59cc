//go:build slow

package integration

import (
	"fmt"
	"net/http"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// TestSlowBenchmarkInDebian is a harness's whole day: set-up, a snapshot, and ten graded tasks.
func TestSlowBenchmarkInDebian(t *testing.T) {
	eachWithUsers(t, func(t *testing.T, u *lab.User) {
		debian := fetched(t, u, "debian", "hack/debian-deps")
		mirror := "mirror.test:" + serveAt(t, false, http.FileServer(http.Dir(debian+"/mirror")).ServeHTTP)
		root, err := tarball.LayerFromFile(debian + "/root.tar")
		lab.Check(t, err)
		img := imageOf(t, v1.Config{WorkingDir: "/testbed", Env: []string{"DEBIAN_FRONTEND=noninteractive"}}, root)

		id := detach(t, u, "--temp", "--fakeroot", "--allow", "@internet",
			"--image", saveImage(t, u, "~/debian.tar", img))
		execIn(u, id, "echo 'deb [trusted=yes] http://"+mirror+" ./' >/etc/apt/sources.list && apt-get -q update").OK()
		execIn(u, id, "apt-get -qy install postgresql").OK().Omits("unsandboxed")
		const start = "service postgresql start >/dev/null && "
		execIn(u, id, start+"ps -o user= -C postgres | uniq").OK().Prints("postgres\n")
		execIn(u, id, "psql -qc 'create table answers (n int)'", "--user", "postgres").OK()
		execIn(u, id, "service postgresql stop").OK()
		u.Run("snapshot", id, "ready").OK()
		const update = "apt-get -q -o Acquire::Retries=0 --error-on=any update"
		execIn(u, id, update).OK()
		u.Run("gate", "revoke", id, "@internet").OK()
		execIn(u, id, update).Fails()

		u.Write("tests/grade", "#!/bin/sh\n"+`test "$(psql -Atc 'select sum(n) from answers')" = 42`)
		u.Write("task", `#!/bin/sh
			set -e
			id=$(aisb-runtime sandbox -d --temp --fakeroot --image snapshot:ready --record ~/records/$1)
			trap 'aisb-runtime delete --force $id' EXIT
			aisb-runtime exec $id sh -c "`+start+`echo $2 >answer"
			aisb-runtime exec --user postgres $id psql -qc "insert into answers values ($2)"
			aisb-runtime cp --any-path tests $id:/tests
			aisb-runtime exec --user postgres $id /tests/grade && echo passed || echo failed`)
		var tasks []*lab.Process
		for i := range 10 {
			tasks = append(tasks, lab.Start(t, u.Command("./task", fmt.Sprint(i), fmt.Sprint(42+i%2))))
		}
		for i, task := range tasks {
			task.Wait().OK().Prints([]string{"passed\n", "failed\n"}[i%2])
			dir := fmt.Sprint("~/records/", i)
			m := verified(t, u, dir)
			if m.Image.Ref != "snapshot:ready" || m.changes() != "added answer\n" || len(m.Execs) != 3 ||
				*m.Execs[2].ExitStatus != i%2 || len(m.Incomplete) != 0 || !u.Exists(dir+"/root/tests/grade") {
				t.Errorf("the record of task %d is %+v", i, m)
			}
		}
	})
}
