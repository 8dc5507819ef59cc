package launch

import (
	"encoding/json"

	"github.com/opencontainers/runc/libcontainer"

	"github.com/aisb-runtime/aisb-runtime/internal/host/cgrouplock"
)

// WarmUp gives a spare processor the parts of a start that need no plan.
func WarmUp() {
	cgrouplock.Warm()
	go func() {
		// encoding/json takes some milliseconds to learn these types, and then remembers them.
		_, _ = json.Marshal((*state)(nil))
		_, _ = json.Marshal((*libcontainer.State)(nil))
	}()
}
