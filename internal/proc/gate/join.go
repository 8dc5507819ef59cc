package gate

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// join enters a namespace that other containers hold, whose lease is open, and brings that to the present policy.
func (n *Network) join(r *store.Run, lease *os.File, pid int) error {
	netns, err := os.Open(netnsOf(pid))
	if err != nil {
		return err
	}
	defer netns.Close()
	return updateState(lease.Name(), func(info leaseInfo, state *netnsState) error {
		if err := n.checkJoin(*state); err != nil {
			return err
		}
		if info.Network.Mode.Gated() {
			if err := shareGate(lease, info.Log, r.GateLog()); err != nil {
				return err
			}
		}
		if n.membership.Updates {
			state.Origin = n.membership.Origin
			drift, err := state.converge(lease.Name(), info, netns, n.planned)
			if err != nil {
				return err
			}
			if len(drift) > 0 {
				r.Warn(DescribeDrift(drift) + "\nhint: restart the whole pod")
			}
		}
		if state.Seed != "" && state.Network.HasCA() && n.planned.Mode.Gated() {
			return state.addSecrets(lease.Name(), n.planned)
		}
		if len(n.planned.OwnValues) > 0 && n.planned.Mode.Gated() {
			r.Warn("the pod's gate cannot take a secret, so the stand-ins are of no use\nhint: restart the whole pod")
		}
		return nil
	})
}

func (n *Network) checkJoin(state netnsState) error {
	if !n.membership.Updates && n.planned.String() != state.Network.String() {
		return fmt.Errorf("the first container of this network namespace fixed its policy (%s), "+
			"and this one asks for another (%s)\nhint: give every container of the pod the same policy",
			state.Network, n.planned)
	}
	if n.seed != state.Seed {
		return errChanged
	}
	for name, standIn := range n.planned.StandIns {
		if theirs, known := state.Network.StandIns[name]; known && theirs != standIn {
			return errChanged
		}
	}
	return nil
}

// DescribeDrift says what a namespace and its containers lack of their policy, and what follows.
func DescribeDrift(drift []spec.Drift) string {
	var names []string
	for _, d := range drift {
		names = append(names, d.What)
	}
	text := "the policy has changed in what cannot reach running containers: " + strings.Join(names, ", ")
	if spec.Tightens(drift) {
		text += "; since it is tighter, they have lost their network"
	}
	return text
}

// shareGate checks that the namespace of a lease has a gate, and links its log to a member's.
func shareGate(lease *os.File, gates, members string) error {
	alive, gateErr := heldByOthers(lease, byteGate, unix.F_WRLCK)
	kept, keeperErr := heldByOthers(lease, byteKeeper, unix.F_WRLCK)
	if !alive && !kept {
		dead := errors.New("the gate of this network namespace has died\nhint: restart the whole pod")
		return errors.Join(dead, gateErr, keeperErr)
	}
	// A link, so that the log lasts as long as any member's history does.
	if err := os.RemoveAll(members); err != nil {
		return err
	}
	if os.Link(gates, members) != nil {
		return os.Symlink(gates, members)
	}
	return nil
}
