package intercept

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

const maxGrant = 16 << 10

// Keeper holds the secrets that can change while a gate runs. Its errors are shown to the client.
type Keeper struct {
	// Value returns what a secret that is Live has now.
	Value func(name string) (string, error)

	Logins []rule.Login
	// Access returns a login's access token, and the stand-in for it.
	Access func(login string) (value, standIn string, err error)
	// Grant answers in place of a login's issuer, with stand-ins. An error is a refusal.
	Grant func(login string, g Grant) (Reply, error)
}

// Grant is a client's request for tokens.
type Grant struct {
	Fields map[string]string
	// JSON says that it was not sent as a form.
	JSON      bool
	UserAgent string
}

// Reply answers a [Grant] with JSON.
type Reply struct {
	Status int
	Body   []byte
}

// Follow makes the Inspector ask k for each request. It must come before Serve.
func (in *Inspector) Follow(k Keeper) { in.keeper = k }

func (k Keeper) concerns(t rule.Target) bool {
	return slices.ContainsFunc(k.Logins, func(l rule.Login) bool {
		return l.Issuer.Same(t) || slices.ContainsFunc(l.Hosts, t.Same)
	})
}

// withheld stands for a secret that a request does not get. It matches nothing, so every credential is refused.
func withheld(s rule.Secret, why string) Secret {
	nothing := rand.Text()
	return Secret{Secret: s, StandIn: nothing, Value: nothing, withheld: why}
}

// current returns the secrets as they are for one request.
func (s *session) current(r *http.Request, path string) []Secret {
	secrets := slices.Clone(s.all())
	for i, secret := range secrets {
		if !secret.Live || !secret.To.Same(s.Target) {
			continue
		}
		var err error
		if secrets[i].Value, err = s.keeper.Value(secret.Name); err != nil {
			secrets[i] = withheld(secret.Secret, err.Error())
		}
	}
	for _, login := range s.keeper.Logins {
		if slices.ContainsFunc(login.Hosts, s.Target.Same) {
			secrets = append(secrets, s.accessToken(login, r, path))
		}
	}
	return secrets
}

func (s *session) accessToken(login rule.Login, r *http.Request, path string) Secret {
	secret := rule.Secret{Name: "login " + login.Name, To: s.Target}
	overrides := slices.ContainsFunc(methodOverrides, func(name string) bool { return r.Header[name] != nil })
	if overrides || !rule.NewPolicy(login.Uses, nil).Request(s.Target, nil, r.Method, path).Allowed {
		return withheld(secret,
			"the login "+login.Name+" goes only with the requests that an agent needs for its model")
	}
	value, standIn, err := s.keeper.Access(login.Name)
	if err != nil {
		return withheld(secret, err.Error())
	}
	return Secret{Secret: secret, StandIn: standIn, Value: value, isLogin: true}
}

// askIssuer handles a request to the issuer of a login. It returns a reply for one that asks
// for tokens, which is never forwarded, or else a reason to refuse, or neither.
func (s *session) askIssuer(r *http.Request, path string) (reply Reply, refusal error) {
	for _, login := range s.keeper.Logins {
		switch {
		case !login.Issuer.Same(s.Target):
		case r.Method == http.MethodPost && path == login.TokenPath:
			g, err := readGrant(r)
			if err != nil {
				return Reply{}, err
			}
			return s.keeper.Grant(login.Name, g)
		case !login.New && r.Method != http.MethodGet && r.Method != http.MethodHead:
			refusal = errors.New("a sandbox can only refresh the login " + login.Name +
				"; to change it: aisb-runtime login")
		}
	}
	return Reply{}, refusal
}

func readGrant(r *http.Request) (Grant, error) {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")) // anything else is a form
	g := Grant{Fields: map[string]string{}, JSON: kind == "application/json", UserAgent: r.UserAgent()}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxGrant+1))
	if err != nil || len(body) > maxGrant {
		return g, errors.New("its request for tokens is cut short, or too long")
	}
	if g.JSON {
		err = json.Unmarshal(body, &g.Fields)
	} else {
		var form url.Values
		form, err = url.ParseQuery(string(body))
		for name := range form {
			g.Fields[name] = form.Get(name)
		}
	}
	if err != nil {
		return g, errors.New("its request for tokens is neither a form nor a JSON object of texts")
	}
	return g, nil
}
