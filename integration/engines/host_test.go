// Package engines tests the runtime under real Docker, podman and Kubernetes,
// with runc under the same engine as the control. hack/engine-deps fetches them.
package engines

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	// tools is what hack/engine-deps fetched, where every account can read it.
	tools = lab.Dir + "/engines"
	// ownHost is set for the process that runs one test on a host of its own.
	ownHost = "LAB_OWN_HOST"

	hostConfig = "/etc/aisb/config.toml"
)

func TestMain(m *testing.M) {
	flag.Parse()
	if os.Getenv(ownHost) != "" || flag.Lookup("test.bench").Value.String() != "" {
		os.Exit(lab.Main(m))
	}
	os.Exit(m.Run())
}

// onOwnHost runs test on a new throwaway host. An engine leaves bridges, cgroups
// and firewall rules that would change what the next one does.
func onOwnHost(t *testing.T, test func()) {
	if os.Getenv(ownHost) != "" {
		test()
		return
	}
	t.Parallel()
	pattern := "^" + t.Name() + "$"
	if _, subtests, ok := strings.Cut(flag.Lookup("test.run").Value.String(), "/"); ok {
		pattern += "/" + subtests
	}
	cmd := exec.Command(lab.InCheckout(t, "hack/testhost"), os.Args[0], "-test.run", pattern,
		fmt.Sprint("-test.v=", testing.Verbose()))
	cmd.Env = append(os.Environ(), ownHost+"=1")
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	lab.Check(t, cmd.Run())
}

// prepareHost puts the named sets of tools on PATH, ahead of Debian's engines,
// and returns root.
func prepareHost(t testing.TB, sets ...string) *lab.User {
	t.Helper()
	cache, err := os.UserCacheDir()
	lab.Check(t, err)
	cache += "/aisb-dev/engines"
	path := ""
	for _, set := range append(sets, "debian") {
		if _, err := os.Stat(cache + "/" + set + ".done"); err != nil {
			t.Fatalf("%s has not been fetched\nhint: run hack/engine-deps slow", set)
		}
		path += tools + "/" + set + "/bin:"
	}
	t.Setenv("PATH", path+tools+"/debian/sbin:"+lab.SystemPath)

	bind(t, cache, tools)
	// Engines write to these whatever their data root is.
	for _, dir := range []string{"/var/lib", "/var/log", "/var/cache", "/opt", "/dev/shm"} {
		scratch := lab.Dir + "/scratch" + dir
		lab.Check(t, os.MkdirAll(scratch, 0o755))
		bind(t, scratch, dir)
	}
	root := account(t, "root", 0)
	root.Sh("chmod 1777 /dev/shm; rm -rf /etc/docker /etc/containers /etc/containerd /etc/cni").OK()
	root.Write(lab.Dir+"/bin/sudo", "#!/bin/sh\nexec \"$@\"\n")
	return root
}

func bind(t testing.TB, from, to string) {
	t.Helper()
	lab.Check(t, os.MkdirAll(to, 0o755))
	lab.Check(t, unix.Mount(from, to, "", unix.MS_BIND, ""))
}

// account gives a user a new home, in /etc/passwd too: a daemon has no $HOME.
func account(t testing.TB, name string, uid int) *lab.User {
	t.Helper()
	home := lab.Dir + "/" + name
	u := (&lab.User{UID: uid, Home: home, Project: home, Env: []string{"HOME=" + home, "PATH=" + os.Getenv("PATH"), "TERM=dumb"}}).For(t)
	u.Mkdir(home)
	entry := regexp.MustCompile(`(?m)^(` + name + `(:[^:]*){4}):[^:]*`)
	lab.Check(t, os.WriteFile("/etc/passwd", []byte(entry.ReplaceAllString(u.Read("/etc/passwd"), "$1:"+home)), 0o644))
	return u
}

// daemon starts a command with the environment that systemd would give it, and
// shows the end of its log if the test fails.
func daemon(t testing.TB, root *lab.User, command string) *lab.Process {
	t.Helper()
	log := root.Path(strings.Fields(command)[0] + ".log")
	cmd := root.Command("sh", "-c", "exec "+command+" >>"+log+" 2>&1")
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s:\n%s", log, root.Sh("tail -n 4 "+log+" | cut -c -400").Stdout)
		}
	})
	return lab.Start(t, cmd)
}

// await repeats a script until it succeeds, and returns that result.
func await(t testing.TB, u *lab.User, script string) (r lab.Result) {
	t.Helper()
	defer func() {
		if r.Status != 0 {
			t.Log(r)
		}
	}()
	lab.Eventually(t, script, func() bool {
		r = u.Sh(script)
		return r.Status == 0
	})
	return r
}

// setPolicy writes the host's configuration, for the length of a test.
func setPolicy(t testing.TB, toml string) {
	t.Helper()
	lab.Check(t, os.MkdirAll(filepath.Dir(hostConfig), 0o755))
	lab.Check(t, os.WriteFile(hostConfig, []byte(toml), 0o644))
	t.Cleanup(func() { lab.Check(t, os.RemoveAll(hostConfig)) })
}

// unheard checks that no server, not even the resolver, has heard of name
// since the last call of [lab.Seen].
func unheard(t *testing.T, name string) {
	t.Helper()
	for _, event := range lab.Seen() {
		if strings.Contains(event.Name, name) || event.To.Addr().String() == lab.OtherAddr {
			t.Errorf("a server saw %+v", event)
		}
	}
}
