package fence

import (
	"errors"
	"io"
	"strings"
	"testing"
)

func TestTapsDecideOnHandshakes(t *testing.T) {
	for name, o := range map[string]Options{
		"standalone": {Taps: true, HostPorts: []uint16{22, 23}},
		"shared":     {Taps: true, Shared: true},
	} {
		t.Run(name, func(t *testing.T) {
			box := newNamespace(t)
			hosts := []string{far4, world4, world6}
			if o.Shared {
				box.plugIn()
			} else {
				hosts = append(hosts, "127.0.0.1", "[::1]")
			}
			box.raise(o).Close() // as by a gate that has died
			s := box.raise(o)
			// The web's ports wait for nobody, and the others for an answer.
			box.reaches("gate", tcp(far4+":80"), tcp(world6+":443"))
			box.loses(tcp(far4 + ":22"))

			for _, tap := range s.Taps {
				go func() {
					for p, err := tap.Next(); err == nil; p, err = tap.Next() {
						answer := p.Refuse
						if p.To.Port() == 22 {
							answer = p.Accept
						}
						if err := answer(); err != nil {
							t.Errorf("answer for %s: %v", p.To, err)
						}
					}
				}()
			}
			for _, host := range hosts {
				box.reaches("gate", tcp(host+":22"))
				box.refuses(tcp(host + ":23"))
			}
		})
	}
}

func TestTapShowsDroppedUDP(t *testing.T) {
	for _, shared := range []bool{false, true} {
		box := newNamespace(t)
		tap := box.raise(Options{Taps: true, Shared: shared}).Taps[1]
		box.reaches("gate", udp("198.18.0.1:53"))
		box.refuses(udp(far4+":443"), udp(world6+":53"))
		tap.Stop()
		var seen []string
		p, err := tap.Next()
		for ; err == nil && p.UDP; p, err = tap.Next() {
			seen = append(seen, p.To.String())
		}
		if got := strings.Join(seen, " "); got != far4+":443 "+world6+":53" || !errors.Is(err, io.EOF) {
			t.Errorf("saw %s, then %v", got, err)
		}
	}
}
