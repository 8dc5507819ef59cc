package container

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// fenceAlongside runs fence as soon as the container has its namespaces, while
// libcontainer goes on to mount and to compile the filter: either takes about a
// third of a start. Call it from the thread that then launches.
//
// The function that it returns takes the launched process, or nil if there is
// none. It waits for the fence, and returns the container's lease.
func (c *Container) fenceAlongside(r Request) func(*Process) (*os.File, error) {
	// libcontainer tells us the pid only at the end, but makes the process our child.
	children := fmt.Sprintf("/proc/self/task/%d/children", unix.Gettid())
	launched, done := make(chan struct{}), make(chan struct{})
	var (
		pid   int
		lease *os.File
		err   error
	)
	go func() {
		defer close(done)
		began := time.Now()
		for pid = childInContainer(children); pid == 0; pid = childInContainer(children) {
			select {
			case <-launched:
				return
			case <-time.After(max(time.Millisecond, time.Since(began)/16)): // rarely, where starts are slow
			}
		}
		if lease, err = c.fence(r, pid); err == nil {
			c.startMonitor() // it too has time to boot
		}
	}()

	return func(first *Process) (*os.File, error) {
		close(launched)
		<-done
		switch {
		case first != nil && pid == 0: // this kernel does not list children
			return c.fence(r, first.Pid)
		case first != nil && pid == first.Pid:
			return lease, err
		}
		lease.Close()
		return nil, cmp.Or(err, errors.New("the fenced process is not the container's"))
	}
}

// childInContainer returns the listed process that has left our PID namespace,
// which is the last namespace that a container's first process gets, or 0.
func childInContainer(children string) int {
	list, _ := os.ReadFile(children) // without it, the fence waits for the launch
	for child := range strings.FieldsSeq(string(list)) {
		// Only a namespace that can be seen counts as another one.
		if ns := "/proc/" + child + "/ns/pid"; !files.Same(ns, "/proc/self/ns/pid") && files.Exists(ns) {
			pid, _ := strconv.Atoi(child)
			return pid
		}
	}
	return 0
}
