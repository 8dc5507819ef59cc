package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
)

const (
	// pause comes after each pass, and so bounds how often a busy node runs the runtime.
	pause = 200 * time.Millisecond
	// resyncEvery catches what no watch shows, such as an edit of the node's own file.
	resyncEvery = 30 * time.Second
	retryAfter  = 2 * time.Second
)

// work is the pods that await a pass.
type work struct {
	mu   sync.Mutex
	pods map[string]bool
	all  bool
	wake chan struct{}
}

func newWork() *work { return &work{pods: map[string]bool{}, wake: make(chan struct{}, 1)} }

func (w *work) addPod(uid string) { w.add(func() { w.pods[uid] = true }) }
func (w *work) addAll()           { w.add(func() { w.all = true }) }

func (w *work) add(note func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	note()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *work) take() (pods map[string]bool, all bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	pods, all = w.pods, w.all
	w.pods, w.all = map[string]bool{}, false
	return pods, all
}

// reconciler brings the node to what the API server says. It never waits for an Event or a log line.
type reconciler struct {
	Config
	api      *cluster
	events   *eventQueue
	reporter *reporter
	metrics  *metrics
	ready    *atomic.Bool
	work     *work

	// rejected is the version of the ConfigMap that was last complained of.
	rejected policy
}

func (r *reconciler) run(ctx context.Context) error {
	configMap, err := r.api.followPolicy(ctx, r.work.addAll)
	if err != nil {
		return err
	}
	pods, err := r.api.followPods(ctx, r.work.addPod)
	if err != nil {
		return err
	}
	r.work.addAll()
	resync := time.Tick(resyncEvery)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-resync:
			r.work.addAll()
		case <-r.work.wake:
			changed, all := r.work.take()
			if err := r.pass(ctx, configMap(), pods(), changed, all); err != nil && ctx.Err() == nil {
				r.Log.Error(err.Error())
				r.metrics.syncErrors.Inc()
				time.AfterFunc(retryAfter, r.work.addAll)
			}
			time.Sleep(pause)
		}
	}
}

func (r *reconciler) pass(ctx context.Context, p policy, pods map[string]pod, changed map[string]bool, all bool) error {
	var policyErr error
	if all {
		policyErr = r.applyPolicy(ctx, p)
	}
	var asked []podsync.Pod
	for uid, pod := range pods {
		if all || changed[uid] {
			asked = append(asked, podsync.Pod{UID: uid, Annotations: pod.annotations, Shipped: r.reporter.shipped(uid)})
		}
	}
	statuses, err := r.sync(ctx, asked)
	r.reporter.update(pods, statuses)
	if err != nil || policyErr != nil {
		return errors.Join(policyErr, err)
	}
	// A node that has never had a policy has no ceiling either, so it gets no pods.
	if r.ready.Load() || !nodePolicy.isOurs() {
		return nil
	}
	err = r.api.label(ctx, true)
	r.ready.Store(err == nil)
	return err
}

func (r *reconciler) sync(ctx context.Context, pods []podsync.Pod) (statuses []podsync.Status, err error) {
	if len(pods) == 0 {
		return nil, nil
	}
	input, err := json.Marshal(pods)
	if err != nil {
		return nil, err
	}
	output, err := command(ctx, input, r.runtimePath(), "pods", "sync")
	if err != nil {
		_, repairErr := installBinary(r.Runtime, r.runtimePath()) // for the retry, in case it is gone
		return nil, fmt.Errorf("bring the pods to their policy: %w", errors.Join(err, repairErr))
	}
	err = json.Unmarshal(output, &statuses)
	return statuses, err
}

// applyPolicy lays the ConfigMap's policy down, unless the runtime finds fault with it.
func (r *reconciler) applyPolicy(ctx context.Context, p policy) error {
	fault := fmt.Errorf("the ConfigMap is missing, or has no %s in UTF-8\n"+
		"hint: put it back with kubectl apply -k deploy/kubernetes", policyKey)
	switch {
	case p.hasText && nodePolicy.holds(p.text):
		fault = nil
	case p.hasText:
		if _, fault = command(ctx, []byte(p.text), r.runtimePath(), "pods", "check"); fault != nil {
			break
		}
		if err := nodePolicy.write(p.text); err != nil {
			return fmt.Errorf("write the node's policy: %w", err)
		}
		r.Log.Info("laid down a new policy")
	}
	if fault == nil {
		r.rejected = policy{}
		r.metrics.policyRejected.Set(0)
		return nil
	}
	r.metrics.policyRejected.Set(1)
	if p != r.rejected && ctx.Err() == nil {
		r.rejected = p
		r.Log.Error("rejected the policy: " + fault.Error())
		r.events.add(event{
			about: p.object, reason: "PolicyRejected", message: "The node keeps its old policy: " + fault.Error(),
		})
	}
	return nil
}
