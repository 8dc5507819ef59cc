package integration

import (
	"fmt"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// BenchmarkSnapshot compares starts from snapshots of 1 MB and of 1 GB, each in files of 1 MB.
func BenchmarkSnapshot(b *testing.B) {
	lab.GrantSubordinates(b)
	asEach(b, func(b *testing.B, u *lab.User) {
		image := taskImage(b, u, v1.Config{})
		from := func(name string, megabytes int) contender {
			u.Run("sandbox", "--detach", "--temp", "--name", "box", image).OK()
			execIn(u, "box", fmt.Sprintf("for i in $(seq %d); do head -c 1048576 /dev/zero >$i; done", megabytes)).OK()
			u.Run("snapshot", "box", name).OK()
			u.Run("delete", "--force", "box").OK()
			return timed(b, u, name, lab.Runtime, "sandbox", "--temp", "--image", "snapshot:"+name, "true")
		}
		compare(b, "ms", 21, []string{"1MB"}, from("1MB", 1), from("1GB", 1024))
	})
}
