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
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
)

const (
	// statePath holds what has been shipped and told, so that a restart repeats little and loses nothing.
	statePath    = "/var/lib/aisb/node.json"
	stateVersion = 1

	pollEvery = 250 * time.Millisecond
	saveEvery = 5 * time.Second
	// followFor is how long a deleted pod's log is still shipped. After a forced deletion, its containers are still ending.
	followFor = time.Minute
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
	status   podsync.Status
	refusals refusals
	// gone is when the API server ceased to have it.
	gone                        time.Time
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

	// The inbox is all that is shared with the reconciler, which must not wait for standard output.
	inbox struct {
		sync.Mutex
		pods     map[string]pod
		statuses map[string]podsync.Status
		shipped  map[string]int64
	}

	tracked                     map[string]*tracked
	state                       state
	saved                       string
	refusalEvents, noticeEvents *rate.Limiter
	buffer                      []byte
}

func newReporter(c Config, events *eventQueue, m *metrics, askToEmpty func(string)) *reporter {
	r := &reporter{
		log: c.Log, out: bufio.NewWriter(c.Decisions), events: events, metrics: m, askToEmpty: askToEmpty,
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
	switch s, err := files.ReadJSON[state](statePath); {
	case err == nil && s.Version == stateVersion && s.Pods != nil:
		r.state = s
	case !errors.Is(err, fs.ErrNotExist):
		r.log.Warn("cannot read "+statePath+", so the logs are shipped from their start", "error", err)
	}
	defer r.save()
	poll, save := time.Tick(pollEvery), time.Tick(saveEvery)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-save:
			r.save()
		case <-poll:
			if err := r.step(time.Now()); err != nil {
				return err
			}
		}
	}
}

func (r *reporter) save() {
	now, err := json.Marshal(r.state)
	if err == nil && string(now) == r.saved {
		return
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(statePath), 0o700)
	}
	if err == nil {
		err = files.Replace(statePath, now, 0o600)
	}
	if err != nil {
		r.log.Warn("a restart will ship some decisions again: " + err.Error())
		return
	}
	r.saved = string(now)
}

// step ships what is new, and sends the Events that are due and within the limits.
func (r *reporter) step(now time.Time) error {
	pods := r.readInbox()
	if pods == nil {
		return nil // the API server has not answered yet
	}
	var due []*tracked
	counts := map[string]int{}
	for uid, t := range r.tracked {
		more := r.ship(t, now)
		if _, exists := pods[uid]; !exists {
			if t.gone.IsZero() {
				t.gone = now
			}
			if !more && now.Sub(t.gone) > followFor {
				delete(r.tracked, uid)
			}
			continue
		}
		r.tellStatus(t, now)
		if t.refusals.isDue(now) {
			due = append(due, t)
		}
		counts[stateOf(t.status)]++
	}
	maps.DeleteFunc(r.state.Pods, func(uid string, _ *progress) bool {
		_, exists := pods[uid]
		return !exists
	})
	r.metrics.setPods(counts)
	// The longest wait goes first, so a noisy pod cannot use up the node's share.
	slices.SortFunc(due, func(a, b *tracked) int { return a.refusals.since.Compare(b.refusals.since) })
	for _, t := range due {
		if allowBoth(now, t.refusalEvents, r.refusalEvents) {
			r.events.add(event{about: t.object, reason: "NetworkRefused", message: t.refusals.tell(t.annotations, now)})
		}
	}
	if err := r.out.Flush(); err != nil {
		return err
	}
	r.offerLongLogs()
	return nil
}

func (r *reporter) readInbox() map[string]pod {
	r.inbox.Lock()
	defer r.inbox.Unlock()
	for uid, s := range r.inbox.statuses {
		if r.state.Pods[uid] == nil {
			r.state.Pods[uid] = &progress{}
		}
		if r.tracked[uid] == nil {
			r.tracked[uid] = &tracked{
				progress:      r.state.Pods[uid],
				refusalEvents: rate.NewLimiter(rate.Every(podRefusalsEvery), podRefusalsBurst),
				noticeEvents:  rate.NewLimiter(rate.Every(podNoticesEvery), podNoticesBurst),
			}
		}
		t := r.tracked[uid]
		t.status = s
		if p, exists := r.inbox.pods[uid]; exists {
			t.pod = p
		}
	}
	clear(r.inbox.statuses)
	return r.inbox.pods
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
	lines := json.NewEncoder(r.out)
	more, err := t.Log.read(t.status.Log, r.buffer, func(e gatelog.Entry) {
		_ = lines.Encode(decision{t.Namespace, t.Name, e}) // Flush reports it
		r.metrics.count(t.Namespace, e)
		if e.IsRefusal() {
			t.refusals.add(e, now)
		}
	})
	if err != nil {
		if t.gone.IsZero() {
			r.log.Warn("cannot read a gate's log: "+err.Error(), "namespace", t.Namespace, "pod", t.Name)
		}
		t.status.Log = "" // until the next status
	}
	return more
}
