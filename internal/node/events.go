package node

import (
	"context"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
)

// These bound what one node sends to the API server. docs/node-agent.md has the sum for a fleet.
const (
	podRefusalsEvery, podRefusalsBurst   = time.Minute, 5
	nodeRefusalsEvery, nodeRefusalsBurst = 20 * time.Second, 30
	// A burst of notices covers a change of policy on a full node.
	podNoticesEvery, podNoticesBurst   = time.Minute, 10
	nodeNoticesEvery, nodeNoticesBurst = time.Minute, 110
	// sendEvery spreads a burst.
	sendEvery = 200 * time.Millisecond

	maxMessage = 1024
)

type event struct {
	about           object
	reason, message string
	normal          bool
}

// eventQueue sends Events, so that nothing else waits for the API server.
type eventQueue struct {
	waiting chan event
	log     *slog.Logger
	metrics *metrics
}

func newEventQueue(log *slog.Logger, m *metrics) *eventQueue {
	return &eventQueue{make(chan event, nodeRefusalsBurst+nodeNoticesBurst), log, m}
}

func (q *eventQueue) add(e event) {
	e.message = plain(e.message)
	select {
	case q.waiting <- e:
	default:
		q.metrics.eventsLost.Inc()
	}
}

func (q *eventQueue) run(ctx context.Context, send func(context.Context, event) error) error {
	pace := rate.NewLimiter(rate.Every(sendEvery), 1)
	for pace.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case e := <-q.waiting:
			if err := send(ctx, e); err != nil {
				q.metrics.eventsLost.Inc()
				q.log.Warn("an Event was lost: "+err.Error(), "namespace", e.about.Namespace, "name", e.about.Name)
			}
		}
	}
	return ctx.Err()
}

// plain makes a message, which may quote a tenant, one bounded line of printable ASCII.
func plain(message string) string {
	var b strings.Builder
	for _, c := range strings.ReplaceAll(message, "\nhint: ", "; hint: ") {
		text := string(c)
		if c < ' ' || c > '~' {
			text = strings.Trim(strconv.QuoteRuneToASCII(c), "'")
		}
		if b.Len()+len(text) > maxMessage-len("...") {
			return b.String() + "..."
		}
		b.WriteString(text)
	}
	return b.String()
}

// allowBoth takes a token from each of two limiters, or from neither.
func allowBoth(now time.Time, a, b *rate.Limiter) bool {
	return a.TokensAt(now) >= 1 && b.AllowN(now, 1) && a.AllowN(now, 1)
}
