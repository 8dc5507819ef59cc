package repo

import "sync"

// Limit returns a function that passes each notice on once, and not too many. A sandbox can cause any number.
func Limit(note func(notice string)) func(notice string) {
	const most = 100
	var mu sync.Mutex
	said := map[string]bool{}
	return func(notice string) {
		mu.Lock()
		defer mu.Unlock()
		if len(said) >= most {
			notice = "more was refused or put right than is listed here\nhint: look for files named *.aside-*"
		}
		if !said[notice] {
			said[notice] = true
			note(notice)
		}
	}
}
