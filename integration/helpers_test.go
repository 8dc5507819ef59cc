package integration

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// This file holds what tests of many topics share.

// helperOf returns the pid of one of the runtime's own processes.
func helperOf(t testing.TB, verb, id string) int {
	t.Helper()
	pids := lab.Running(t, "aisb-runtime "+verb+" "+id)
	if len(pids) != 1 {
		t.Fatalf("%s of %s is %v", verb, id, pids)
	}
	return pids[0]
}

// idle announces itself and then waits to be ended.
const idle = "echo ready; exec sleep 600"

// background starts an idle sandbox under the given id, and ends it with the test.
func background(t testing.TB, u *lab.User, id string, flags ...string) {
	t.Helper()
	p := u.Start(lab.SandboxArgs(idle, append(flags, "--name", id)...)...)
	p.Await("ready")
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		p.Wait()
	})
}

// detach starts a sandbox that waits for exec, and deletes it with the test.
func detach(t *testing.T, u *lab.User, flags ...string) (id string) {
	t.Helper()
	id = strings.TrimSuffix(u.Run(append([]string{"sandbox", "--detach"}, flags...)...).OK().Stdout, "\n")
	t.Cleanup(func() { u.Run("delete", "--force", id).OK() })
	return id
}

func execIn(u *lab.User, id, script string, flags ...string) lab.Result {
	return u.Run(append(append([]string{"exec"}, flags...), id, "sh", "-c", script)...)
}

// create returns the process whose output the container has inherited.
func create(t *testing.T, u *lab.User, id, bundle string, flags ...string) *lab.Process {
	t.Helper()
	p := u.Start(append(append([]string{"create", "--bundle", bundle}, flags...), id)...)
	t.Cleanup(func() { u.Run("delete", "--force", id).OK() })
	p.Exited().OK()
	return p
}

// running creates and starts an idle container.
func running(t *testing.T, u *lab.User, id string, flags ...string) *lab.Process {
	t.Helper()
	container := create(t, u, id, u.Bundle(idle), flags...)
	u.Run("start", id).OK()
	container.Await("ready")
	return container
}

// joining is an edit for a bundle, which then shares a namespace with the container id.
func joining(u *lab.User, id string, kind specs.LinuxNamespaceType) func(*specs.Spec) {
	name := map[specs.LinuxNamespaceType]string{specs.NetworkNamespace: "net", specs.PIDNamespace: "pid"}[kind]
	return func(s *specs.Spec) {
		i := slices.IndexFunc(s.Linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
		s.Linux.Namespaces[i].Path = fmt.Sprintf("/proc/%d/ns/%s", stateOf(u, id).Pid, name)
	}
}

func stateOf(u *lab.User, id string) (state specs.State) {
	u.Run("state", id).OK().Decode(&state)
	return state
}

func awaitStatus(t *testing.T, u *lab.User, id string, status specs.ContainerState) {
	t.Helper()
	lab.Eventually(t, id+" to be "+string(status), func() bool { return stateOf(u, id).Status == status })
}

func awaitStop(t *testing.T, u *lab.User, id string) {
	t.Helper()
	awaitStatus(t, u, id, specs.StateStopped)
}

// runtimeProcesses returns the runtime and its helpers. It goes by the program,
// as the arguments of the tests' own ancestors may hold that name too.
func runtimeProcesses(t *testing.T) []int {
	var pids []int
	for _, p := range lab.Processes(t) {
		if filepath.Base(p.Args[0]) == filepath.Base(lab.Runtime) {
			pids = append(pids, p.Pid)
		}
	}
	return pids
}

// killAtOnce kills processes so that none can clean up after another.
func killAtOnce(pids ...int) {
	for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range pids {
			_ = syscall.Kill(pid, sig) // it may have died with its parent
		}
	}
}

// killRun kills the "caller" or the "monitor" of the foreground run box, or both at once. After
// both, it starts another run, which is all that is left to clean up.
func killRun(t *testing.T, u *lab.User, caller *lab.Process, victims []string) {
	t.Helper()
	pids := map[string]int{"caller": caller.Pid(), "monitor": helperOf(t, "monitor", "box")}
	for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, victim := range victims {
			lab.Check(t, syscall.Kill(pids[victim], sig))
		}
	}
	caller.Wait()
	if len(victims) == 2 {
		u.Sandbox("true").OK()
	}
}

// reboot ends every process of the runtime's and empties the state directory. The cgroups stay.
func reboot(t *testing.T, u *lab.User) {
	t.Helper()
	killAtOnce(append(runtimeProcesses(t), lab.Running(t, "/run/aisb/init")...)...)
	lab.Eventually(t, "the processes to end", func() bool { return len(runtimeProcesses(t)) == 0 })
	u.Sh("rm -r " + u.StateRoot + "/*").OK()
}

// repository makes u's project a repository with one commit.
func repository(u *lab.User) {
	u.Write("~/.gitconfig",
		"[user]\nname = Test\nemail = test@a.test\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
	u.Write("src/main.c", "one\ntwo\n")
	u.Write("README", "read me\n")
	u.Sh("git init -q && git add -A && git commit -qm first").OK()
}

// serveAt serves h at every address of the lab, with TLS if it is secure, and returns the port.
func serveAt(t *testing.T, secure bool, h http.HandlerFunc) string {
	s := &httptest.Server{Listener: lab.Listen(t, ":0"), Config: &http.Server{Handler: h}}
	// The gate dials before a request is judged, and hangs up if it is refused.
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	if secure {
		s.Listener = lab.Secure(s.Listener)
	}
	s.Start()
	t.Cleanup(s.Close)
	return portOf(s)
}

func portOf(s *httptest.Server) string { return s.URL[strings.LastIndex(s.URL, ":")+1:] }

// bindMount mounts from at to, on the test host and until the test ends.
func bindMount(t testing.TB, from, to string) {
	t.Helper()
	lab.Check(t, unix.Mount(from, to, "", unix.MS_BIND, ""))
	t.Cleanup(func() { lab.Check(t, unix.Unmount(to, unix.MNT_DETACH)) })
}

func goRoot(t *testing.T) string {
	t.Helper()
	dir, err := exec.Command("go", "env", "GOROOT").Output()
	lab.Check(t, err)
	return strings.TrimSpace(string(dir))
}

// fetched returns a path at which u can use what a script has downloaded.
func fetched(t testing.TB, u *lab.User, name, script string) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	lab.Check(t, err)
	cache += "/aisb-dev/" + name
	if _, err := os.Stat(cache + ".done"); err != nil {
		t.Fatalf("%s has not been fetched\nhint: run %s", name, script)
	}
	// The cache is in a home that the ordinary user cannot enter.
	dir := u.Mkdir("~/" + name)
	bindMount(t, cache, dir)
	return dir
}

// withTools puts directories of what hack/agent-deps has fetched first on u's PATH.
func withTools(t *testing.T, u *lab.User, dirs ...string) *lab.User {
	t.Helper()
	var path []string
	for _, dir := range dirs {
		name, rest, _ := strings.Cut(dir, "/")
		top := fetched(t, u, "agents/"+name, "hack/agent-deps slow")
		path = append(path, top+"/"+rest)
	}
	// conda's node would look for OpenSSL's configuration in the cache.
	return u.With("PATH="+strings.Join(append(path, lab.SystemPath), ":"), "OPENSSL_CONF=/dev/null")
}

// withAgent puts a directory of an agent's installation on u's PATH.
func withAgent(t *testing.T, u *lab.User, name, bin string) *lab.User {
	t.Helper()
	return withTools(t, u, name+"/node_modules/"+bin)
}

// oneError checks that a command printed a single error, hints and warnings aside.
func oneError(t *testing.T, r lab.Result) {
	t.Helper()
	var errors []string
	for line := range strings.Lines(r.Stderr) {
		text := strings.TrimPrefix(line, "aisb-runtime: ")
		if !strings.HasPrefix(text, "hint: ") && !strings.HasPrefix(text, "warning: ") {
			errors = append(errors, line)
		}
	}
	if len(errors) != 1 || !strings.HasPrefix(errors[0], "aisb-runtime: ") || r.Stdout != "" {
		t.Errorf("want one error and no output from %v", r)
	}
}

// unseen checks that the servers recorded none of the events.
func unseen(t *testing.T, events lab.Events) {
	t.Helper()
	if len(events) > 0 {
		t.Errorf("the servers saw %+v", events)
	}
}

// allow returns the flags that allow the rules.
func allow(rules ...string) []string {
	var flags []string
	for _, rule := range rules {
		flags = append(flags, "--allow", rule)
	}
	return flags
}
