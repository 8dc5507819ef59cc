package engines

import (
	"fmt"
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
		k.NoLeak(dir, madeUpToken, "a.test")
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
