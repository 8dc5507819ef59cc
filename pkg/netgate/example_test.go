package netgate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Check judges as [netgate.Gate.Serve] would, and needs no namespace.
func ExampleGate_Check() {
	allow, err := rule.Parse("example.com")
	if err != nil {
		log.Fatal(err)
	}
	gate := netgate.New(netgate.Config{Allow: []rule.Rule{allow}})
	entry := gate.Check(context.Background(), rule.Target{Name: "example.com", Port: 22})
	fmt.Println(entry.Verdict, entry.Fix)
	// Output: deny --allow example.com:22
}
