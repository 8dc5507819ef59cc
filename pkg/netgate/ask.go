package netgate

import (
	"slices"
	"sync"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/gatelog"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// While the user watches, a connection that no rule decides waits for an answer. Its lookup
// is answered at once, with a synthetic address: a resolver would not wait, and shows no port.

const (
	// askWait is how long a question waits for its answer.
	askWait = time.Minute
	// maxQuestions bounds what a sandbox can put before the user. More is refused at once.
	maxQuestions = 8
)

// Question stands for the connections to one host and port that wait for the user.
// A [Change] that decides them answers it, and so does [Gate.AllowOnce].
type Question struct {
	Host string `json:"host"`
	Port uint16 `json:"port"`
	// Rule is the one to allow or to deny.
	Rule    rule.Rule `json:"rule"`
	Expires time.Time `json:"expires"`
	// Connections counts those that wait.
	Connections int `json:"connections"`
}

// Is reports whether q and other are one question, seen at two times.
func (q Question) Is(other Question) bool {
	return q.Host == other.Host && q.Port == other.Port && q.Expires.Equal(other.Expires)
}

// pending is a Question that is open until done is closed.
type pending struct {
	Question
	target rule.Target
	done   chan struct{}
	answer answer
}

// answer is how a question ended. The zero answer leaves it to the rules.
type answer struct {
	once bool
	// missing says why there was none.
	missing string
}

// questions are a gate's open questions, and those who are told of them.
type questions struct {
	wait time.Duration

	mu       sync.Mutex
	open     []*pending // the oldest first
	watchers []chan struct{}
}

func (qs *questions) isWatched() bool {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	return len(qs.watchers) > 0
}

// notify needs the lock.
func (qs *questions) notify() {
	for _, changed := range qs.watchers {
		select {
		case changed <- struct{}{}:
		default: // it has yet to look at an earlier change
		}
	}
}

// join adds a connection to the question about t. If there can be none, it says why, unless nobody watches.
func (qs *questions) join(t rule.Target, proposed rule.Rule) (q *pending, refusal string) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	if len(qs.watchers) == 0 {
		return nil, ""
	}
	if i := slices.IndexFunc(qs.open, func(q *pending) bool { return q.Host == t.Host() && q.Port == t.Port }); i >= 0 {
		qs.open[i].Connections++
		return qs.open[i], ""
	}
	if len(qs.open) == maxQuestions {
		return nil, "too many questions are open already"
	}
	q = &pending{target: t, done: make(chan struct{}), Question: Question{
		Host: t.Host(), Port: t.Port, Rule: proposed, Expires: time.Now().Add(qs.wait).UTC(), Connections: 1,
	}}
	qs.open = append(qs.open, q)
	time.AfterFunc(qs.wait, func() {
		qs.end(answer{missing: "the user did not answer"}, func(other *pending) bool { return other == q })
	})
	qs.notify()
	return q, ""
}

// end gives an answer to the questions that match, and reports whether there was one.
func (qs *questions) end(a answer, matches func(*pending) bool) (ended bool) {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.open = slices.DeleteFunc(qs.open, func(q *pending) bool {
		if !matches(q) {
			return false
		}
		q.answer, ended = a, true
		close(q.done)
		return true
	})
	if ended {
		qs.notify()
	}
	return ended
}

func (qs *questions) list() []Question {
	qs.mu.Lock()
	defer qs.mu.Unlock()
	list := make([]Question, len(qs.open))
	for i, q := range qs.open {
		list[i] = q.Question
	}
	return list
}

// Watch has the gate ask about connections, until leave is called. changed receives when
// a question comes or goes. Once the last watcher has left, those that wait are refused.
func (g *Gate) Watch() (changed <-chan struct{}, leave func()) {
	qs, own := &g.questions, make(chan struct{}, 1)
	qs.mu.Lock()
	defer qs.mu.Unlock()
	qs.watchers = append(qs.watchers, own)
	return own, func() {
		qs.mu.Lock()
		qs.watchers = slices.DeleteFunc(qs.watchers, func(c chan struct{}) bool { return c == own })
		qs.mu.Unlock()
		qs.end(answer{}, func(*pending) bool { return len(qs.watchers) == 0 })
	}
}

// AllowOnce admits the connections that wait on a question, and reports whether that was still open.
func (g *Gate) AllowOnce(q Question) bool {
	return g.questions.end(answer{once: true}, func(open *pending) bool { return open.Is(q) })
}

// reviewQuestions ends the questions that the rules now decide.
func (g *Gate) reviewQuestions() {
	g.questions.end(answer{}, func(q *pending) bool { return !g.judge(q.target).Undecided() })
}

// admitOrAsk is admit for a real connection, which may have to wait for the user.
func (g *Gate) admitOrAsk(t rule.Target) *route {
	r := g.admit(t)
	if !r.undecided || g.isLookup(r) {
		return r
	}
	q, refusal := g.questions.join(r.target, r.policy.Propose(r.target))
	a := answer{missing: refusal}
	if q != nil {
		if g.policy.Load() != r.policy { // the change did not see this question
			g.reviewQuestions()
		}
		<-q.done
		a, r = q.answer, g.admit(t)
		r.waited = true
	}
	switch {
	case !r.undecided:
	case a.once:
		d := g.judgeWith(q.Rule, r.target)
		r.once, r.exact, r.entry = q.Rule, d.Exact, newEntry(gatelog.Connect, r.target, d)
		r.entry.Address = r.target.Addr
		if d.Allowed {
			r.entry.Reason = "the user allowed it once"
		}
	case a.missing != "":
		r.entry.Reason += ", and " + a.missing
	}
	return r
}
