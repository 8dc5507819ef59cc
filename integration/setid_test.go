package integration

import (
	"fmt"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// On the host, such a file would run as the project's owner.
func TestSetuidBitStaysOffTheProject(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		const script = `touch a; chmod 4755 a; python3 -c 'import os; os.open("b", os.O_CREAT, 0o4755)'; find . -perm -4000 | sort`
		u.Sandbox(script).OK().Prints("").Says("not permitted")
		u.Sh(script).OK().Prints("./a\n./b\n")
	})
}

func TestSetgidBitIsForDirectoriesAlone(t *testing.T) {
	lab.Each(t, func(t *testing.T, u *lab.User) {
		u.Write("modes.py", `
import os, sys
os.mkdir(sys.argv[1]); os.chdir(sys.argv[1]); here = os.open(".", os.O_RDONLY)
for how, change in dict(
    path=lambda n: os.chmod(n, 0o2775),
    absolute=lambda n: os.chmod(os.path.abspath(n), 0o2775),
    relative=lambda n: os.chmod(n, 0o2775, dir_fd=here),
    descriptor=lambda n: os.fchmod(os.open(n, os.O_RDONLY), 0o2775),
    proc=lambda n: os.chmod(f"/proc/self/fd/{os.open(n, os.O_PATH)}", 0o2775),
    link=lambda n: (os.symlink(n, n + ".link"), os.chmod(n + ".link", 0o2775)),
).items():
    os.mkdir(how); change(how)
    open(how + ".file", "w").close()
    try: change(how + ".file")
    except PermissionError: pass
try: os.open("created", os.O_CREAT, 0o2775)
except PermissionError: pass
try: os.chmod("absent", 0o2775)
except FileNotFoundError: print("absent")`)
		const count = "for t in d f; do find %s -type $t -perm -2000 | wc -l; done"
		u.Sh("python3 modes.py outside; " + fmt.Sprintf(count, "outside")).Prints("absent\n6\n7\n")
		u.Sandbox("python3 modes.py first; " + fmt.Sprintf(count, "first")).Prints("absent\n6\n0\n")
		id := detach(t, u)
		execIn(u, id, "python3 modes.py forked; "+fmt.Sprintf(count, "forked")).Prints("absent\n6\n0\n")
		execIn(u, id, "touch f; chmod 2775 f", "--ignore-paused").Fails().Says("not permitted")
	})
}

func TestSetgidNeedsTheCallersRights(t *testing.T) {
	u := lab.AsRoot(t)
	id := detach(t, u, "--temp", "--fakeroot", taskImage(t, u, v1.Config{}), "--mount", u.Mkdir("~/out")+":/out:rw")
	execIn(u, id, "touch /out/f; chmod 2755 /out/f").Fails().Says("not permitted")
	execIn(u, id, "mkdir /roots /dbs; chown db:db /dbs; touch /tool; chmod 2755 /roots /tool").OK()
	execIn(u, id, "chmod 2777 /roots", "--user", "db").Fails().Says("not permitted")
	execIn(u, id, "chmod 2750 /dbs; stat -c %a /roots /tool /dbs", "--user", "db").Prints("2755\n2755\n2750\n")
}
