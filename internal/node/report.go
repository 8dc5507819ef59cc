package node

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/aisb-runtime/aisb-runtime/internal/podsync"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

const (
	// statePath holds what has been shipped and told, so that a restart goes on from there.
	statePath    = "/var/lib/aisb/node.json"
	stateVersion = 1

	pollEvery = 250 * time.Millisecond
	// catchUpEvery is how often the node's history is searched for the logs of deleted pods.
	catchUpEvery = 30 * time.Second
	// turn is how much of one log is shipped before the next has its turn.
	turn = 256 << 10
	// emptyAt is the size at which a shipped log is emptied, well before the gate's own bound.
	emptyAt = 4 << 20
)

type state struct {
	Version int                  `json:"version"`
	Pods    map[string]*progress `json:"pods"`
}

// progress is what has been reported of a pod.
type progress struct {
	Log position `json:"log"`
	// Problem, TimedOut and Warnings are those of its status that an Event has told of.
	Problem  string   `json:"problem,omitempty"`
	TimedOut []string `json:"timedOut,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// tracked is a pod of the runtime's.
type tracked struct {
	pod
	*progress
	status                      podsync.Status
	refusals                    refusals
	refusalEvents, noticeEvents *rate.Limiter
}

// reporter ships the gates' logs, and tells of refusals and statuses in Events.
type reporter struct {
	log     *slog.Logger
	out     *bufio.Writer
	events  *eventQueue
	metrics *metrics
	// askToEmpty is called for a pod whose log is long and shipped.
	askToEmpty func(uid string)
	// history returns the runs that the node remembers, newest first.
	history   func() []*store.Run
	statePath string

	// The inbox is all that is shared with the reconciler, which must not wait for standard output.
	inbox struct {
		sync.Mutex
		pods     map[string]pod
		statuses map[string]podsync.Status
		shipped  map[string]int64
	}

	tracked                     map[string]*tracked
	state                       state
	unsaved                     bool
	caughtUp                    time.Time
	refusalEvents, noticeEvents *rate.Limiter
	buffer                      []byte
}

func newReporter(c Config, events *eventQueue, m *metrics, askToEmpty func(string)) *reporter {
	r := &reporter{
		log: c.Log, out: bufio.NewWriter(c.Decisions), events: events, metrics: m, askToEmpty: askToEmpty,
		history: store.OfEngines, statePath: statePath,
		tracked: map[string]*tracked{}, state: state{stateVersion, map[string]*progress{}}, buffer: make([]byte, turn),
		refusalEvents: rate.NewLimiter(rate.Every(nodeRefusalsEvery), nodeRefusalsBurst),
		noticeEvents:  rate.NewLimiter(rate.Every(nodeNoticesEvery), nodeNoticesBurst),
	}
	r.inbox.statuses, r.inbox.shipped = map[string]podsync.Status{}, map[string]int64{}
	return r
}

// update gives the reporter all the node's pods, and the news of some.
func (r *reporter) update(pods map[string]pod, statuses []podsync.Status) {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	r.inbox.pods = pods
	for _, s := range statuses {
		r.inbox.statuses[s.UID] = s
	}
}

// shipped returns, once, the size at which a pod's log may be emptied, or 0.
func (r *reporter) shipped(uid string) int64 {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	defer delete(r.inbox.shipped, uid)
	return r.inbox.shipped[uid]
}

func (r *reporter) run(ctx context.Context) error {
	r.load()
	poll := time.Tick(pollEvery)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-poll:
			if err := r.step(time.Now()); err != nil {
				return err
			}
		}
	}
}

func (r *reporter) load() {
	switch s, err := files.ReadJSON[state](r.statePath); {
	case err == nil && s.Version == stateVersion && s.Pods != nil:
		r.state = s
	case !errors.Is(err, fs.ErrNotExist):
		r.log.Warn("cannot read "+r.statePath+", so the logs are shipped from their start", "error", err)
	}
}

func (r *reporter) save() error {
	if err := os.MkdirAll(filepath.Dir(r.statePath), 0o700); err != nil {
		return err
	}
	return files.WriteJSON(r.statePath, r.state)
}

// step ships what is new, and sends the Events that are due and within the limits.
func (r *reporter) step(now time.Time) error {
	pods := r.readInbox()
	if pods == nil {
		return nil // the API server has not answered yet
	}
	if now.Sub(r.caughtUp) >= catchUpEvery {
		r.catchUp(pods)
		r.caughtUp = now
	}
	var due []*tracked
	counts := map[string]int{}
	for uid, t := range r.tracked {
		more := r.ship(t, now)
		if _, exists := pods[uid]; !exists {
			if !more {
				delete(r.tracked, uid) // catchUp finds what its containers still add
			}
			continue
		}
		r.tellStatus(t, now)
		if t.refusals.isDue(now) {
			due = append(due, t)
		}
		counts[stateOf(t.status)]++
	}
	r.metrics.setPods(counts)
	// The longest wait goes first, so a noisy pod cannot use up the node's share.
	slices.SortFunc(due, func(a, b *tracked) int { return a.refusals.since.Compare(b.refusals.since) })
	for _, t := range due {
		if allowBoth(now, t.refusalEvents, r.refusalEvents) {
			r.events.add(event{about: t.object, reason: "NetworkRefused", message: t.refusals.tell(t.annotations, now)})
		}
	}
	// Only what standard output has taken counts as shipped.
	if err := r.out.Flush(); err != nil {
		return err
	}
	if r.unsaved {
		r.unsaved = false
		if err := r.save(); err != nil {
			r.log.Warn("a restart will ship some decisions again: " + err.Error())
		}
	}
	r.offerLongLogs()
	return nil
}

func (r *reporter) readInbox() map[string]pod {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	for uid, s := range r.inbox.statuses {
		if p, exists := r.inbox.pods[uid]; exists {
			r.track(p, s)
		}
	}
	clear(r.inbox.statuses)
	return r.inbox.pods
}

func (r *reporter) track(p pod, s podsync.Status) {
	if r.state.Pods[p.UID] == nil {
		r.state.Pods[p.UID] = &progress{}
	}
	t := r.tracked[p.UID]
	if t == nil {
		t = &tracked{
			progress:      r.state.Pods[p.UID],
			refusalEvents: rate.NewLimiter(rate.Every(podRefusalsEvery), podRefusalsBurst),
			noticeEvents:  rate.NewLimiter(rate.Every(podNoticesEvery), podNoticesBurst),
		}
		r.tracked[p.UID] = t
	}
	t.pod, t.status = p, s
}

// catchUp tracks the logs of deleted pods, which the agent may never have seen, until they are shipped.
// It forgets a pod once the node has.
func (r *reporter) catchUp(pods map[string]pod) {
	hasLog := map[string]bool{}
	for _, run := range r.history() {
		uid := run.Pod.UID
		if uid == "" || hasLog[uid] || !files.Exists(run.GateLog()) {
			continue
		}
		hasLog[uid] = true
		if _, exists := pods[uid]; !exists {
			r.track(pod{object: object{"Pod", run.Pod.Namespace, run.Pod.Name, uid}}, podsync.Status{Log: run.GateLog()})
		}
	}
	maps.DeleteFunc(r.state.Pods, func(uid string, _ *progress) bool {
		_, exists := pods[uid]
		return !exists && !hasLog[uid]
	})
}

func (r *reporter) offerLongLogs() {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	clear(r.inbox.shipped)
	for uid, t := range r.tracked {
		if t.Log.Offset >= emptyAt && t.status.Running {
			r.inbox.shipped[uid] = t.Log.Offset
			r.askToEmpty(uid)
		}
	}
}

// decision is a line of standard output.
type decision struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	gatelog.Entry
}

// ship gives a pod's log its turn, and reports whether it has more.
func (r *reporter) ship(t *tracked, now time.Time) bool {
	if t.status.Log == "" {
		return false
	}
	lines, before := json.NewEncoder(r.out), t.Log
	more, err := t.Log.read(t.status.Log, r.buffer, func(e gatelog.Entry) {
		_ = lines.Encode(decision{t.Namespace, t.Name, e}) // Flush reports it
		r.metrics.count(t.Namespace, e)
		if e.IsRefusal() {
			t.refusals.add(e, now)
		}
	})
	r.unsaved = r.unsaved || t.Log != before
	if err != nil {
		if t.status.Running || !errors.Is(err, fs.ErrNotExist) { // the node prunes the history of what has ended
			r.log.Warn("cannot read a gate's log: "+err.Error(), "namespace", t.Namespace, "pod", t.Name)
		}
		t.status.Log = "" // until the next status
	}
	return more
}
