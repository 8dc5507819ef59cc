package container

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// WithNamespaces calls use as soon as the next container has its namespaces, while
// libcontainer goes on to mount and to compile the filter, which is a third of a
// start. Call it from the thread that then creates the container.
//
// The function that it returns waits for use. It takes the pid of the container's
// first process, or 0 if that did not start.
func WithNamespaces(use func(pid int) error) (wait func(first int) error) {
	// libcontainer tells us the pid only at the end, but makes the process our child.
	children := fmt.Sprintf("/proc/self/task/%d/children", unix.Gettid())
	created, done := make(chan struct{}), make(chan struct{})
	var pid int
	var err error
	go func() {
		defer close(done)
		began := time.Now()
		ours, _ := os.Readlink("/proc/self/ns/pid") // see childInContainer
		for pid = childInContainer(children, ours); pid == 0; pid = childInContainer(children, ours) {
			select {
			case <-created:
				return
			case <-time.After(max(time.Millisecond, time.Since(began)/16)): // rarely, where starts are slow
			}
		}
		err = use(pid)
	}()

	return func(first int) error {
		close(created)
		<-done
		switch {
		case first == 0 || pid == first:
			return err
		case pid == 0: // this kernel does not list children
			return use(first)
		}
		return errors.New("another process was taken for the container's first")
	}
}

// childInContainer returns the listed process that has left our PID namespace,
// which is the last namespace that a container's first process gets, or 0.
func childInContainer(children, ours string) int {
	list, _ := os.ReadFile(children) // without it, the work waits for the container
	for child := range strings.FieldsSeq(string(list)) {
		// Only a namespace that can be seen counts as another one.
		if ns, err := os.Readlink("/proc/" + child + "/ns/pid"); err == nil && ours != "" && ns != ours {
			pid, _ := strconv.Atoi(child)
			return pid
		}
	}
	return 0
}
