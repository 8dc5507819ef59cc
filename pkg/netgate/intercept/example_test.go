package intercept_test

import (
	"bufio"
	"fmt"
	"log"
	"net"
	"net/http"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// A request that Judge refuses is answered without a dial.
func ExampleInspector_Serve() {
	authority, err := intercept.NewAuthority()
	if err != nil {
		log.Fatal(err)
	}
	client, accepted := net.Pipe()
	defer client.Close()
	go intercept.New(authority, nil, nil).Serve(accepted, intercept.Route{
		Target: rule.Target{Name: "example.com", Port: 80},
		Judge: func(method, path string) gatelog.Entry {
			fmt.Println("refusing", method, path)
			return gatelog.New(gatelog.Request, "example.com", 80)
		},
		Record: func(gatelog.Entry) {},
	})

	fmt.Fprint(client, "DELETE /repo?force=1 HTTP/1.1\r\nHost: example.com\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(client), nil)
	if err != nil {
		log.Print(err)
		return
	}
	defer response.Body.Close()
	fmt.Println(response.Status)
	// Output:
	// refusing DELETE /repo
	// 403 Forbidden
}
