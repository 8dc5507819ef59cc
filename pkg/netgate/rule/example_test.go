package rule_test

import (
	"fmt"
	"log"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func ExamplePolicy_Request() {
	allow, err := rule.Parse("GET *.example.com/acme/**")
	if err != nil {
		log.Fatal(err)
	}
	policy, host := rule.NewPolicy([]rule.Rule{allow}, nil), rule.Target{Name: "git.example.com", Port: 443}
	for _, path := range []string{"/acme/app", "/other/app", "/acme/../other"} {
		fmt.Println(path, policy.Request(host, nil, "GET", path).Allowed)
	}
	// Output:
	// /acme/app true
	// /other/app false
	// /acme/../other false
}
