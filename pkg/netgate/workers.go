package netgate

import "sync/atomic"

// maxIdleWorkers bounds the stacks that a quiet gate keeps.
const maxIdleWorkers = 4

// workers run jobs on goroutines that are used again. Judging, dialling and logging
// take a deep stack, and a new goroutine copies its own several times to get one.
type workers struct {
	jobs chan func()
	idle atomic.Int32
}

// Go starts a job at once, however many are running.
func (w *workers) Go(job func()) {
	select {
	case w.jobs <- job:
	default:
		go w.work(job)
	}
}

func (w *workers) work(job func()) {
	for {
		job()
		if w.idle.Add(1) > maxIdleWorkers {
			w.idle.Add(-1)
			return
		}
		job = <-w.jobs
		w.idle.Add(-1)
	}
}
