// Package lab is the harness of the black-box tests. It turns a throwaway host
// (hack/testhost, or the guest of hack/vm) into a machine with the runtime
// installed, two accounts, and a small internet whose servers record what
// reaches them.
//
//	test host                            servers' namespace (forwards nothing)
//	+--------------------------+         +-------------------------------------+
//	| root, tester             |         | 192.0.2.53      DNS                 |
//	| aisb-runtime, its gates  |         | 198.51.100.10   *.test              |
//	|                          |  veth   | 203.0.113.20    b.test              |
//	| lab0 192.0.2.2 ----------+---------+ 192.0.2.1       the default route   |
//	|      2001:db8::2         |         | 2001:db8:1::10  v6.test             |
//	| resolv.conf: 192.0.2.53  |         | 10.9.8.7        private.a.test      |
//	+--------------------------+         +-------------------------------------+
//
// Every address serves HTTP (80, 9999), HTTPS (443, 8443) under a CA that the
// host trusts, an echo (7, TCP and UDP) and a greeting (25). [ServeGit] adds git
// over HTTPS and ssh.
//
// The leak check and the servers' record cover the whole host, so tests that
// use the lab do not run in parallel.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

const (
	// Dir is scratch space on disk that ends with the host.
	Dir = "/srv/lab"
	// Runtime is the binary under test, where every account can run it.
	Runtime = Dir + "/bin/aisb-runtime"

	// Patience bounds every wait. It only ends a test that would hang, so it is
	// generous enough for a loaded or emulated machine.
	Patience = 90 * time.Second

	// marker exists only on a host that tests may change.
	marker = "/run/testhost"
)

// Main prepares the host, runs the tests and returns their exit status. Call it
// from TestMain. On any other machine it builds the runtime and starts the test
// binary again under hack/testhost. LAB_RUNTIME names a binary to test in place
// of bin/aisb-runtime.
func Main(m *testing.M) int {
	setUp := moveToTestHost
	if exists(marker) {
		setUp = prepareHost
	}
	if err := setUp(); err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		return 1
	}
	return m.Run()
}

// Checkout returns the root of the source tree.
func Checkout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			return dir, nil
		}
	}
	return "", errors.New("no go.mod above the working directory")
}

// InCheckout returns the path of a file in the source tree.
func InCheckout(t testing.TB, name string) string {
	t.Helper()
	checkout, err := Checkout()
	Check(t, err)
	return filepath.Join(checkout, name)
}

// moveToTestHost returns only on failure.
func moveToTestHost() error {
	checkout, err := Checkout()
	if err != nil {
		return err
	}
	if os.Getenv("LAB_RUNTIME") == "" {
		if err := run("make", "-C", checkout, "build"); err != nil {
			return err
		}
	}
	testhost := filepath.Join(checkout, "hack/testhost")
	return syscall.Exec(testhost, append([]string{testhost}, os.Args...), os.Environ())
}

func prepareHost() error {
	syscall.Umask(0o022)
	if err := os.Mkdir(Dir, 0o755); err != nil {
		return fmt.Errorf("%w\nhint: each test binary needs a host of its own: use make test", err)
	}
	for _, step := range []func() error{installRuntime, addAccounts, connect, trustCA, serve} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func installRuntime() error {
	built := os.Getenv("LAB_RUNTIME")
	if built == "" {
		checkout, err := Checkout()
		if err != nil {
			return err
		}
		built = filepath.Join(checkout, "bin/aisb-runtime")
	}
	// The copy of /etc may hold this machine's own policy.
	if err := os.RemoveAll("/etc/aisb"); err != nil {
		return err
	}
	return run("install", "-D", built, Runtime)
}

// Eventually waits until ok returns true, and ends the test if it never does.
func Eventually(t testing.TB, what string, ok func() bool) {
	t.Helper()
	if !poll(Patience, ok) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func poll(limit time.Duration, ok func() bool) bool {
	deadline := time.Now().Add(limit)
	for pause := 2 * time.Millisecond; !ok(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// Check ends the test if err is not nil.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// replace writes a file of /etc without following a link, which could lead out
// of the throwaway copy.
func replace(path, text string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(text), 0o644)
}

func appendTo(path, text string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return replace(path, string(old)+text)
}
