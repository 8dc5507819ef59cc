package spec_test

import (
	"fmt"
	"log"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func ExampleHarden() {
	host := spec.Host{
		Memory: 8 * spec.GiB, CPUs: 4, Cgroup: spec.Cgroup{Memory: true, Swap: true, CPU: true, Pids: true},
	}
	bundle := spec.Template()
	bundle.Annotations = map[string]string{"aisb.allow": "example.com", "aisb.memory": "512m"}

	policy, _, err := spec.Resolve(spec.DoorRun, spec.Sources{Annotations: bundle.Annotations}, host)
	if err != nil {
		log.Fatal(err)
	}
	plan, err := spec.Harden(spec.DoorRun, "task", bundle, policy, host)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan.Network)
	fmt.Println(plan.Limits.Memory, plan.Limits.Pids)
	// Output:
	// net allow, allow example.com
	// 512m 4096
}
