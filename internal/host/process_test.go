package host

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestProcessOf(t *testing.T) {
	const name = "a) R 1 (b"
	program := filepath.Join(t.TempDir(), name)
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	child := exec.Command(program, "-c", "exit")
	child.SysProcAttr = &unix.SysProcAttr{Setsid: true}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	pid := child.Process.Pid
	if err := unix.Waitid(unix.P_PID, pid, nil, unix.WEXITED|unix.WNOWAIT, nil); err != nil {
		t.Fatal(err)
	}
	if p := ProcessOf(pid); p.Name != name || p.State != "Z" || p.Parent != os.Getpid() || p.Session != pid || p.Flags == 0 {
		t.Errorf("the child is %+v", p)
	}
	if err := child.Wait(); err != nil {
		t.Fatal(err)
	}
	if p := ProcessOf(pid); p != (Process{}) {
		t.Errorf("once reaped, it is %+v", p)
	}
}
