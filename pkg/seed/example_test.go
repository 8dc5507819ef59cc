package seed_test

import (
	"fmt"

	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
)

// The sandbox keeps the theme that it chose, and follows the host's new model.
func ExampleMerge() {
	base := seed.Object{"theme": "dark", "model": "old"}
	host := seed.Object{"theme": "dark", "model": "new"}
	sandbox := seed.Object{"theme": "light", "model": "old"}
	fmt.Println(seed.Merge(base, host, sandbox))
	// Output: map[model:new theme:light]
}
