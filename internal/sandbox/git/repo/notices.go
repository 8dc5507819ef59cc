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

// ReadOnlyNotice says that git tried to change a read-only file of the project.
func ReadOnlyNotice(name string) string {
	return name + " is read-only in a sandbox, so git could not update it\n" +
		"hint: after a checkout, see git status and git log -p for it on the host; git restore brings it up to date\n" +
		"hint: do a merge or rebase that failed on the host; first drop its stray changes with git reset --hard, " +
		"or the whole run's with aisb-runtime undo"
}
