package engines

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

const (
	inAgents       = "kubectl -n aisb-system "
	agentsRuntime  = "/opt/aisb/bin/aisb-runtime"
	scrape         = "curl -sS " + lab.HostAddr + ":9847/metrics"
	containerdFile = "/etc/containerd/config.toml"
)

// installAgent does what docs/node-agent.md says, with a policy.
func (k cluster) installAgent(policy string) {
	k.t.Helper()
	archive := lab.InCheckout(k.t, "bin/aisb-node.tar")
	if !k.Exists(archive) {
		k.t.Fatal("the node agent's image has not been built\nhint: run make image")
	}
	k.Sh("ctr -n k8s.io images import " + archive + " && mkdir -p deploy && cp -r " +
		lab.InCheckout(k.t, "deploy/kubernetes") + " deploy").OK()
	k.applyPolicy(policy)
	k.awaitAgent()
}

func (k cluster) applyPolicy(policy string) {
	k.t.Helper()
	k.Write("deploy/kubernetes/config.toml", policy)
	k.Sh("kubectl apply -k deploy/kubernetes").OK()
}

func (k cluster) awaitAgent() {
	k.t.Helper()
	k.Sh(inAgents + "rollout status --timeout=80s daemonset/aisb-node").OK()
}

func (k cluster) explainFailure() {
	if k.t.Failed() {
		k.t.Log(k.Sh("kubectl get pods -A; kubectl get events -A --field-selector type=Warning; " +
			inAgents + "logs --tail=20 daemonset/aisb-node").Stdout)
	}
}

// awaitEvent waits until kubectl describe shows an Event with a reason and a text.
func (k cluster) awaitEvent(object, reason, text string) {
	k.t.Helper()
	await(k.t, k.User, "kubectl describe "+object+" | grep "+reason+" | grep -F '"+text+"'")
}

// awaitReach waits until a pod reaches exactly some of a.test and b.test, and logs how long that took.
func (k cluster) awaitReach(name string, hosts ...string) {
	k.t.Helper()
	var want string
	for _, host := range hosts {
		want += lab.Hello(host)
	}
	began := time.Now()
	lab.Eventually(k.t, fmt.Sprint(name, " to reach ", hosts), func() bool {
		return k.exec(name, fetch+"a.test; "+fetch+"b.test; echo tried").Stdout == want+"tried\n"
	})
	k.t.Logf("%s reached %v after %v", name, hosts, time.Since(began).Round(time.Millisecond))
}

// testNodeAgent is a node's life, from a runtime that was installed by hand to none.
func testNodeAgent(t *testing.T, k cluster) {
	defer k.explainFailure()
	const byHand, ceiling = "pids = 4096 # written by hand\n", "pids = 4096\nceiling = ['a.test', 'b.test', 'c.test']\n"
	setPolicy(t, byHand)
	k.create(pod{name: "old", annotations: "aisb.allow: a.test"})
	k.ready("old")

	k.installAgent(ceiling)
	k.Sh("kubectl get nodes -l aisb.runtime=true -o name; cat "+hostConfig+" "+containerdFile).OK().
		Shows("node/node", ceiling, agentsRuntime)
	k.create(pod{name: "live", annotations: `aisb.allow: "a.test, b.test"`},
		pod{name: "timed", annotations: "aisb.timeout: '1'", spec: "restartPolicy: Never"})
	k.ready("live")
	k.awaitReach("live", "a.test", "b.test")

	for _, step := range []clusterTest{
		{"reports", testReports},
		{"live changes", func(t *testing.T, k cluster) { testLiveChanges(t, k, ceiling) }},
		{"admission and rights", testAdmission},
		{"upgrade", testAgentUpgrade},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.run(t, cluster{k.For(t), t, k.services}) }) {
			return
		}
	}

	k.Sh("deploy/kubernetes/uninstall").Exits(1).Says("default/live")
	k.Sh("kubectl delete pod old live timed").OK()
	// No controller here empties a namespace, so its deletion is not waited for.
	k.Write(lab.Dir+"/bin/kubectl", "#!/bin/sh\n[ $1 != delete ] || set -- \"$@\" --wait=false\nexec "+
		strings.TrimSpace(k.Sh("command -v kubectl").Stdout)+" \"$@\"\n")
	k.Sh("PATH=" + lab.Dir + "/bin:$PATH deploy/kubernetes/uninstall").OK()
	k.Sh("cat " + hostConfig + "; kubectl get runtimeclass,clusterrole,nodes --show-labels | grep aisb; grep aisb " +
		containerdFile + "; ls /opt/aisb/bin").Prints(byHand)
	k.exec("control", fetch+"b.test").OK()
}

func testReports(t *testing.T, k cluster) {
	k.exec("old", fetch+"c.test; "+fetch+"c.test").Exits(1)
	k.awaitEvent("pod old", "NetworkRefused", `aisb.allow: "a.test, c.test"`)
	k.awaitEvent("pod timed", "TimedOut", `aisb.timeout: "1"`)
	k.Sh(inAgents + `logs daemonset/aisb-node | grep -F '{"namespace":"default","pod":"old",' | grep deny`).OK().
		Shows(`"host":"c.test"`)
	await(t, k.User, scrape+` | grep -Fx 'aisb_pods{state="current"} 2'`) // once the timed pod has had its grace
	k.Sh(scrape).OK().Shows(`aisb_decisions_total{kind="dns",namespace="default",verdict="deny"} `,
		`aisb_timeouts_total{namespace="default"} 1`)
}

func testLiveChanges(t *testing.T, k cluster, policy string) {
	k.Sh("kubectl annotate --overwrite pod live aisb.allow=b.test").OK()
	k.awaitReach("live", "b.test")
	k.applyPolicy(policy + "deny = ['b.test']\nallow = ['a.test']\n")
	k.awaitReach("live", "a.test")

	good := k.Read(hostConfig)
	k.applyPolicy("alow = ['b.test']")
	k.awaitEvent("-n aisb-system configmap aisb-policy", "PolicyRejected", "did you mean allow?")
	k.Sh("cat " + hostConfig).Prints(good)
	await(t, k.User, scrape+" | grep -x 'aisb_policy_rejected 1'")

	withSecret := good + "[profile.own]\nselectable = true\nnamespaces = ['other']\nsecret = ['NODES_OWN=a.test']\n"
	k.applyPolicy(withSecret)
	k.awaitEvent("-n aisb-system configmap aisb-policy", "PolicyRejected", "the secret NODES_OWN has no value")
	k.Sh("cat " + hostConfig).Prints(good)
	k.Sh("mkdir -p /etc/aisb/secrets && umask 077 && echo value >/etc/aisb/secrets/NODES_OWN").OK()
	await(t, k.User, "grep NODES_OWN "+hostConfig) // at the next resync, with no further change
	k.applyPolicy(policy)
	k.awaitReach("live", "b.test")

	inbound := "timeout 1 wget -qO- " + k.get("live", ".status.podIP") + ":8080"
	k.exec("control", inbound).OK()
	for change, says := range map[string]string{
		"aisb.net=none aisb.allow-": "net none", "aisb.pids=20": "pids", "aisb.allow=d.test": "ceiling",
	} {
		k.Sh("kubectl annotate --overwrite pod live " + change).OK()
		k.awaitReach("live")
		k.awaitEvent("pod live", "NetworkCut", says)
		if says == "net none" {
			k.exec("control", inbound).Fails()
		}
		k.Sh("kubectl annotate --overwrite pod live aisb.net- aisb.pids- aisb.allow=b.test").OK()
		k.awaitReach("live", "b.test")
	}
	k.Sh("kubectl annotate pod live aisb.thinking=low").OK()
	k.awaitEvent("pod live", "PolicyNotApplied", "thinking")
	k.awaitReach("live", "b.test")
}

func testAdmission(t *testing.T, k cluster) {
	const run = "kubectl run probe --dry-run=server --image=busybox "
	k.Sh(run).OK()
	k.Sh("kubectl label namespace default aisb.required=true").OK()
	await(t, k.User, run+"2>&1 | grep 'must set runtimeClassName: aisb'")
	k.Sh(run + `--overrides='{"spec": {"runtimeClassName": "aisb"}}'`).OK()

	token := k.Sh(inAgents + "create token aisb-node --bound-object-kind=Pod --bound-object-name=$(" +
		inAgents + "get pods -o 'jsonpath={.items[0].metadata.name}')").OK().Stdout
	k.Sh(`echo '{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "other"}}' | kubectl create -f -`).OK()
	defer k.Sh("kubectl delete node other")
	asAgent := func(method, path, body string) lab.Result {
		return k.Sh(fmt.Sprintf("curl -sS --cacert certs/apiserver.crt -H 'Authorization: Bearer %s' "+
			"-H 'Content-Type: application/merge-patch+json' -X %s -d '%s' https://127.0.0.1:6443/api/v1/%s",
			strings.TrimSpace(token), method, body, path))
	}
	const own = `{"metadata": {"labels": {"aisb.runtime": "true"}}}`
	asAgent("PATCH", "nodes/node", own).Shows(`"kind": "Node"`)
	asAgent("PATCH", "nodes/other", own).Shows("only its own node")
	asAgent("PATCH", "nodes/node", `{"metadata": {"labels": {"pool": "trusted"}}}`).Shows("only the label")
	asAgent("PATCH", "nodes/node", `{"spec": {"unschedulable": true}}`).Shows("only the label")
	asAgent("PATCH", "namespaces/default/pods/live", own).Shows("forbidden")
	asAgent("GET", "namespaces/aisb-system/configmaps", "").Shows("forbidden")
	asAgent("GET", "secrets", "").Shows("forbidden")
}

func testAgentUpgrade(t *testing.T, k cluster) {
	const place = inAgents +
		`patch daemonset aisb-node -p '{"spec": {"template": {"spec": {"nodeSelector": {"nowhere": %s}}}}}'`
	k.Sh(fmt.Sprintf(place, `"true"`)).OK()
	build := k.In(k.Mkdir("next"))
	build.Sh("mkdir rootfs && cp " + lab.InCheckout(t, "bin/aisb-node") + " " + lab.InCheckout(t, "bin/aisb-runtime") +
		" rootfs && echo next >>rootfs/aisb-runtime").OK()
	k.Sh("ctr -n k8s.io images import " + image(build, "next", `"Entrypoint": ["/aisb-node"]`)).OK()
	await(t, k.User, "! "+scrape)

	// With no agent the fence holds, and what it refuses is reported later.
	k.exec("live", fetch+"b.test").OK().Prints(lab.Hello("b.test"))
	lab.Seen()
	k.exec("live", fetch+"unseen.test").Exits(1)
	unheard(t, "unseen.test")
	k.Sh("kubectl annotate --overwrite pod live aisb.allow=a.test").OK()
	k.create(pod{name: "brief", annotations: "aisb.allow: a.test"})
	k.ready("brief")
	k.exec("brief", fetch+"brief.test").Exits(1)
	k.Sh("kubectl delete pod brief").OK()

	k.Sh("sed -i s,localhost/aisb-node,docker.io/library/next, deploy/kubernetes/kustomization.yaml && " +
		"kubectl apply -k deploy/kubernetes && " + fmt.Sprintf(place, "null")).OK()
	k.awaitAgent()
	k.Sh("cmp next/rootfs/aisb-runtime " + agentsRuntime).OK()
	k.awaitReach("live", "a.test")
	k.awaitReach("old", "a.test")
	await(t, k.User, inAgents+"logs daemonset/aisb-node | grep unseen.test")
	await(t, k.User, inAgents+`logs daemonset/aisb-node | grep -F pod\":\"brief | grep brief.test`)
	k.Sh(inAgents + "logs daemonset/aisb-node").Shows("installed the runtime").Omits("restarting containerd")
	k.Sh("kubectl get events --field-selector reason=TimedOut -o name | wc -l").Prints("1\n")
	k.Sh("kubectl get pods old live -o 'jsonpath={..restartCount}'").Prints("0 0")
}
