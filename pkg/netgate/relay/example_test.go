package relay_test

import (
	"fmt"
	"io"
	"net"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/relay"
)

// connected returns the two ends of a connection over loopback.
func connected() (near, far *net.TCPConn) {
	l, _ := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	defer l.Close()
	near, _ = net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	far, _ = l.AcceptTCP()
	return near, far
}

// A half-close carries through, so a server can answer once it has read all.
func ExampleJoin() {
	client, accepted := connected()
	dialled, server := connected()
	defer client.Close()
	from, to := relay.NewConn(accepted), relay.NewConn(dialled)
	go relay.Join(from, to, func() error { return from.CopyTo(to, relay.All) })

	go func() {
		defer server.Close()
		question, _ := io.ReadAll(server)
		fmt.Fprintf(server, "heard %q", question)
	}()
	fmt.Fprint(client, "hello")
	_ = client.CloseWrite()
	answer, _ := io.ReadAll(client)
	fmt.Println(string(answer))
	// Output: heard "hello"
}
