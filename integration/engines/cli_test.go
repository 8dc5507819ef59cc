package engines

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A cli is Docker or podman, which take the same commands.
type cli struct {
	*lab.User
	name        string
	annotations bool // whether it has --annotation
}

type cliTest struct {
	name string
	run  func(*testing.T, cli)
}

// test runs each test, which must leave nothing once its containers are removed.
func (c cli) test(t *testing.T, tests []cliTest) {
	// The first containers make what the engine keeps: a bridge, rules, mounts, parent cgroups.
	c.run(runc, "true").OK()
	c.run(runc+"--network host", "true").OK()
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			c.User = c.For(t)
			lab.CheckLeaks(t, "/run/aisb", "/run/user/*/aisb", "/run/docker/runtime-*/moby")
			t.Cleanup(c.removeAll)
			lab.Seen()
			test.run(t, c)
		})
	}
}

func (c cli) do(format string, args ...any) lab.Result {
	return c.Sh(c.name + " " + fmt.Sprintf(format, args...))
}

// run runs a script in a new container, and removes it.
func (c cli) run(flags, script string) lab.Result {
	return c.do("run --rm %s busybox sh -c '%s'", flags, script)
}

// serve starts a container that serves "welcome" on port 8080 and ends with
// status 3 on SIGTERM. It returns a prefix of its id.
func (c cli) serve(flags string) string {
	id := c.do(`run -d %s busybox sh -c 'trap "exit 3" TERM; httpd -p 8080 -h /www; sleep 86400 & echo up; wait'`,
		flags).OK().Stdout[:10]
	c.Sh("until " + c.name + " logs " + id + " | grep -q up; do sleep 0.05; done").OK()
	return id
}

func (c cli) removeAll() {
	c.Sh(strings.ReplaceAll(`CLI ps -q | xargs -r CLI kill; CLI ps -aq | xargs -r CLI rm -f && CLI network prune -f`,
		"CLI", c.name)).OK()
	// On cgroup v1 podman leaves some of a pod's own cgroups, under any runtime.
	c.Sh("rmdir /sys/fs/cgroup/*/libpod_parent/[0-9a-f][0-9a-f]*")
}

const (
	aisb = "--runtime=aisb "
	runc = "--runtime=runc "

	allowA = `allow = ["a.test"]`
	// fetch gives up on its own if packets are dropped rather than refused.
	fetch = "timeout 20 wget -qO- "
)

// commonTests hold under every engine that has Docker's command line.
var commonTests = []cliTest{
	{"no policy", testNoPolicy},
	{"allow list", testAllowList},
	{"hosts file", testHostsFile},
	{"net none", testNetNone},
	{"hardening", testHardening},
	{"terminal", testTerminal},
	{"life cycle", testLifeCycle},
	{"published port", testPublishedPort},
	{"no network", testNoNetwork},
	{"shared namespace", testSharedNamespace},
	{"join after a change", testJoinAfterAChange},
	{"root's directories", testRootsDirectories},
	{"set-user-id", testSetUID},
	{"dead gate", testDeadGate},
	{"refusals", testRefusals},
	{"host-only keys", testHostOnlyKeys},
	{"keep root", testKeepRoot},
	{"image environment", testImageEnvironment},
	{"seeding", testSeeding},
	{"manual", func(t *testing.T, c cli) {
		followManual(t, c.User, c.name+".md", func(script string) bool {
			return c.annotations || !strings.Contains(script, "--annotation")
		})
	}},
}

func testNoPolicy(t *testing.T, c cli) {
	for _, target := range []string{"b.test", lab.OtherAddr} {
		c.run(runc, fetch+target).OK().Prints(lab.Hello(target))
		lab.Seen()
		c.run(aisb, fetch+target).Exits(1).Says("wget:")
		unheard(t, "b.test")
	}
}

func testAllowList(t *testing.T, c cli) {
	setPolicy(t, allowA)
	id := c.serve(aisb)
	c.do("exec %s %s a.test", id, fetch).OK().Prints(lab.Hello("a.test"))
	c.do("exec %s %s b.test", id, fetch).Exits(1)
	c.do("exec %s %s a.test:9999", id, fetch).Exits(1)
	c.do("exec %s nslookup b.test %s", id, lab.DNSAddr).Exits(1)
	unheard(t, "b.test")

	c.Run("inspect", id).OK().Shows("a.test")
	c.Run("gate", "allow", id, "a.test:9999").OK()
	c.do("exec %s %s a.test:9999", id, fetch).OK()
	c.Run("gate", "deny", id, "a.test").OK()
	c.do("exec %s %s a.test", id, fetch).Exits(1)
	c.Run("gate", "logs", id).OK().Shows("a.test", "b.test")
	c.removeAll()
	c.Run("gate", "logs", id).OK().Shows("b.test")
}

// The gate reads the engine's hosts file, so it must not be the container's to write.
func testHostsFile(t *testing.T, c cli) {
	setPolicy(t, allowA)
	const redirect = "echo " + lab.OtherAddr + " a.test >>/etc/hosts; " + fetch + "a.test"
	for runtime, server := range map[string]string{runc: lab.OtherAddr, aisb: lab.WebAddr} {
		c.run(runtime, redirect).OK()
		if seen := lab.Seen().Of(lab.HTTP); len(seen) != 1 || seen[0].To.Addr().String() != server {
			t.Errorf("with %sthe request went to %v, want %s", runtime, seen, server)
		}
	}
}

func testNetNone(t *testing.T, c cli) {
	setPolicy(t, `net = "none"`)
	c.run(aisb, "httpd -p 8080 -h /www; "+fetch+"127.0.0.1:8080; "+fetch+lab.OtherAddr).Exits(1).Prints("welcome\n")
	unheard(t, "b.test")
}

const (
	privileges   = `grep -E "^(Cap|NoNewPrivs|Seccomp:)" /proc/self/status`
	noPrivileges = "CapInh:\t0000000000000000\nCapPrm:\t0000000000000000\nCapEff:\t0000000000000000\n" +
		"CapBnd:\t0000000000000000\nCapAmb:\t0000000000000000\nNoNewPrivs:\t1\nSeccomp:\t2\n"
)

func testHardening(_ *testing.T, c cli) {
	c.run(runc, privileges).OK().Omits("CapEff:\t0000000000000000")
	c.run(aisb, privileges).OK().Prints(noPrivileges)

	id := c.serve(aisb)
	c.do("exec %s %s", id, privileges).OK().Prints(noPrivileges)
	c.run(runc+"--cap-add NET_ADMIN", "ip link set lo mtu 2000").OK()
	c.do("exec --privileged %s ip link set lo mtu 2000 >&2", id).NeverStarts().Says("added capability is refused")
}

func testTerminal(_ *testing.T, c cli) {
	for _, runtime := range []string{runc, aisb} {
		for _, command := range []string{"run --rm -it " + runtime + "busybox sh", "exec -it " + c.serve(runtime) + " sh"} {
			useTerminal(c.Terminal(c.name, strings.Fields(command)...))
		}
	}
}

// useTerminal checks that a shell has a terminal of the right size, and its status.
func useTerminal(term *lab.Terminal) {
	term.Await("built-in commands")
	term.Type(`until [ "$(stty size)" = "40 120" ]; do sleep 0.1; done; echo $((6*7))$(tty); exit 7` + "\n")
	term.Await("42/dev/pts/")
	term.Wait().Exits(7)
}

func testLifeCycle(t *testing.T, c cli) {
	for _, runtime := range []string{runc, aisb} {
		c.Sh("echo in | " + c.name + " run --rm -i " + runtime + "busybox sh -c 'cat; echo err >&2; exit 9'").Exits(9).
			Prints("in\n").Says("err")
		c.do("run --rm %s busybox missing", runtime).Exits(127).Says("missing")
		c.do("run --rm %s busybox /www/index.html", runtime).Exits(126)

		id := c.serve(runtime)
		c.do(`exec -u 12:34 -w /www -e A=b %s sh -c 'echo $(id -u):$(id -g) $PWD $A; exit 5'`, id).Exits(5).
			Prints("12:34 /www b\n")
		c.do("stop -t 60 %s", id).OK()
		c.do("wait %s", id).Prints("3\n")
		c.do("start %s", id).OK()
		await(t, c.User, c.name+" exec "+id+" "+fetch+"127.0.0.1:8080")
		c.do("kill %s", id).OK()
		c.do("wait %s", id).Prints("137\n")
		c.do("rm %s", id).OK()
	}
}

func testPublishedPort(t *testing.T, c cli) {
	c.serve(aisb + "-p 8088:8080")
	for _, host := range []string{"127.0.0.1", lab.HostAddr} {
		await(t, c.User, "curl -sS -m 5 "+host+":8088").Prints("welcome\n")
	}
}

func testNoNetwork(t *testing.T, c cli) {
	setPolicy(t, `allow = ["b.test", "`+lab.OtherAddr+`"]`)
	both := fetch + "b.test; " + fetch + lab.OtherAddr
	c.run(aisb, both).OK().Prints(lab.Hello("b.test") + lab.Hello(lab.OtherAddr))
	lab.Seen()
	c.run(aisb+"--network none", both).Exits(1).Prints("")
	unheard(t, "b.test")
}

func testSharedNamespace(t *testing.T, c cli) {
	setPolicy(t, allowA)
	join := aisb + "--network container:" + c.serve(aisb)
	c.run(join, fetch+"127.0.0.1:8080; "+fetch+"a.test; "+fetch+"b.test").Exits(1).
		Prints("welcome\n" + lab.Hello("a.test"))
	c.run(aisb+"--network container:"+c.serve(runc), "true").NeverStarts().Says("another runtime")
	unheard(t, "b.test")
}

func testDeadGate(t *testing.T, c cli) {
	setPolicy(t, `allow = ["`+lab.OtherAddr+`"]`)
	id := c.serve(aisb)
	c.do("exec %s %s %s", id, fetch, lab.OtherAddr).OK()
	ours := slices.DeleteFunc(lab.Running(t, "aisb-runtime"), func(pid int) bool {
		return strings.HasPrefix(c.Read(fmt.Sprintf("/proc/%d/comm", pid)), "conmon")
	})
	// All stop first, or one that outlived another would restart the gate or end the container.
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range ours {
			lab.Check(t, syscall.Kill(pid, signal))
		}
	}
	lab.Seen()
	c.do("exec %s sh -c 'echo trying; timeout 2 wget -qO- %s'", id, lab.OtherAddr).Fails().Prints("trying\n")
	unheard(t, "b.test")
}

func testRefusals(_ *testing.T, c cli) {
	socket := c.Path("docker.sock")
	c.Sh(`python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("docker.sock")'`).OK()
	refusals := map[string]string{
		"--network host":                         "network namespace",
		"--pid host":                             "pid namespace",
		"--uts host":                             "uts namespace",
		"--cap-add NET_ADMIN":                    "NET_ADMIN",
		"-v " + socket + ":/var/run/docker.sock": "docker.sock",
	}
	if !c.Rootless() { // rootless podman needs a /dev/mqueue for it, which the test host may lack
		refusals["--ipc host"] = "ipc namespace"
	}
	for flags, reason := range refusals {
		c.run(runc+flags, "echo ran").OK().Prints("ran\n")
		c.run(aisb+flags, "echo ran").NeverStarts().Says(reason)
	}
	c.run(aisb+"--privileged", "echo ran").NeverStarts().Says("privileged container")
}

func testKeepRoot(t *testing.T, c cli) {
	const install = "run --rm %s packager sh -c '/usr/bin/dpkg --force-bad-path -i /hello.deb && hello && " +
		"stat -c owner=%%u /usr/bin/hello'"
	c.do(install, aisb).Fails().Says("dpkg: error").Omits("owner=")

	setPolicy(t, "insecure-keep-root = true")
	c.do(install, aisb).OK().Shows("installed\nowner=7")
	c.run(aisb, "id -u; ip link del aisb0").Fails().Prints("0\n").Says("not permitted")
	const arp = "arping -c 1 -w 1 -I $(ls /sys/class/net | grep -E \"eth|tap\") " + lab.OtherAddr
	c.run(runc+"--cap-add NET_RAW", arp).Shows("Sent 1")
	c.run(aisb+"--cap-add NET_RAW", arp).Fails().Says("arping: socket:")
}

func testImageEnvironment(t *testing.T, c cli) {
	c.do("run --rm %s greedy %s b.test", runc, fetch).OK()
	lab.Seen()
	c.do("run --rm %s greedy sh -c '%s; ls /host || %s b.test'", aisb, privileges, fetch).Exits(1).Prints(noPrivileges)
	unheard(t, "b.test")
}

func testRootsDirectories(t *testing.T, c cli) {
	c.Write(".config/aisb/config.toml", `allow = ["b.test"]`)
	defer c.Sh("rm -r .config/aisb")
	id := c.serve(aisb)
	c.Run("list").OK().Shows(id)
	if c.Rootless() { // whose own configuration it is
		c.do("exec %s %s b.test", id, fetch).OK()
		return
	}
	c.do("exec %s %s b.test", id, fetch).Exits(1)
	unheard(t, "b.test")
	c.Sh("grep b.test /var/lib/aisb/runs/" + id + "*/gate.jsonl").OK()
	c.With("HOME=/elsewhere").Run("gate", "logs", id).OK().Shows("b.test")
}

func testSetUID(t *testing.T, c cli) {
	const script = "cd /out; umask 0; cp /bin/busybox a; chmod 4755 a; cp -p a b; chmod 2750 b; stat -c %a a b; rm a b"
	flags := "-v " + c.Mkdir("out") + ":/out"
	lent := "4755\n2750\n"
	if !c.Rootless() { // whose containers all have a user namespace
		c.run(aisb+flags, script).OK().Prints("755\n2750\n").Says("not permitted")
		setPolicy(t, "insecure-keep-root = true")
	}
	c.run(aisb+flags, script).OK().Prints(lent)
}
