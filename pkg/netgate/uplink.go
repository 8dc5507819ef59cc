package netgate

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
)

const uplinkTTL = time.Second

// Host is what changes around a gate during a run: a laptop joins a VPN, an engine adds a network.
type Host struct {
	// Addrs, ResolvConf and Hosts are as in [Config].
	Addrs             []netip.Addr
	ResolvConf, Hosts *os.File
}

// uplink follows the host's files, and the addresses that lead back to this machine.
type uplink struct {
	resolver *dns.Resolver
	refresh  func() Host

	mu      sync.Mutex
	host    []netip.Addr
	all     []netip.Addr
	expires time.Time
}

// addrs returns the host's addresses and those of the gate's own namespace.
func (u *uplink) addrs() ([]netip.Addr, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if time.Now().Before(u.expires) {
		return u.all, nil
	}
	if u.refresh != nil {
		now := u.refresh()
		u.host = now.Addrs
		u.resolver.SetFiles(now.ResolvConf, now.Hosts)
	}
	live, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("the host's own addresses are unknown: %w", err)
	}
	u.all, u.expires = slices.Clone(u.host), time.Now().Add(uplinkTTL)
	for _, a := range live {
		if network, ok := a.(*net.IPNet); ok {
			addr, _ := netip.AddrFromSlice(network.IP)
			u.all = append(u.all, addr)
		}
	}
	return u.all, nil
}

// lookup resolves a name by the files that the host has now.
func (u *uplink) lookup(ctx context.Context, name string, search bool) ([]netip.Addr, error) {
	if _, err := u.addrs(); err != nil {
		return nil, err
	}
	return u.resolver.Lookup(ctx, name, search)
}
