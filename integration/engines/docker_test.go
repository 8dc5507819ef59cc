package engines

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestDocker(t *testing.T) {
	onOwnHost(t, func() { startDocker(t, prepareHost(t)).test(t, slices.Concat(commonTests, dockerTests)) })
}

// startDocker takes further members for daemon.json.
func startDocker(t testing.TB, root *lab.User, settings ...string) cli {
	t.Helper()
	root.Write("/etc/docker/daemon.json", "{"+strings.Join(append(settings, `"shutdown-timeout": 1`), ", ")+"}")
	root.Run("install", "docker").OK().Shows("systemctl reload docker").Says("docker build is not gated")
	dockerd := daemon(t, root, "dockerd")
	// dockerd reloads in the background, and logs when it has.
	root.Write(lab.Dir+"/bin/systemctl", fmt.Sprintf(`#!/bin/sh
		reloads() { grep -c 'Reloaded configuration' %s; }
		before=$(reloads)
		kill -HUP %d
		while [ "$(reloads)" = "$before" ]; do sleep 0.05; done
	`, root.Path("dockerd.log"), dockerd.Pid()))

	c := cli{User: root, name: "docker"}
	archives := images(root)
	await(t, root, "docker version")
	for _, archive := range archives {
		c.do("load -i %s", archive).OK()
	}
	return c
}

var dockerTests = []cliTest{
	{"everyday flags", testEverydayFlags},
	{"pause", testPause},
	{"update", testUpdate},
	{"top", testTop},
	{"restart", testRestart},
	{"user-defined network", testUserDefinedNetwork},
	{"internal network", testInternalNetwork},
	{"network connect", testNetworkConnect},
	{"builds", testBuilds},
	{"runtimeArgs", testRuntimeArgs},
}

func testEverydayFlags(t *testing.T, c cli) {
	setPolicy(t, `allow = ["a.test", "added"]`)
	c.Write("volume/file", "mounted\n")
	flags := "--init --read-only --tmpfs /scratch -m 64m --cpus 0.5 -u 1000 --hostname box --add-host added:" + lab.WebAddr +
		" --dns " + lab.DNSAddr + " -v " + c.Path("volume") + ":/volume:ro"
	const script = "set -e; hostname; cat /volume/file; touch /scratch/file; httpd -h /www; " +
		fetch + "localhost; " + fetch + "a.test; " + fetch + "added"
	c.run(aisb+flags, script).OK().Prints(c.run(runc+flags, script).OK().Stdout)
}

func testPause(_ *testing.T, c cli) {
	for _, runtime := range []string{runc, aisb} {
		id := c.serve(runtime + "-p 8088:8080")
		c.do("pause %s", id).OK()
		c.Sh("curl -sS -m 0.5 127.0.0.1:8088").Exits(28)
		c.do("unpause %s", id).OK()
		c.Sh("curl -sS 127.0.0.1:8088").Prints("welcome\n")
		c.do("pause %s", id).OK()
		c.do("rm -f %s", id).OK()
	}
}

func testUpdate(t *testing.T, c cli) {
	const limit = "exec %s sh -c 'cd /sys/fs/cgroup; cat pids.max 2>/dev/null || cat pids/pids.max'"
	setPolicy(t, "pids = 100")
	control, id := c.serve(runc), c.serve(aisb)
	c.do(limit, id).Prints("100\n")
	c.do("update --pids-limit 50 %s", id).OK()
	c.do(limit, id).Prints("50\n")

	c.do("update --pids-limit 200 %s", control).OK()
	c.do(limit, control).Prints("200\n")
	c.do("update --pids-limit 200 %s", id).Fails().Says("pids")
	c.do(limit, id).Prints("50\n")
}

func testTop(_ *testing.T, c cli) {
	id := c.serve(aisb)
	c.do("top %s", id).OK().Shows("httpd -p 8080", "sleep 86400").Omits("aisb-runtime")
	c.do("stats --no-stream --format '{{.PIDs}}' %s", id).Prints("3\n")
}

func testRestart(t *testing.T, c cli) {
	setPolicy(t, `allow = [".a.test"]`)
	id := c.serve(aisb)
	c.do("exec %s %s before.test", id, fetch).Exits(1)
	c.Run("gate", "deny", id, "www.a.test").OK()
	c.Run("gate", "allow", id, "b.test").OK()
	c.do("restart %s", id).OK()
	c.do("exec %s %s www.a.test", id, fetch).Exits(1)
	c.do("exec %s %s a.test", id, fetch).OK()
	c.do("exec %s %s b.test", id, fetch).Exits(1)
	unheard(t, "b.test")
	c.Run("gate", "logs", id).OK().Shows("before.test", "b.test")
}

func testUserDefinedNetwork(t *testing.T, c cli) {
	const network = "--network team "
	c.do("network create team").OK()
	c.serve(aisb + network + "--name web")
	c.serve(runc + network + "--name db")
	ways := []string{fetch + "db:8080", fetch + "b.test", "nslookup b.test. 127.0.0.11"}
	c.run(runc+network, strings.Join(ways, " && ")).OK()

	setPolicy(t, `allow = ["a.test", "web:8080"]`)
	id := c.serve(aisb + network)
	lab.Seen()
	c.do("exec %s %s web:8080", id, fetch).OK().Prints("welcome\n")
	c.do("exec %s %s a.test", id, fetch).OK().Prints(lab.Hello("a.test"))
	for _, way := range ways {
		c.do("exec %s %s", id, way).Exits(1)
	}
	unheard(t, "b.test")
}

func testInternalNetwork(t *testing.T, c cli) {
	const network = "--network closed "
	c.do("network create --internal closed").OK()
	c.serve(runc + network + "--name web")
	setPolicy(t, `allow = ["web:8080", "`+lab.OtherAddr+`"]`)
	both := fetch + "web:8080; timeout 2 wget -qO- " + lab.OtherAddr
	c.run(aisb+network, both).Fails().Prints("welcome\n")
	unheard(t, "b.test")
	c.run(aisb, both).OK().Prints(lab.Hello(lab.OtherAddr))
}

func testNetworkConnect(t *testing.T, c cli) {
	c.do("network create late").OK()
	address := func(id string) string {
		return strings.TrimSpace(c.do("inspect -f '{{.NetworkSettings.Networks.late.IPAddress}}' %s", id).OK().Stdout)
	}
	c.serve(runc + "--network late --name web")
	db := address(c.serve(runc+"--network late")) + ":8080"
	setPolicy(t, `allow = ["a.test", "web:8080"]`)
	control, id := c.serve(runc), c.serve(aisb)
	c.do("network connect late %s", control).OK()
	c.do("exec %s sh -c '%s %s && nslookup b.test. 127.0.0.11'", control, fetch, db).OK()
	lab.Seen()

	c.do("network connect late %s", id).OK()
	c.do("exec %s %s %s", id, fetch, db).Exits(1)
	c.do("exec %s nslookup b.test. 127.0.0.11", id).Exits(1)
	c.do("exec %s %s web:8080", id, fetch).OK().Prints("welcome\n")
	c.do("exec %s %s a.test", id, fetch).OK()
	c.do("exec %s %s %s:8080", control, fetch, address(id)).OK().Prints("welcome\n")
	unheard(t, "b.test")
}

func testRuntimeArgs(t *testing.T, c cli) {
	reinstall := func(flags string) {
		c.Sh("aisb-runtime install docker --uninstall && " +
			"aisb-runtime install docker " + flags + " && systemctl reload docker").OK()
	}
	defer reinstall("")
	both := fetch + "a.test; " + fetch + "b.test"

	c.Write("team.toml", allowA)
	reinstall("--policy team.toml")
	c.run(aisb, both).Prints(lab.Hello("a.test"))
	c.Sh("rm team.toml").OK()
	c.run(aisb, "echo ran").NeverStarts().Says("team.toml")

	setPolicy(t, profiles)
	reinstall("--profile admin")
	c.run(aisb, both).Prints(lab.Hello("b.test"))
}

func testBuilds(t *testing.T, c cli) {
	c.Run("doctor").Shows("docker build is not gated")
	config := c.Read("/etc/docker/daemon.json")
	reload := func(text string) {
		c.Write("/etc/docker/daemon.json", text)
		c.Sh("systemctl reload docker").OK()
	}
	reload(strings.Replace(config, "{", `{"default-runtime": "aisb",`, 1))
	defer reload(config)
	defer reload(strings.Replace(config, "{", `{"default-runtime": "runc",`, 1))

	setPolicy(t, allowA)
	c.Write("build/Dockerfile", "FROM busybox\nRUN "+fetch+"a.test && "+fetch+"b.test\n")
	c.Sh("DOCKER_BUILDKIT=0 docker build --force-rm build 2>&1").Fails().Shows(lab.Hello("a.test"), "bad address")
	unheard(t, "b.test")
}
