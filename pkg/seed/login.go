package seed

import (
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

func holdsStandIn(v any) bool { return intercept.HasStandIn(string(Object{"": v}.encode())) }

// AddLogin adds entries to a document. If it is the agent's file of logins, they are set again on every run,
// and the stand-ins of any other login are removed.
func (s *Seed) AddLogin(name string, entries Object, isLoginFile bool) {
	i := slices.IndexFunc(s.Documents, func(d Document) bool { return d.Name == name })
	if i < 0 {
		i = len(s.Documents)
		s.Documents = append(s.Documents, Document{Name: name, Host: Object{}, Optional: true, Logins: isLoginFile})
	}
	overlay(s.Documents[i].Host, entries)
}

// forceLogins says nothing, since an agent rewrites the file at each refresh.
func (d Document) forceLogins(merged Object) {
	for _, key := range keys(merged) {
		if holdsStandIn(merged[key]) {
			delete(merged, key)
		}
	}
	for _, key := range keys(d.Host) {
		reset(merged, d.Host, key)
	}
}

// HasLogin reports whether the home at p.Source has a real login at a key of a document.
func (p Place) HasLogin(name, key string) bool {
	h, err := openSource(p)
	if err != nil {
		return false
	}
	defer h.root.Close()
	file, _ := h.load(h.paths(name).file, false) // then the agent cannot use it either
	return file.Object[key] != nil && !holdsStandIn(file.Object[key])
}

// Reader reads the documents in a container's home, also after the container has ended.
type Reader struct{ home *home }

// Open opens the home of the container whose first process is pid, and has changed its root already.
func (p Place) Open(pid int) (Reader, error) {
	p.Root = "/"
	h, err := openContainerHome(pid, p)
	return Reader{h}, err
}

// Read returns a document, or nil if there is none.
func (r Reader) Read(name string) (Object, error) {
	file, err := r.home.load(r.home.paths(name).file, false)
	if err == nil {
		err = file.obstacle
	}
	return file.Object, err
}

// Close lets go of the home.
func (r Reader) Close() error { return r.home.root.Close() }
