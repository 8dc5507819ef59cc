package gatelog_test

import (
	"fmt"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

func ExampleRead() {
	log := `{"v":1,"time":"2026-01-02T03:04:05Z","verdict":"allow","kind":"connect","host":"example.com","port":443}` +
		"\n"
	for entry, err := range gatelog.Read(strings.NewReader(log)) {
		fmt.Println(entry.Host, entry.Allowed(), err)
	}
	// Output: example.com true <nil>
}
