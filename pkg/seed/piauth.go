package seed

import (
	"errors"
	"path"
)

// catalogFile is pi's cache of the built-in providers' models, with their endpoints.
const catalogFile = "models-store.json"

// guardKeys covers the two files besides models.json that decide where pi sends
// a key, and names the logins that it will prefer to a bridged one.
func (s *Seed) guardKeys(h *home) error {
	providers := s.Models.child("providers")
	if len(providers) == 0 {
		return nil
	}
	_, err := h.prune(catalogFile, "could replace the endpoints of a provider of the host's",
		func(id string, _ Object) bool {
			return providers[id] != nil
		})
	if err != nil {
		return err
	}
	logins, err := h.prune(authFile, "refers to a variable or a command, and so could use a key of the host's",
		func(_ string, login Object) bool {
			return !isLiteral(login.text("key"))
		})
	for _, id := range keys(providers) {
		if logins[id] != nil && !holdsStandIn(logins[id]) && providers.child(id)["apiKey"] != nil {
			h.note("%s has an entry for %s, which pi uses in place of the host's key\n"+
				"hint: remove it with: pi auth logout %[2]s",
				h.containerPath(path.Join(h.Dir, authFile)), id)
		}
	}
	return err
}

// prune removes entries from a file that is pi's own, and returns the others.
func (h *home) prune(name, why string, unwanted func(id string, entry Object) bool) (_ Object, err error) {
	p := h.paths(name)
	look := func() (file stored, ids []string, err error) {
		file, err = h.load(p.file, false)
		for _, id := range keys(file.Object) {
			if unwanted(id, file.child(id)) {
				ids = append(ids, id)
			}
		}
		return file, ids, err
	}
	file, ids, err := look()
	if err != nil || file.obstacle == nil && len(ids) == 0 {
		return file.Object, err
	}
	if err := h.lock(p.lock); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, h.remove(p.lock)) }()
	if file, ids, err = look(); err != nil || len(ids) == 0 {
		return file.Object, errors.Join(err, h.setAsideIf(p.file, file.obstacle))
	}
	for _, id := range drop(file.Object, ids...) {
		h.note("the entry for %s in %s %s; it was removed", quoteUntrusted(id), h.containerPath(p.file), why)
	}
	return file.Object, h.replace(p.file, file.encode(), 0o600)
}
