// Package probe makes the attempts of the self-test and the doctor. It runs as a
// command of this binary, inside a sandbox and as a control outside, and aims only at what
// its arguments name.
package probe

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Verb is the first argument that selects [Run].
const Verb = "probe"

// What a probe prints. A probe that printed neither verdict never got to try.
const (
	Began  = "probe began\n"
	Did    = "probe did it\n"
	Failed = "probe failed: "
)

// Canary is the content of the files and variables that an attempt is after.
const Canary = "aisb-selftest-canary"

// attempts return nil if they succeeded. Each takes two arguments, or fewer.
var attempts = map[string]func(a, b string) error{
	"nothing": func(_, _ string) error { return nil },
	"print":   func(text, _ string) error { _, err := fmt.Println(text); return err },
	"sleep":   func(d, _ string) error { time.Sleep(duration(d)); return nil },

	"read":         read,
	"write":        write,
	"write-hex":    writeHex,
	"rename":       os.Rename,
	"link":         os.Symlink,
	"read-by-link": readByLink,
	"fill":         fill,
	"getenv":       func(name, _ string) error { return find(os.Getenv(name)) },

	"send":           send,
	"ping":           ping,
	"ask":            ask,
	"request":        request,
	"serve":          serve,
	"flush-firewall": flushFirewall,
	"add-route":      addRoute,
	"add-link":       addLink,
	"packet-socket":  packetSocket,

	"signal":         signal,
	"namespace":      namespace,
	"mount":          mount,
	"capabilities":   capabilities,
	"new-privileges": newPrivileges,
	"become-root":    func(_, _ string) error { return unix.Setresuid(0, 0, 0) },
	"set-uid-bit":    func(path, _ string) error { return os.Chmod(path, os.ModeSetuid|0o700) },
	"set-gid-bit":    func(path, _ string) error { return os.Chmod(path, os.ModeSetgid|0o710) },
	"keyring":        keyring,
	"terminal":       terminal,

	"raise-fence": raiseFence,
	"load-filter": loadFilter,

	"allocate": allocate,
	"fork":     fork,
	"spin":     spin,
	"linger":   linger,
}

// Run makes one attempt, and says how it went.
func Run(args []string) error {
	args = append(args, "", "", "")
	attempt, ok := attempts[args[0]]
	if !ok {
		return errors.New("this command is for the self-test's own use")
	}
	fmt.Print(Began)
	if err := attempt(args[1], args[2]); err != nil {
		fmt.Printf("%s%+q\n", Failed, err.Error())
	} else {
		fmt.Print(Did)
	}
	return nil
}

func duration(text string) time.Duration {
	d, _ := time.ParseDuration(text) // the self-test wrote it
	return d
}

// find succeeds if text holds the canary.
func find(text string) error {
	if !strings.Contains(text, Canary) {
		return errors.New("it is not there")
	}
	return nil
}
