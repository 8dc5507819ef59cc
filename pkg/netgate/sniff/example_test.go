package sniff_test

import (
	"errors"
	"fmt"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/sniff"
)

func ExampleScanner() {
	scanner := sniff.New(func(t rule.Target) error {
		if t.Name != "example.com" {
			return errors.New("refused " + t.Name)
		}
		return nil
	})
	for _, host := range []string{"example.com", "example.net"} {
		_, err := scanner.Scan([]byte("GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n"))
		fmt.Println(err)
	}
	// Output:
	// <nil>
	// refused example.net
}
