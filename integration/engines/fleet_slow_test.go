//go:build slow

package engines

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func TestSlowFleet(t *testing.T) {
	onOwnHost(t, func() {
		released := lab.BuildReleased(t)
		k := cluster{startCluster(t, prepareHost(t, "kubernetes", "agent-sandbox"), containerd1), t, serveClusterDNS(t)}
		defer k.explainFailure()
		k.Sh(fmt.Sprintf("mv %s present && cp %s/aisb-runtime %[1]s", lab.Runtime, released)).OK()
		k.create(pod{name: "old", annotations: "aisb.allow: a.test"})
		k.ready("old")
		k.exec("old", fetch+"before.test").Exits(1)
		k.Sh("grep -q '^{\"version\":1,' /run/containerd/runc/k8s.io/" + k.containerID("old") + "*/aisb.json").OK()
		k.Sh("mv present " + lab.Runtime).OK()

		k.installAgent("")
		t.Run("a pod of the last release", func(t *testing.T) { testReleasedPod(t, cluster{k.For(t), t, k.services}) })
		t.Run("warm pool", func(t *testing.T) { testWarmPool(t, cluster{k.For(t), t, k.services}) })
		t.Run("a long log", func(t *testing.T) { testLongLog(t, cluster{k.For(t), t, k.services}) })
		t.Run("50 pods", func(t *testing.T) { testManyPods(t, cluster{k.For(t), t, k.services}) })
	})
}

// The gate of the last release takes no rule away, so a tightening costs its pod the network.
func testReleasedPod(_ *testing.T, k cluster) {
	defer k.Sh("kubectl delete pod old")
	k.awaitReach("old", "a.test")
	k.With("HOME=/elsewhere").Run("gate", "logs", k.containerID("old")).OK().Shows("before.test")
	k.awaitEvent("pod old", "NetworkRefused", "before.test")

	k.Sh("kubectl annotate --overwrite pod old aisb.allow=a.test,b.test").OK()
	k.awaitReach("old", "a.test", "b.test")
	k.Sh("kubectl annotate --overwrite pod old aisb.allow=b.test").OK()
	k.awaitReach("old")
	k.awaitEvent("pod old", "NetworkCut", "did not take")
	k.Sh("kubectl annotate --overwrite pod old aisb.allow=a.test,b.test").OK()
	k.awaitReach("old", "a.test", "b.test")

	k.exec("old", "kill 1")
	k.Sh("kubectl wait --timeout=80s pod/old '--for=jsonpath={.status.containerStatuses[0].restartCount}=1'").OK()
	k.ready("old")
	k.awaitReach("old", "a.test", "b.test")
}

func testWarmPool(t *testing.T, k cluster) {
	k.Sh("kubectl create -f " + tools + "/agent-sandbox/crds && kubectl wait --for=condition=Established crd --all").OK()
	daemon(t, k.User, "agent-sandbox-controller --kubeconfig=.kube/config --extensions --leader-elect=false "+
		"--metrics-bind-address=0 --health-probe-bind-address=0")
	create := func(kind, name, spec string) {
		k.Sh("kubectl create -f " + k.Write("object.yaml", fmt.Sprintf("---\n"+
			"{apiVersion: extensions.agents.x-k8s.io/v1beta1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name,
			spec))).OK()
	}
	// Without a dnsPolicy, the controller would give the pods public resolvers.
	create("SandboxTemplate", "box", `podTemplate: {spec: {runtimeClassName: aisb, dnsPolicy: ClusterFirst,
		terminationGracePeriodSeconds: 1,
		containers: [{name: app, image: busybox, imagePullPolicy: Never}]}}`)
	create("SandboxWarmPool", "pool", "replicas: 2, sandboxTemplateRef: {name: box}")
	k.Sh("kubectl wait --timeout=80s sandboxwarmpool/pool '--for=jsonpath={.status.readyReplicas}=2'").OK()
	warm := k.Sh("kubectl get pods -o name").OK()

	claim := func(name, annotation string) string {
		create("SandboxClaim", name, "warmPoolRef: {name: pool}, additionalPodMetadata: {annotations: {"+annotation+"}}")
		k.Sh("kubectl wait --timeout=80s --for=condition=Ready sandboxclaim/" + name).OK()
		pod := k.Sh("kubectl get sandboxclaim/" + name + " -o 'jsonpath={.status.sandbox.name}'").OK().Stdout
		warm.Shows("pod/" + pod + "\n")
		return pod
	}
	k.awaitReach(claim("open", "aisb.allow: a.test"), "a.test")

	k.applyPolicy(`allow = ["b.test"]`)
	for _, pod := range strings.Fields(warm.Stdout) {
		await(t, k.User, "kubectl exec "+pod+" -- "+fetch+"b.test")
	}
	shut := claim("shut", "aisb.net: none")
	k.awaitReach(shut)
	k.awaitEvent("pod "+shut, "NetworkCut", "net none")
	k.Sh("kubectl delete sandboxclaims,sandboxwarmpools --all").OK()
	await(t, k.User, `[ -z "$(kubectl get pods -o name)" ]`)
	k.applyPolicy("")
}

// A pod's log never reaches the gate's bound while the agent ships it.
func testLongLog(t *testing.T, k cluster) {
	const lookups = 15000 // of two lines each
	k.create(pod{name: "chatty"})
	k.ready("chatty")
	lab.Start(t, k.Command("kubectl", "exec", "chatty", "--", "sh", "-c",
		fmt.Sprintf("for i in $(seq %d); do nslookup n$i.%s.test; done >/dev/null; true", lookups, strings.Repeat("x", 60)))).
		Within(5 * lab.Patience).Wait().OK()
	await(t, k.User, scrape+fmt.Sprintf(` | grep 'kind="dns".*verdict="deny"' | awk '{exit $2 < %d}'`, 2*lookups))
	await(t, k.User, "[ $(aisb-runtime gate logs "+k.containerID("chatty")+" | wc -l) -lt "+strconv.Itoa(lookups)+" ]")
	k.exec("chatty", fetch+"last.test").Fails()
	await(t, k.User, inAgents+"logs --tail=10 daemonset/aisb-node | grep last.test")
	k.Sh("kubectl delete pod chatty").OK()
}

func testManyPods(t *testing.T, k cluster) {
	const count, most = 50, 60_000_000
	// The overhead of 50 would be more CPU than a small machine has.
	k.Sh(`kubectl patch runtimeclass aisb --type=json -p '[{"op": "remove", "path": "/overhead"}]'`).OK()
	for batch := range count / 10 {
		var names []string
		for i := range 10 {
			names = append(names, fmt.Sprintf("p%d%d", batch, i))
			k.create(pod{name: names[i], annotations: "aisb.allow: a.test"})
		}
		k.ready(names...)
		for _, name := range names {
			k.exec(name, fetch+"a.test && ! "+fetch+"b.test").OK()
		}
	}
	await(t, k.User, scrape+fmt.Sprintf(` | grep -x 'aisb_pods{state="current"} %d'`, count))

	began := time.Now().UTC()
	k.Sh(inAgents + `patch configmap aisb-policy -p '{"data": {"config.toml": "deny = [\"a.test\"]"}}'`).OK()
	changed := inAgents +
		`logs daemonset/aisb-node | grep '"deny","kind":"control".*"rule":"a.test"' | grep '"pod":"p[0-9][0-9]"'`
	await(t, k.User, fmt.Sprintf("[ $(%s | wc -l) = %d ]", changed, count))
	last, err := time.Parse(time.RFC3339Nano, strings.TrimSpace(k.Sh(changed+` | cut -d'"' -f14 | sort | tail -n1`).Stdout))
	lab.Check(t, err)
	k.exec("p49", fetch+"a.test").Exits(1)

	status := k.Read(fmt.Sprintf("/proc/%d/status", lab.Running(t, "/aisb-node --node")[0]))
	var peak int
	_, err = fmt.Sscanf(status[strings.Index(status, "VmHWM:"):], "VmHWM: %d", &peak)
	lab.Check(t, err)
	t.Logf("the last of %d gates had the change after %v; the agent's peak was %.1f MB", count, last.Sub(began),
		float64(peak)*1024/1e6)
	if peak*1024 > most {
		t.Errorf("the agent took %d KiB", peak)
	}
}
