package guard

import (
	"errors"
	"time"
)

const (
	// A search of the whole project comes after a pause of at least searchEvery,
	// and of searchShare times what the last one took.
	searchEvery = 2 * time.Second
	searchShare = 100
	// pollEvery is the pause between rounds where there is no inotify.
	pollEvery = 50 * time.Millisecond
)

// mount makes the mounts that libcontainer cannot, in the sandbox whose first
// process is pid. It must come before the command.
func (j *Job) mount(pid int) error {
	g := Guard{Job: *j, sandbox: &sandbox{pid}, notify: func(string) {}}
	var covers []cover
	for _, f := range j.Fixed {
		if f.Kind == Link {
			covers = append(covers, g.covers(f.Path, Link)...)
		}
	}
	for _, h := range j.Hidden {
		if h.Socket {
			covers = append(covers, cover{Path: h.Inside, Hide: true})
		}
	}
	return errors.Join(g.sandbox.cover(covers), g.hide())
}

// Run guards the sandbox whose first process is pid, until ended is closed. If it
// returns an error before that, the sandbox must be killed. Finish must follow.
func (g *Guard) Run(pid int, ended <-chan struct{}) error {
	g.sandbox, g.watcher = &sandbox{pid}, newWatcher()
	if g.auditor != nil {
		g.auditor.Watch = g.watcher.add
	}
	var changed <-chan struct{}
	var poll <-chan time.Time
	if g.watcher != nil {
		changed = g.watcher.changed
	} else {
		poll = time.Tick(pollEvery)
	}
	search := time.NewTimer(searchEvery)
	err := g.round()
	for err == nil {
		select {
		case <-ended:
			return nil
		case <-changed:
			// This work is not charged to the sandbox, which can ask for it without end.
			began := time.Now()
			err = g.round()
			time.Sleep(min(time.Since(began), pollEvery))
		case <-poll:
			err = g.round()
		case <-search.C:
			began := time.Now()
			if err = g.round(); err == nil && g.auditor != nil {
				err = g.search()
			}
			search.Reset(max(searchEvery, searchShare*time.Since(began)))
		}
	}
	return err
}

// search looks for what has appeared anywhere in the project.
func (g *Guard) search() error {
	found, err := g.auditor.Search()
	return errors.Join(err, g.hideNewSockets(found.Sockets))
}

// round checks what is quick to check: the mounts, and the repositories that are known to be new.
func (g *Guard) round() error {
	err := errors.Join(g.hide(), g.hideAgain(), g.holdAll())
	if g.auditor != nil {
		err = errors.Join(err, g.auditor.Recheck())
	}
	return err
}

func (g *Guard) holdAll() (err error) {
	for i := range g.Fixed {
		err = errors.Join(err, g.hold(&g.Fixed[i]))
	}
	return err
}

// Finish makes the final check, once the sandbox's processes are gone.
func (g *Guard) Finish() {
	g.sandbox, g.watcher = nil, nil
	if err := g.holdAll(); err != nil {
		g.say("a protected file could not be put right: %v\nhint: look at it before you run git here, or rely on it", err)
	}
	if g.auditor != nil {
		g.auditor.Finish()
	}
}
