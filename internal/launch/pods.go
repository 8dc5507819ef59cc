package launch

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/container"
	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/gate"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/monitor"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// ListOfEngines returns the containers that engines keep outside a state directory, closed.
func ListOfEngines(except string) (containers []*Container) {
	for _, root := range rootsOf(store.OfEngines()) {
		if root != except {
			found, _ := List(root) // it may have just gone
			containers = append(containers, found...)
		}
	}
	return containers
}

// FindRun returns the run with an id or a name, or the start of one. An engine's
// container is found even if its daemon's HOME led its history to another place.
func FindRun(name string) (*store.Run, error) {
	run, err := store.Find(name)
	if err == nil || name == "" {
		return run, err
	}
	found := slices.DeleteFunc(ListOfEngines(""), func(c *Container) bool { return !strings.HasPrefix(c.ID, name) })
	if len(found) != 1 {
		return nil, err
	}
	return found[0].Run, nil
}

func rootsOf(runs []*store.Run) []string {
	roots := host.EngineRoots()
	for _, run := range runs {
		if !slices.Contains(roots, run.Root) && run.Exists() {
			roots = append(roots, run.Root)
		}
	}
	return roots
}

// Pod returns the container's Kubernetes pod, or nil.
func (c *Container) Pod() *spec.Pod { return spec.PodOf(c.Run.Root, c.Plan().Spec.Annotations) }

// SyncPods brings the gates of some pods to the node's policy and to their annotations.
func SyncPods(pods []podsync.Pod) ([]podsync.Status, error) {
	node := Request{Door: spec.DoorEngine}
	if err := node.readSources("", nil); err != nil {
		return nil, err
	}
	runs := store.OfEngines()
	members := membersOf(pods, runs)
	statuses := []podsync.Status{}
	for _, pod := range pods {
		s := podsync.Status{UID: pod.UID}
		for _, run := range runs {
			if run.Pod.UID == pod.UID {
				addHistory(&s, run)
			}
		}
		if running := members[pod.UID]; len(running) > 0 {
			node.syncPod(&s, pod, running)
		}
		if s.Running || s.Log != "" || len(s.TimedOut) > 0 {
			statuses = append(statuses, s)
		}
	}
	return statuses, nil
}

// membersOf returns the running containers of each pod, closed, with the pause container first.
func membersOf(pods []podsync.Pod, runs []*store.Run) map[string][]*Container {
	// Most calls are for one pod, so the others' states are not read.
	others := map[string]bool{}
	for _, run := range runs {
		others[run.Name] = run.Pod.UID != "" &&
			!slices.ContainsFunc(pods, func(p podsync.Pod) bool { return p.UID == run.Pod.UID })
	}
	members := map[string][]*Container{}
	for _, root := range slices.DeleteFunc(rootsOf(runs), func(root string) bool { return !spec.IsPodRoot(root) }) {
		ids, _ := container.Store{Root: root}.IDs() // it may have just gone
		for _, id := range slices.DeleteFunc(ids, func(id string) bool { return others[id] }) {
			c, err := Load(root, id)
			if err != nil {
				continue // it is half made, or another runtime's
			}
			c.Close()
			pod := c.Pod()
			if pod == nil || c.HasStopped() || !monitor.WasCommitted(c.Dir()) {
				continue
			}
			members[pod.UID] = append(members[pod.UID], c)
			if all := members[pod.UID]; c.isPause() {
				all[0], all[len(all)-1] = c, all[0]
			}
		}
	}
	return members
}

func (c *Container) isPause() bool { return spec.IsPause(c.ID, c.Plan().Spec, spec.Host{}) }

func addHistory(s *podsync.Status, run *store.Run) {
	if s.Log == "" && files.Exists(run.GateLog()) {
		s.Log = run.GateLog()
	}
	if outcome, _ := run.Outcome(); outcome.TimedOut { // one that cannot be read says nothing
		s.TimedOut = append(s.TimedOut, run.Name)
	}
}

func (r Request) syncPod(s *podsync.Status, pod podsync.Pod, members []*Container) {
	first := members[0]
	s.Running = true
	if first.Plan().Network.Mode.Gated() {
		s.Log = first.Run.GateLog()
	}
	for _, c := range members {
		if !c.isPause() {
			s.Warnings = append(s.Warnings, c.Plan().Warnings...)
		}
	}
	r.Name, r.Spec, r.all.Pod = first.ID, first.Plan().Spec, first.Pod()
	problem, err := r.applyTo(members, pod.Annotations)
	if err != nil && !first.HasStopped() {
		problem = "the policy could not be applied: " + err.Error()
	}
	s.Problem, s.Cut = problem, gate.IsCut(first.lease())
	if pod.Shipped > 0 {
		gate.EmptyLog(first.lease(), pod.Shipped)
	}
}

// applyTo gives the members of a pod the policy of some annotations, and says how they still differ from that.
func (r Request) applyTo(members []*Container, annotations map[string]string) (problem string, err error) {
	first := members[0]
	want, refusal := r.policyWith(annotations)
	if !first.Plan().Network.Shared { // this may be the node's own network, which is not ours to cut
		has, wanted := first.Network(), want.Network()
		if refusal == nil && has.String() == wanted.String() {
			return "", nil
		}
		return "the policy has changed, and the pod does not have a network of its own to change; it was killed",
			errors.Join(killAll(members)...)
	}
	netns, err := first.openNetns()
	if err != nil {
		return "", err
	}
	defer netns.Close()
	if refusal != nil {
		return "the node's policy refuses the pod as it is now, so it has lost its network: " + refusal.Error(),
			gate.Cut(first.lease(), netns)
	}
	var stale []spec.Drift
	for _, c := range members {
		if !c.isPause() {
			stale = append(stale, c.Plan().Drift(want, r.Host)...)
		}
	}
	drift, err := gate.Sync(first.lease(), netns, want.Network(), stale)
	if len(drift) == 0 {
		return "", err
	}
	return gate.DescribeDrift(drift), err
}

func killAll(members []*Container) (errs []error) {
	for _, c := range members {
		errs = append(errs, c.Kill())
	}
	return errs
}

// openNetns opens the network namespace of a container that runs.
func (c *Container) openNetns() (*os.File, error) {
	pid, err := c.Pid()
	if err != nil {
		return nil, err
	}
	netns, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	if err == nil && c.HasStopped() { // then the pid may be another's
		netns.Close()
		return nil, errors.New("the container has stopped")
	}
	return netns, err
}

// CheckForPods refuses a configuration under which pods that ask for nothing more could not start.
func CheckForPods(file host.PolicyFile) error {
	config, err := spec.ParseFile(file.Path, file.Data)
	if err != nil {
		return err
	}
	h, err := host.Probe()
	if err != nil {
		return err
	}
	h.Cgroup = spec.Cgroup{Memory: true, CPU: true, Pids: true, Swap: true} // the kubelet needs them too
	pod := spec.TemplateFor(spec.User{UID: 1 << 16, GID: 1 << 16})
	for _, use := range config.Uses() {
		src := spec.Sources{
			Config: []*spec.File{config}, Pod: &spec.Pod{Namespace: use.Namespace}, Registries: mirrors.Finders("/", h.Home),
		}
		if use.Profile != "" {
			src.Annotations = map[string]string{"aisb.profile": use.Profile}
		} else {
			src.Annotations = map[string]string{"aisb.deny": ""} // a ceiling is expanded only for a tenant
		}
		policy, _, err := spec.Resolve(spec.DoorEngine, src, h)
		if err == nil && (policy.HostUplink || policy.Record != "") {
			err = errors.New("uplink = \"host\" and record are not for pods\nhint: take them out")
		}
		if err == nil {
			_, err = spec.Harden(spec.DoorEngine, "check", pod, policy, h)
		}
		if err == nil && len(policy.CA) > 0 {
			_, err = host.Roots(policy.CA)
		}
		if err == nil && policy.AgentsDir != "" && !files.Exists(policy.AgentsDir) {
			err = fmt.Errorf("agents-dir: the node has no %s\nhint: create it, or take the key out", policy.AgentsDir)
		}
		for i := 0; err == nil && i < len(policy.Secrets); i++ {
			_, err = host.SecretInFile(policy.Secrets[i].Name, host.SecretDirs())
		}
		if err != nil {
			return fmt.Errorf("a pod of the namespace %s could not start: %w", use.Namespace, err)
		}
	}
	return nil
}
