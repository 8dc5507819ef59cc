package engines

import (
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// containerd1 is the configuration of Debian's containerd.
const containerd1 = `version = 2
	[plugins."io.containerd.grpc.v1.cri"]
	sandbox_image = "docker.io/library/busybox:latest"
	` + criSettings

func TestKubernetes(t *testing.T) {
	onOwnHost(t, func() { testKubernetes(t, prepareHost(t, "kubernetes"), containerd1) })
}

// A cluster is kubectl during one test.
type cluster struct {
	*lab.User
	t        *testing.T
	services *sync.Map // of addresses, by whole name
}

type clusterTest struct {
	name string
	run  func(*testing.T, cluster)
}

func testKubernetes(t *testing.T, root *lab.User, containerdConfig string, more ...clusterTest) {
	k := cluster{startCluster(t, root, containerdConfig), t, serveClusterDNS(t)}
	k.create(pod{name: "control", control: true})
	k.ready("control")
	for _, test := range append([]clusterTest{
		{"one gate a pod", testOneGateAPod},
		{"seeding", testSeedingAPod},
		{"services and probes", testServicesAndProbes},
		{"host aliases", testHostAliases},
		{"exec and signals", testExecAndSignals},
		{"refusals", testPodRefusals},
		{"profiles", testPodProfiles},
		{"secret", testPodSecret},
		{"after a change", testPodAfterAChange},
		{"manual", func(t *testing.T, k cluster) {
			followManual(t, k.User, "kubernetes.md", func(string) bool { return true })
		}},
	}, more...) {
		t.Run(test.name, func(t *testing.T) {
			k := cluster{k.For(t), t, k.services}
			lab.CheckLeaks(t, "/run/containerd/runc/k8s.io")
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(k.Sh("kubectl get pods; kubectl get events --field-selector type=Warning").Stdout)
				}
				k.Sh("kubectl delete pods --field-selector metadata.name!=control && kubectl delete events --all").OK()
			})
			lab.Seen()
			test.run(t, k)
		})
	}
	// This comes last, as it restarts containerd and takes the runtime away.
	t.Run("node agent", func(t *testing.T) { testNodeAgent(t, cluster{k.For(t), t, k.services}) })
}

// serveClusterDNS stands in for the cluster's name server: it answers for
// services, and passes names outside the cluster on.
func serveClusterDNS(t *testing.T) *sync.Map {
	t.Helper()
	conn, err := net.ListenPacket("udp", lab.HostAddr+":53")
	lab.Check(t, err)
	t.Cleanup(func() { conn.Close() })
	services := &sync.Map{}
	server := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		q, reply := query.Question[0], new(dns.Msg).SetReply(query)
		switch address, ok := services.Load(q.Name); {
		case ok && q.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{
				&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: q.Qclass}, A: address.(net.IP)},
			}
		case ok:
		case strings.HasSuffix(q.Name, ".cluster.local."):
			reply.Rcode = dns.RcodeNameError
		default:
			if answer, err := dns.Exchange(query, lab.DNSAddr+":53"); err == nil {
				reply = answer
			}
		}
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = server.ActivateAndServe() }() // until conn is closed
	return services
}

// A pod has a container "app" that serves "welcome" on port 8080, and ends with
// status 3 on SIGTERM. The other fields are lines of YAML to add.
type pod struct {
	name, image            string
	control                bool // run by runc
	annotations, spec, app string
}

func (k cluster) create(pods ...pod) {
	k.t.Helper()
	var manifest strings.Builder
	for _, p := range pods {
		if !p.control {
			p.spec = "runtimeClassName: aisb, " + p.spec
		}
		if p.image == "" {
			p.image = "busybox"
		}
		fmt.Fprintf(&manifest, "---\n"+`{apiVersion: v1, kind: Pod, metadata: {name: %s, annotations: {%s}}, spec: {
			terminationGracePeriodSeconds: 10,
			containers: [{name: app, image: %s, imagePullPolicy: Never,
				command: [sh, -c, 'trap "exit 3" TERM; httpd -p 8080 -h /www; sleep 86400 & wait'], %s}],
			%s}}`+"\n", p.name, p.annotations, p.image, p.app, p.spec)
	}
	k.Sh("kubectl create -f " + k.Write("pods.yaml", manifest.String())).OK()
}

func (k cluster) ready(names ...string) {
	k.t.Helper()
	k.Sh("kubectl wait --timeout=80s --for=condition=Ready pod " + strings.Join(names, " ")).OK()
}

func (k cluster) get(name, path string) string {
	k.t.Helper()
	return k.Sh("kubectl get pod " + name + " -o 'jsonpath={" + path + "}'").OK().Stdout
}

func (k cluster) containerID(name string) string {
	k.t.Helper()
	return strings.TrimPrefix(k.get(name, ".status.containerStatuses[0].containerID"), "containerd://")[:10]
}

func (k cluster) exec(name, script string) lab.Result {
	k.t.Helper()
	return k.Sh("kubectl exec " + name + " -c app -- sh -c '" + script + "'")
}

// refuses checks that each pod gets an event with the given text, and never runs.
func (k cluster) refuses(pods map[pod]string) {
	k.t.Helper()
	for p := range pods {
		k.create(p)
	}
	for p, says := range pods {
		await(k.t, k.User, "kubectl get events -o 'jsonpath={..message}' "+
			"--field-selector type=Warning,involvedObject.name="+p.name+" | grep -F '"+says+"'")
		k.exec(p.name, "true").Fails()
	}
}

func overreaching(attempts []overreach) map[pod]string {
	pods := map[pod]string{}
	for i, a := range attempts {
		pods[pod{name: fmt.Sprint("tenant", i), annotations: fmt.Sprintf("%s: %q", a.key, a.value)}] = a.says
	}
	return pods
}

func testOneGateAPod(t *testing.T, k cluster) {
	const both = fetch + "a.test; " + fetch + "b.test"
	k.exec("control", both).OK()
	lab.Seen()
	k.create(pod{name: "gated", annotations: "aisb.allow: a.test", spec: `initContainers: [
		{name: init, image: busybox, imagePullPolicy: Never, command: [sh, -c, '` + both + " || ! " + fetch + `init.test']}]`})
	k.ready("gated")
	k.Sh("kubectl logs gated -c init").OK().Shows(lab.Hello("a.test")).Omits(lab.Hello("b.test"))
	k.exec("gated", both).Exits(1).Prints(lab.Hello("a.test"))

	k.exec("gated", "kill 1")
	k.Sh("kubectl wait --timeout=80s pod/gated '--for=jsonpath={.status.containerStatuses[0].restartCount}=1'").OK()
	k.ready("gated")
	k.exec("gated", both).Exits(1).Prints(lab.Hello("a.test"))
	unheard(t, "b.test")

	id := k.containerID("gated")
	k.Run("gate", "logs", id).OK().Shows("init.test", "b.test")
	k.Run("inspect", id).OK().Shows("a.test")
}

func testServicesAndProbes(t *testing.T, k cluster) {
	k.create(
		pod{name: "web", app: `readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1},
			startupProbe: {exec: {command: ["true"]}, periodSeconds: 1, timeoutSeconds: 10, failureThreshold: 60}`},
		pod{name: "client", annotations: `aisb.allow: "web:8080, web.default.svc.cluster.local:8080"`},
		pod{name: "searching", annotations: `aisb.allow: "*.cluster.local, a.test"`},
	)
	k.ready("web", "client", "searching")
	k.services.Store("web.default.svc.cluster.local.", net.ParseIP(k.get("web", ".status.podIP")))
	k.services.Store("db.default.svc.cluster.local.", net.ParseIP(k.get("control", ".status.podIP")))

	k.exec("control", fetch+"web:8080 && "+fetch+"db:8080 && "+fetch+"b.test").OK()
	lab.Seen()
	k.exec("client", fetch+"web:8080 && "+fetch+"web.default.svc.cluster.local:8080").OK().Prints("welcome\nwelcome\n")
	k.exec("client", fetch+"db:8080").Exits(1)
	k.exec("searching", fetch+"a.test").OK()                                 // it tries a.test.default.svc.cluster.local first
	k.exec("web", fetch+"b.test || nslookup b.test. "+lab.HostAddr).Exits(1) // it has no policy
	unheard(t, "b.test")
}

// An alias would let a tenant reach any address under a name that the ceiling permits.
func testHostAliases(_ *testing.T, k cluster) {
	aliases := "hostAliases: [{ip: " + k.get("control", ".status.podIP") + ", hostnames: [web]}]"
	k.create(
		pod{name: "aliased", annotations: `aisb.allow: "web:8080"`, spec: aliases},
		pod{name: "plain", control: true, spec: aliases},
	)
	k.ready("aliased", "plain")
	k.exec("plain", fetch+"web:8080").OK().Prints("welcome\n")
	k.exec("aliased", fetch+"web:8080").Exits(1)
}

func testExecAndSignals(t *testing.T, k cluster) {
	k.create(pod{name: "gated", image: "greedy", spec: "restartPolicy: Never"})
	k.ready("gated")
	k.exec("control", privileges).OK().Omits("CapEff:\t0000000000000000")
	k.exec("gated", privileges+"; ls /host || "+fetch+"b.test").Exits(1).Prints(noPrivileges)
	unheard(t, "b.test")
	for _, name := range []string{"control", "gated"} {
		useTerminal(k.Terminal("kubectl", "exec", "-it", name, "--", "sh"))
	}

	// A deadline makes the kubelet stop the pod but keep its status.
	k.Sh(`kubectl patch pod gated -p '{"spec": {"activeDeadlineSeconds": 1}}'`).OK()
	k.Sh("kubectl wait --timeout=80s pod/gated '--for=jsonpath={.status.containerStatuses[0].state.terminated.exitCode}=3'").OK()
}

func testPodRefusals(_ *testing.T, k cluster) {
	pods := overreaching(beyondAnyTenant)
	pods[pod{name: "host-network", spec: "hostNetwork: true"}] = "network namespace"
	pods[pod{name: "capable", spec: "restartPolicy: Never", app: "securityContext: {capabilities: {add: [NET_ADMIN]}}"}] = "NET_ADMIN"
	pods[pod{name: "privileged", spec: "restartPolicy: Never", app: "securityContext: {privileged: true}"}] = "privileged container"
	k.refuses(pods)
}

func testPodProfiles(t *testing.T, k cluster) {
	setPolicy(t, profiles)
	k.create(pod{name: "within", annotations: "aisb.allow: www.a.test"},
		pod{name: "partner", annotations: "aisb.profile: partner"})
	k.refuses(overreaching(beyondProfiles))
	k.ready("within", "partner")
	k.exec("within", fetch+"www.a.test").OK()
	k.exec("partner", fetch+"b.test").OK()
}
