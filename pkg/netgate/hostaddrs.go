package netgate

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const hostAddrsTTL = time.Second

// hostAddrs tracks the addresses that lead back to this machine. They change
// during a run: a laptop joins a VPN, an engine adds an interface.
type hostAddrs struct {
	fixed []netip.Addr

	mu      sync.Mutex
	all     []netip.Addr
	expires time.Time
}

func (h *hostAddrs) get() ([]netip.Addr, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Now().Before(h.expires) {
		return h.all, nil
	}
	live, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("the host's own addresses are unknown: %w", err)
	}
	h.all, h.expires = slices.Clone(h.fixed), time.Now().Add(hostAddrsTTL)
	for _, a := range live {
		if network, ok := a.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			h.all = append(h.all, addr)
		}
	}
	return h.all, nil
}
