package logins

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Session is one sandbox's use of a login. Others may refresh it at any time, so each call reads it anew.
type Session struct {
	rule.Login
	Store Store
	// Client reaches the issuer.
	Client func() *http.Client

	// used is the access token that the sandbox's latest request had.
	used string
}

func (s *Session) read() (Login, error) {
	l, err := s.Store.Read(s.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return l, fmt.Errorf("there is no login %s\nhint: make one with aisb-runtime login", s.Name)
	}
	return l, err
}

// isDue reports whether the access token is in the last tenth of its life, and its last five minutes.
func (l Login) isDue(now time.Time) bool {
	margin := min(l.Expires.Sub(l.Refreshed)/10, 5*time.Minute)
	return !l.Expires.IsZero() && !now.Before(l.Expires.Add(-margin))
}

// Access returns the access token and its stand-in. It refreshes one that is about to expire.
func (s *Session) Access() (token, standIn string, err error) {
	l, err := s.read()
	if err != nil {
		return "", "", err
	}
	if l.isDue(time.Now()) {
		if fresh, err := s.refresh(l.Tokens.Access); err == nil {
			l = fresh
		} else if !time.Now().Before(l.Expires) {
			return "", "", fmt.Errorf("the login %s has expired, and %w", s.Name, err)
		}
	}
	s.used = l.Tokens.Access
	return l.Tokens.Access, l.StandIns.Access, nil
}

// Grant answers a sandbox's request for tokens, with stand-ins. An error is a refusal.
func (s *Session) Grant(g intercept.Grant) (intercept.Reply, error) {
	var l Login
	var err error
	switch kind := g.Fields["grant_type"]; {
	case kind == "authorization_code" && s.New:
		l, err = s.exchange(g)
	case kind == "refresh_token":
		l, err = s.refreshFor(g)
	default:
		return intercept.Reply{}, fmt.Errorf("a sandbox cannot replace the login %s, or get a key with it", s.Name)
	}
	if failed, ok := errors.AsType[*issuerError](err); ok {
		return failed.reply(), nil
	} else if err != nil {
		return intercept.Reply{}, err
	}
	return l.reply()
}

// exchange makes the login.
func (s *Session) exchange(g intercept.Grant) (Login, error) {
	granted, err := s.post(g)
	if err != nil {
		return Login{}, err
	}
	l := newLogin(s.Name, g, granted, time.Now())
	return l, s.Store.Save(s.Name, l)
}

// refreshFor takes nothing from the sandbox's request, which could ask for a wider scope.
func (s *Session) refreshFor(g intercept.Grant) (Login, error) {
	l, err := s.read()
	if err != nil {
		return l, err
	}
	if l.StandIns.Refresh == "" || g.Fields["refresh_token"] != l.StandIns.Refresh {
		return l, fmt.Errorf("its refresh token is not that of the login %s", s.Name)
	}
	stale := cmp.Or(s.used, l.Tokens.Access)
	s.used = ""
	return s.refresh(stale)
}

// refresh replaces an access token, unless another sandbox has. A refresh token can be used only once.
func (s *Session) refresh(stale string) (Login, error) {
	held, err := s.Store.lock()
	if err != nil {
		return Login{}, err
	}
	defer held.Close()
	l, err := s.read()
	if err != nil || l.Tokens.Access != stale {
		return l, err
	}
	granted, err := s.post(l.refreshGrant())
	if err != nil {
		return l, err
	}
	l.take(granted, time.Now())
	return l, s.Store.write(s.Name, l)
}
