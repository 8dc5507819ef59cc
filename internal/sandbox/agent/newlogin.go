package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/host/logins"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
)

// NewLogin is a run of an agent's own login.
type NewLogin struct {
	// Name is what it will be stored as.
	Name    string
	Command []string
	// Ports are where the agent may wait for the browser.
	Ports []uint16
}

// PlanLogin returns how to log an agent in. args are for its command.
func PlanLogin(agent string, args []string) (NewLogin, error) {
	known := table[agent].login
	if len(known.services) == 0 {
		return NewLogin{}, fmt.Errorf("%q has no login that can be stored\nhint: those of claude, codex and pi can", agent)
	}
	chosen := known.services[0]
	if len(known.services) > 1 {
		if len(args) == 0 || strings.HasPrefix(args[0], "-") {
			args = slices.Insert(args, 0, chosen.key)
		}
		var keys []string
		for _, s := range known.services {
			keys = append(keys, s.key)
		}
		i := slices.Index(keys, args[0])
		if i < 0 {
			return NewLogin{}, fmt.Errorf("%s's login to %q cannot be stored\nhint: the choices are %s",
				agent, args[0], strings.Join(keys, ", "))
		}
		chosen = known.services[i]
	}
	return NewLogin{chosen.name, slices.Concat([]string{agent}, known.args, args), known.ports}, nil
}

// LoginsOf returns the names under which an agent's logins are stored.
func LoginsOf(agent string) (names []string) {
	for _, s := range table[agent].login.services {
		names = append(names, s.name)
	}
	return names
}

// prepareNewLogin is [Apply] for the run of a [NewLogin], which reaches that service and nothing else.
func (d *Defaults) prepareNewLogin(r Request, known row) error {
	i := slices.IndexFunc(known.login.services, func(s service) bool { return s.name == r.Policy.NewLogin })
	d.Saver = &LoginSaver{row: known, service: known.login.services[i], place: r.place()}
	return d.useService(r, d.Saver.service, true)
}

// LoginSaver is the resource that stores the login which a run has made. If the caller dies first, none is stored.
type LoginSaver struct {
	store.Base
	row     row
	service service
	place   seed.Place
	home    *seed.Reader
}

// Kind implements [store.Resource].
func (*LoginSaver) Kind() string { return "login" }

// Attach keeps the home, which is in memory, beyond the end of the sandbox.
func (s *LoginSaver) Attach(_ context.Context, _ *store.Run, pid int) error {
	home, err := s.place.Open(pid)
	if err == nil {
		s.home = &home
	}
	return err
}

// Release implements [store.Resource].
func (s *LoginSaver) Release(r *store.Run, _ store.Outcome) error {
	if s.home == nil {
		return nil
	}
	if err := s.save(logins.Pending(r.StateDir())); err != nil {
		r.Warn("store the login: " + err.Error())
	}
	s.home.Close()
	s.home = nil
	return nil
}

// save joins the tokens that the monitor has kept and the files that the agent wrote with their stand-ins.
// So later runs get a login in the agent's own format, which we need not know.
func (s *LoginSaver) save(pending logins.Store) error {
	login, err := pending.Read(s.service.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	file, known := s.row.config.Login, s.row.login
	written, err := s.home.Read(file)
	if err != nil || written[s.service.key] == nil {
		return errors.Join(fmt.Errorf("the agent got its tokens, and did not write them to %s", file), err)
	}
	if !s.service.whole {
		written = seed.Object{s.service.key: written[s.service.key]}
	}
	login.Documents = map[string]seed.Object{file: written}
	if known.accountFile != "" {
		state, err := s.home.Read(known.accountFile)
		if err != nil {
			return err
		}
		account := seed.Object{known.onboarded: true}
		if state[known.account] != nil {
			account[known.account] = state[known.account]
		}
		login.Documents[known.accountFile] = account
	}
	return logins.Default().Save(s.service.name, login)
}
