// Package progress tells the user about a step of the start that takes long.
package progress

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Meter counts work, in any unit. A nil one counts nothing.
type Meter struct {
	done, total atomic.Int64
	stop        chan struct{}
	reporting   sync.WaitGroup
}

// Start returns a meter that reports after a second, and then at growing intervals. Stop must follow.
func Start(what string, report func(string)) *Meter {
	m := &Meter{stop: make(chan struct{})}
	m.reporting.Go(func() {
		for pause := time.Second; ; pause = min(pause+time.Second, 5*time.Second) {
			select {
			case <-m.stop:
				return
			case <-time.After(pause):
				report(fmt.Sprintf("%s: %d%%", what, 100*m.done.Load()/max(m.total.Load(), 1)))
			}
		}
	})
	return m
}

// Expect adds to the work.
func (m *Meter) Expect(n int64) {
	if m != nil {
		m.total.Add(n)
	}
}

// Done counts work as done.
func (m *Meter) Done(n int64) {
	if m != nil {
		m.done.Add(n)
	}
}

// Stop ends the reports.
func (m *Meter) Stop() {
	close(m.stop)
	m.reporting.Wait()
}
