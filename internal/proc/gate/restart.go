package gate

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
)

// maxRestarts is how often a dead gate is replaced.
const maxRestarts = 3

// Watch holds the container's place in the namespace, and fails when the gate is
// gone for good. While there is no gate, the fence lets nothing out.
func (n *Network) Watch(ctx context.Context, r *store.Run, _ int) error {
	defer r.Take(passedLease).Close()
	if !n.Gated {
		<-ctx.Done()
		return nil
	}
	if packed := r.Take(passedConfig); packed != nil {
		return n.keepRunning(ctx, r, packed)
	}
	// Only the first container's monitor has the secrets to start a gate with.
	select {
	case <-ctx.Done():
		return nil
	case <-awaitUnlocked(LeaseOf(r.StateDir()), byteKeeper, byteGate):
		return errors.New("the gate of its network namespace died, and the container that started that has ended\n" +
			"hint: restart the whole pod")
	}
}

// keepRunning replaces a dead gate by one with the same rules, addresses, stand-ins and CA.
func (n *Network) keepRunning(ctx context.Context, r *store.Run, packed *os.File) error {
	c, err := reexec.Unpack[config](packed)
	packed.Close()
	if err != nil {
		return err
	}
	if c.Network.Inspects() || c.Network.PodCA || c.ProxyCredentials != "" {
		if err := confine.Hide(); err != nil {
			return err
		}
	}
	netns := r.Take(passedNetns)
	defer netns.Close()
	n.memory = memory{events: r.Take(passedEvents), names: r.Take(passedNames)}
	keeper := newKeeper(c)
	defer keeper.stop()
	questions{r.Take(passedSocket), r.Take(passedKeeper)}.answer(c.Network, keeper)
	// A gate's lock is not enough to wait for: all its sockets must be closed before the next one starts.
	died := make(chan struct{}, 1)
	go func(first *os.File) {
		<-files.Ready(first)
		died <- struct{}{}
	}(r.Take(passedPidfd))
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-died:
		}
		if c.Restarts == maxRestarts {
			return fmt.Errorf("its gate died again after %d restarts\n"+
				"hint: look for what kills it, as in dmesg", maxRestarts)
		}
		c.Restarts++
		c.ExpectsWatcher = expectsWatcher(r)
		p, asked, err := c.start(netns, n.memory, nil)
		if err != nil {
			return fmt.Errorf("its gate died and could not be replaced: %w", err)
		}
		asked.answer(c.Network, keeper)
		go func() {
			_ = p.Wait() // however it ended
			died <- struct{}{}
		}()
		r.Note(fmt.Sprintf("the gate died and was restarted (%d of at most %d times); its open connections were lost",
			c.Restarts, maxRestarts))
	}
}
