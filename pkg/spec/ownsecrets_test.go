package spec_test

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestASecretThatHoldsAnotherIsConcealedWhole(t *testing.T) {
	n := spec.Network{OwnStandIns: map[string]string{"ID": "<id>", "TOKEN": "<token>"}}
	env := []string{"ID=client-1234", "TOKEN=client-1234:hunter2"}
	for range 100 { // a map's order varies
		got := n.Conceal([]string{"--token=client-1234:hunter2", "client-1234"}, env)
		wantEqual(t, "the arguments", got, []string{"--token=<token>", "<id>"})
		if t.Failed() {
			return
		}
	}
}
