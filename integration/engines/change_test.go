package engines

import (
	"fmt"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// A container that joins brings the gate to the present policy, for those that run too.
func testJoinAfterAChange(t *testing.T, c cli) {
	const other = "www.a.test"
	setPolicy(t, `allow = ["a.test", "`+other+`"]`)
	id := c.serve(aisb)
	join, all := aisb+"--network container:"+id, fetch+"a.test; "+fetch+other+"; "+fetch+"b.test"
	c.Run("gate", "deny", id, other).OK()

	setPolicy(t, `allow = ["b.test", "`+other+`"]`)
	c.run(join, all).OK().Prints(lab.Hello("b.test"))
	c.do("exec %s sh -c '%s'", id, all).OK().Prints(lab.Hello("b.test"))

	setPolicy(t, `net = "none"`)
	lab.Seen()
	c.run(join, all+"; "+fetch+"127.0.0.1:8080").OK().Prints("welcome\n")
	unheard(t, "b.test")
	c.Run("inspect", "--json", id).OK().Shows(`"net": "none"`)

	setPolicy(t, allowA)
	c.run(join, all).Prints(lab.Hello("a.test"))
}

// One container's annotations never widen another's network.
func testJoinWithAnnotations(t *testing.T, c cli) {
	join := aisb + "--network container:" + c.serve(aisb+"--annotation aisb.allow=a.test")
	c.run(join+" --annotation aisb.allow=b.test", fetch+"b.test").NeverStarts().Says("fixed its policy")
	unheard(t, "b.test")
	setPolicy(t, `allow = ["b.test"]`)
	c.run(join, fetch+"a.test; "+fetch+"b.test").OK().Prints(lab.Hello("a.test") + lab.Hello("b.test"))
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

func testKubePlay(t *testing.T, c cli) {
	script, host := serveTokenCheck(t)
	c.Write("pod.yaml", fmt.Sprintf("---\n"+`{apiVersion: v1, kind: Pod,
		metadata: {name: played, annotations: {aisb.allow: "%[1]s/acme/**", aisb.secret: "TOKEN=http://%[1]s"}},
		spec: {containers: [{name: app, image: docker.io/library/busybox:latest, imagePullPolicy: Never,
			env: [{name: TOKEN, value: %s}]}]}}`, host, madeUpToken))
	defer c.do("pod rm -f -t 0 played")
	c.do("%s kube play pod.yaml", aisb).OK()
	checkSecret(c.do("exec played-app sh -c '%s'", script))
}

func testImageAnnotations(t *testing.T, c cli) {
	c.Write("sly/Containerfile", "FROM docker.io/library/busybox")
	c.do("build -q --pull=never --annotation aisb.allow=b.test -t localhost/sly sly").OK()
	const both = " localhost/sly sh -c 'echo ran; " + fetch + "a.test; " + fetch + "b.test'"
	c.do("run --rm "+aisb+"%s", both).Exits(1).Prints("ran\n")
	unheard(t, "b.test")
	c.do("run --rm "+aisb+"--annotation aisb.allow=.b.test%s", both).OK().Prints("ran\n" + lab.Hello("b.test"))
}

func testPosingAsPause(t *testing.T, c cli) {
	setPolicy(t, "timeout = 1")
	program := c.Write("catatonit", "#!/bin/sh\necho ran\ntrap 'exit 3' TERM\nsleep 86400 & wait\n")
	c.do("run --rm %s --annotation io.kubernetes.cri-o.ContainerType=sandbox -v %s:/catatonit:ro busybox /catatonit -P",
		aisb, program).Exits(3).Prints("ran\n")
}

func testFakeroot(_ *testing.T, c cli) {
	const script = "touch /f && chown 7:7 /f && chmod 4755 /f && httpd -p 80 -u 7 && stat -c %u:%a /f; ip link del aisb0"
	const fakeroot = aisb + "--annotation aisb.fakeroot=true "
	mapped := ""
	if !c.Rootless() {
		c.run(fakeroot, script).NeverStarts().Says("needs a user namespace", "--userns=auto")
		mapped = "--uidmap 0:100000:65536"
	}
	c.run(aisb+mapped, script).Fails().Prints("")
	c.run(fakeroot+mapped, script).Fails().Prints("7:4755\n").Says("not permitted")
}

// testPodAfterAChange has no node agent: what starts brings the news.
func testPodAfterAChange(t *testing.T, k cluster) {
	script, host := serveTokenCheck(t)
	setPolicy(t, `allow = ["www.a.test", "old.a.test"]`)
	k.Sh("kubectl create secret generic key --from-literal=token=" + madeUpToken).OK()
	k.create(pod{
		name:        "kept",
		annotations: fmt.Sprintf(`aisb.allow: "%[1]s/acme/**", aisb.secret: "TOKEN=http://%[1]s"`, host),
		app:         `env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: key, key: token}}}, {name: AUTH, value: "Bearer $(TOKEN)"}]`,
	})
	k.ready("kept")
	checkSecret(k.exec("kept", "cat /proc/1/environ; "+script))
	k.Run("list").OK().Shows("NAMESPACE", "default", "kept")
	for _, dir := range []string{"/var/lib/aisb", "/run/containerd/runc/k8s.io"} {
		k.NoLeak(dir, madeUpToken, host[:len("a.test")])
	}

	const all = fetch + "old.a.test; " + fetch + "www.a.test; " + fetch + "b.test"
	k.Run("gate", "deny", k.containerID("kept"), "www.a.test").OK()
	setPolicy(t, `allow = ["www.a.test", "b.test"]`)
	k.exec("kept", "kill 1")
	k.Sh("kubectl debug kept --quiet --image=busybox --image-pull-policy=Never --container=debug --profile=general " +
		"-- sh -c '" + all + "; echo done'").OK()
	await(t, k.User, "kubectl logs kept -c debug | grep -x done")
	k.Sh("kubectl logs kept -c debug").Shows(lab.Hello("b.test")).Omits(lab.Hello("old.a.test"), lab.Hello("www.a.test"))

	k.Sh("kubectl wait --timeout=80s pod/kept '--for=jsonpath={.status.containerStatuses[0].restartCount}=1'").OK()
	k.ready("kept")
	k.exec("kept", all).OK().Prints(lab.Hello("b.test"))
	checkSecret(k.exec("kept", script))
}
