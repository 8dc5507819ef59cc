package engines

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

// criSettings are the same in every version of containerd's configuration.
const criSettings = `restrict_oom_score_adj = true # negative values need CAP_SYS_RESOURCE
	cni.bin_dir = "` + tools + `/debian/lib/cni"
`

// startCluster starts a cluster of one node, and returns root with kubectl set up.
func startCluster(t *testing.T, root *lab.User, containerdConfig string) *lab.User {
	t.Helper()
	root.Write("/etc/cni/net.d/pods.conflist", `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
		"type": "bridge", "bridge": "cni0", "isGateway": true,
		"ipam": {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}`)
	root.Sh("iptables -t nat -A POSTROUTING -s 10.88.0.0/24 ! -o cni0 -j MASQUERADE").OK()
	root.Write("/etc/containerd/config.toml", containerdConfig)
	root.Run("install", "containerd").OK().Shows("systemctl restart containerd")
	root.Write(lab.Dir+"/bin/systemctl", "#!/bin/sh\n") // containerd starts after the change
	superviseContainerd(t, root)
	startControlPlane(t, root)

	archives := images(root)
	await(t, root, "ctr version")
	for _, archive := range archives {
		root.Sh("ctr -n k8s.io images import " + archive).OK()
	}
	startKubelet(t, root)
	await(t, root, "kubectl wait --for=condition=Ready node/node --timeout=5s && "+
		"kubectl get serviceaccount/default configmap/kube-root-ca.crt")
	root.Sh("kubectl apply -f " + lab.InCheckout(t, "deploy/runtimeclass.yaml")).OK()
	return root
}

// superviseContainerd starts containerd, and gives the node agent a systemctl that restarts it.
func superviseContainerd(t *testing.T, root *lab.User) {
	t.Helper()
	pid := root.Path("containerd.pid")
	root.Write(lab.Dir+"/bin/keep-containerd", "#!/bin/sh\nwhile :; do containerd & echo $! >"+pid+"; wait; done\n")
	daemon(t, root, "keep-containerd")
	bind(t, root.Mkdir("sbin"), "/usr/local/sbin")
	root.Write("sbin/systemctl", fmt.Sprintf(`#!/bin/sh
		old=$(cat %[1]s)
		kill $old
		until [ "$(cat %[1]s)" != $old ] && %s/debian/bin/ctr version >/dev/null 2>&1; do sleep 0.1; done
	`, pid, tools))
}

func startControlPlane(t *testing.T, root *lab.User) {
	t.Helper()
	token := rand.Text()
	root.Write("tokens.csv", token+",admin,admin,system:masters\n")
	root.Write(".kube/config", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: lab,
		clusters: [{name: lab, cluster: {server: "https://127.0.0.1:6443", certificate-authority: %q}}],
		users: [{name: admin, user: {token: %q}}],
		contexts: [{name: lab, context: {cluster: lab, user: admin}}]}`, root.Path("certs/apiserver.crt"), token))
	root.Sh("sed -i '1i ---' .kube/config && openssl ecparam -name prime256v1 -genkey -noout -out accounts.key").OK()

	daemon(t, root, "etcd --data-dir=etcd --unsafe-no-fsync")
	daemon(t, root, `kube-apiserver --etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --token-auth-file=tokens.csv \
		--bind-address=127.0.0.1 --advertise-address=`+lab.HostAddr+` --service-cluster-ip-range=10.96.0.0/24 \
		--service-account-issuer=lab --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
		--authorization-mode=RBAC --allow-privileged --kubelet-preferred-address-types=InternalIP \
		--disable-admission-plugins=TaintNodesByCondition`)
	// What kube-proxy would do for the service "kubernetes".
	root.Sh("ip address add 10.96.0.1 dev lo && iptables -t nat -A OUTPUT -d 10.96.0.1 -p tcp -j REDIRECT --to-ports 6443").OK()
	await(t, root, "kubectl get --raw /readyz")
	const common = " --kubeconfig=.kube/config --leader-elect=false --secure-port=0"
	daemon(t, root, "kube-scheduler"+common)
	daemon(t, root, "kube-controller-manager --root-ca-file=certs/apiserver.crt "+
		"--controllers=job,daemonset,serviceaccount,root-ca-cert-publisher,garbagecollector"+common)
}

func startKubelet(t *testing.T, root *lab.User) {
	t.Helper()
	// The kubelet sets these for the whole machine: give it copies.
	for _, key := range strings.Fields(`vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops
		kernel/keys/root_maxkeys kernel/keys/root_maxbytes`) {
		root.Sh("mount --bind " + root.Write("sysctl/"+key, root.Read("/proc/sys/"+key)) + " /proc/sys/" + key).OK()
	}
	lab.Check(t, os.WriteFile(root.Path("kubelet.json"), fmt.Appendf(nil, `{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
		"authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
		"authorization": {"mode": "AlwaysAllow"},
		"clusterDNS": [%q], "clusterDomain": "cluster.local",
		"failCgroupV1": false, "failSwapOn": false, "oomScoreAdj": 0, "maxOpenFiles": 4096,
		"evictionHard": {"memory.available": "1Mi"}, "imageGCHighThresholdPercent": 100,
		"volumePluginDir": "/var/lib/kubelet/volume-plugins"}`, lab.HostAddr), 0o644))
	daemon(t, root, "kubelet --config=kubelet.json --kubeconfig=.kube/config --hostname-override=node --node-ip="+lab.HostAddr)
}
