package dns_test

import (
	"fmt"
	"net/netip"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/dns"
)

func ExampleTable() {
	table := dns.NewTable(netip.MustParsePrefix("198.19.0.0/16"))
	addr := table.Bind("example.com")
	name, _ := table.Name(addr)
	fmt.Println(addr, name)
	// Output: 198.19.0.1 example.com
}
