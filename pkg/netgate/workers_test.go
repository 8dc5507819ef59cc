package netgate

import (
	"sync"
	"testing"
)

// A job may wait a minute for the user, so none may have to wait for another.
func TestJobsNeverQueue(t *testing.T) {
	w := workers{jobs: make(chan func())}
	for range 3 {
		const jobs = 10 * maxIdleWorkers
		var started sync.WaitGroup
		started.Add(jobs)
		met := make(chan struct{})
		for range jobs {
			w.Go(func() {
				started.Done()
				started.Wait()
				met <- struct{}{}
			})
		}
		for range jobs {
			<-met
		}
	}
}
