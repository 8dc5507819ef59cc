package layout

import "testing"

func TestAddAccountKeepsTheImages(t *testing.T) {
	got := addAccount("sandbox:x:1000:", "root:x:0:\nsandbox:x:7:\nnode:x:1000:")
	if want := "sandbox:x:1000:\nroot:x:0:\nnode:x:1000:\n"; got != want {
		t.Errorf("got %q", got)
	}
}
