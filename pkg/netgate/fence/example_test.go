package fence_test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/fence"
)

// Whatever address the fenced side dials, the connection arrives at the sockets.
func ExampleRaise() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	program := exec.Command("sleep", "60")
	program.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	check(program.Start())
	defer func() { _, _ = program.Process.Kill(), program.Wait() }()
	netns, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", program.Process.Pid))
	check(err)
	defer netns.Close()

	sockets, err := fence.Raise(netns, fence.Options{})
	check(err)
	defer sockets.Close()

	inside, err := fence.Inward(netns)
	check(err)
	dialled, err := inside.Dial("tcp", "192.0.2.7:5432")
	check(err)
	defer dialled.Close()
	accepted, err := sockets.TCP[0].Accept()
	check(err)
	defer accepted.Close()
	fmt.Println("it asked for", accepted.LocalAddr())
	// Output: it asked for 192.0.2.7:5432
}
