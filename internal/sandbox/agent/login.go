package agent

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// given is a stored login that a run gets the stand-ins of.
type given struct {
	service
	documents map[string]seed.Object
}

// place returns where the agent keeps its files in the container.
func (r Request) place() seed.Place {
	if r.Policy.Agent == "pi" {
		return r.asOuterUser(seed.Locate(r.Spec, r.Bundle))
	}
	return r.asOuterUser(table[r.Policy.Agent].config.Locate(r.Spec, r.Bundle))
}

// chooseLogins returns the stored logins that a sandbox gets, and has its gate swap them.
func (d *Defaults) chooseLogins(r Request, known row) (chosen []given, err error) {
	p := r.Policy
	if r.Door != spec.DoorSandbox || !p.WantsLogin() {
		return nil, nil
	}
	stored := logins.Default()
	for _, s := range known.login.services {
		login, err := stored.Read(s.name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err != nil:
			return nil, err
		case p.Login == nil && p.HomeVolume != "" && !stored.WasGiven(s.name, r.Home) &&
			r.place().HasLogin(known.config.Login, s.key):
			d.imply("the login in the home %s, and not the stored one", r.Home)
			continue
		}
		if obstacle := loginObstacle(*p); obstacle != "" && p.Login != nil {
			return nil, fmt.Errorf("the login %s cannot be used, since %s\nhint: drop one of the two", s.name, obstacle)
		} else if obstacle != "" {
			d.warn("the login %s is not used, since %s", s.name, obstacle)
			continue
		}
		if err := d.useService(r, s, false); err != nil {
			return nil, err
		}
		d.imply("login %s", s.name)
		chosen = append(chosen, given{s, login.Documents})
	}
	if len(chosen) == 0 && p.Login != nil && len(known.login.services) > 0 {
		return nil, fmt.Errorf("no login of %s is stored\nhint: run aisb-runtime login %[1]s, or drop --login", d.Agent)
	}
	return chosen, nil
}

func loginObstacle(p spec.Policy) string {
	switch {
	case p.Net == spec.NetFull || p.NoGate:
		return "with --net full or --no-gate nothing reads the requests"
	case isMounted(p):
		return "a --mount lies in the agent's directory"
	}
	return ""
}

// useService allows a service's hosts, and has the gate stand between them and the sandbox.
func (d *Defaults) useService(r Request, s service, isNew bool) error {
	login, err := s.rule()
	if err != nil {
		return err
	}
	login.New = isNew
	r.Policy.Logins = append(r.Policy.Logins, login)
	return d.allowAll(r, append([]string{login.Issuer.String()}, s.hosts...))
}

// seedLogins puts the stand-ins in the home, and takes out those of a login that is no longer given.
func (d *Defaults) seedLogins(r Request, known row, chosen []given) {
	if r.Door != spec.DoorSandbox || len(known.login.services) == 0 || d.Seed == nil && len(chosen) == 0 {
		return
	}
	if d.Seed == nil {
		d.Seed, d.Place = &seed.Seed{NotPi: true}, r.place()
	}
	d.Seed.AddLogin(known.config.Login, nil, true)
	for _, login := range chosen {
		for name, entries := range login.documents {
			d.Seed.AddLogin(name, entries, name == known.config.Login)
		}
		if r.Policy.HomeVolume != "" && r.Home != "" {
			d.given = append(d.given, login.name)
		}
	}
	d.home = r.Home
}

// storeKey puts a key's stand-in where the agent would keep a key that the user has pasted, unless the home has one.
func (d *Defaults) storeKey(known row) {
	file, into := known.config.Login, d.Seed
	if known.keyEntry == "" || into == nil || d.Place.HasLogin(file, known.keyEntry) {
		return
	}
	d.keyVariable = known.keys[0]
	d.seedKey = func(standIn string) { into.AddLogin(file, seed.Object{known.keyEntry: standIn}, true) }
}

// adviseLogin says once for a home how to log in, to an agent that has nothing else.
func (d *Defaults) adviseLogin(r Request, known row) {
	if d.Seed == nil || d.hasKey || r.Home == "" || len(known.login.services) != 1 || loginObstacle(*r.Policy) != "" ||
		len(r.Policy.Logins)+len(r.Policy.Secrets) > 0 || !r.Policy.WantsLogin() ||
		d.Place.HasLogin(known.config.Login, known.login.services[0].key) {
		return
	}
	d.Seed.LeftOut = append(d.Seed.LeftOut, fmt.Sprintf("not bridged: your login; one that you make inside "+
		"stays in this home, where the agent can read it\n"+
		"hint: for one that no sandbox holds: aisb-runtime login %s", d.Agent))
}
