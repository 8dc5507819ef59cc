package gate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// publication is what published ports need, and a confined gate cannot open.
type publication struct {
	listeners map[*net.TCPListener]uint16 // to the port inside
	inward    *net.Dialer
}

func publish(ports []spec.Published, netns *os.File) (p publication, err error) {
	if len(ports) == 0 {
		return p, nil
	}
	var config net.ListenConfig
	config.SetMultipathTCP(false) // it cannot be spliced
	p.listeners = make(map[*net.TCPListener]uint16)
	for _, port := range ports {
		network := "tcp6"
		if port.Host.Addr().Is4() {
			network = "tcp4"
		}
		l, err := config.Listen(context.Background(), network, port.Host.String())
		if err != nil {
			return p, fmt.Errorf("publish on %s: %w\n"+
				"hint: choose another port of the host, as in --publish HOSTPORT:%d",
				port.Host, errors.Unwrap(err), port.Port)
		}
		p.listeners[l.(*net.TCPListener)] = port.Port
	}
	p.inward, err = fence.Inward(netns)
	return p, err
}

// serve relays each port through gate, and reports to failed one that fails.
func (p publication) serve(gate *netgate.Gate, failed chan<- error) {
	for l, port := range p.listeners {
		go func() { failed <- gate.Publish(l, port, p.inward) }()
	}
}
