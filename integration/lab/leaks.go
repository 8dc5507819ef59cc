package lab

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/nftables"
	"github.com/moby/sys/mountinfo"
	"github.com/vishvananda/netlink"
)

// grace is how long helpers may take to notice that their container is gone.
const grace = 20 * time.Second

// systemdsOwn matches the cgroups that systemd makes as it pleases. Containers get scopes.
var systemdsOwn = regexp.MustCompile(`(\.(service|slice|socket|mount)|/init\.scope)$`)

// CheckLeaks fails the test if it ends with a process, link, routing rule,
// nftables table, mount or cgroup that the host did not have at this call, or
// with a new entry in one of dirs.
func CheckLeaks(t testing.TB, dirs ...string) {
	t.Helper()
	leaks := Snapshot(t, dirs...)
	t.Cleanup(func() {
		if !Soon(func() bool { return len(leaks()) == 0 }) {
			t.Errorf("left behind:\n%s", strings.Join(leaks(), "\n"))
		}
	})
}

// Soon reports whether ok comes true in the time that helpers may take to clean up.
func Soon(ok func() bool) bool { return poll(grace, ok) }

// Snapshot returns a function that lists what [CheckLeaks] would report.
func Snapshot(t testing.TB, dirs ...string) func() []string {
	before := inventory(t, dirs)
	return func() []string {
		var leaks []string
		for key, detail := range inventory(t, dirs) {
			if _, old := before[key]; !old {
				leaks = append(leaks, key+" "+detail)
			}
		}
		slices.Sort(leaks)
		return leaks
	}
}

// inventory maps the identity of each thing on the host to details for a report.
func inventory(t testing.TB, dirs []string) map[string]string {
	things := map[string]string{}
	for _, p := range Processes(t) {
		things["process "+strconv.Itoa(p.Pid)] = strings.Join(p.Args, " ")
	}
	links, err := netlink.LinkList()
	Check(t, err)
	for _, link := range links {
		things["link "+link.Attrs().Name] = link.Type()
	}
	rules, err := netlink.RuleList(netlink.FAMILY_V4)
	Check(t, err)
	for _, rule := range rules {
		things[rule.String()] = ""
	}
	tables, err := new(nftables.Conn).ListTables()
	Check(t, err)
	for _, table := range tables {
		things[fmt.Sprintf("nftables table %d %s", table.Family, table.Name)] = ""
	}
	mounts, err := mountinfo.GetMounts(nil)
	Check(t, err)
	for _, mount := range mounts {
		things["mount "+mount.Mountpoint] = mount.FSType
	}
	Check(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		// An error means that the cgroup has just gone.
		if err == nil && entry.IsDir() && !systemdsOwn.MatchString(path) {
			things["cgroup "+path] = ""
		}
		return nil
	}))
	for _, dir := range dirs {
		// A state root's dot-directories belong to the runtime, not to a container.
		paths, err := filepath.Glob(dir + "/[^.]*")
		Check(t, err)
		for _, path := range paths {
			things["file "+path] = ""
		}
	}
	return things
}

// Proc is a process on the host.
type Proc struct {
	Pid  int
	Args []string
}

// Processes lists the live processes of the host and of its containers, but not
// kernel threads or systemd's services.
func Processes(t testing.TB) []Proc {
	t.Helper()
	dirs, err := filepath.Glob("/proc/[0-9]*")
	Check(t, err)
	var procs []Proc
	for _, dir := range dirs {
		// A read fails if the process has just exited.
		cmdline, _ := os.ReadFile(dir + "/cmdline")
		cgroup, _ := os.ReadFile(dir + "/cgroup")
		if len(cmdline) == 0 || systemdsOwn.MatchString(strings.TrimSpace(string(cgroup))) {
			continue
		}
		pid, err := strconv.Atoi(filepath.Base(dir))
		Check(t, err)
		procs = append(procs, Proc{pid, strings.Split(strings.TrimSuffix(string(cmdline), "\x00"), "\x00")})
	}
	return procs
}

// Running returns the ids of the processes whose command line holds text.
func Running(t testing.TB, text string) []int {
	t.Helper()
	var pids []int
	for _, p := range Processes(t) {
		if strings.Contains(strings.Join(p.Args, " "), text) {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}
