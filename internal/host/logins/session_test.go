package logins

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// issuer takes each refresh token once.
type issuer struct {
	mu     sync.Mutex
	issued int
	status int
	store  Store
	client *http.Client
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	isValid := r.FormValue("code") != "" || r.FormValue("refresh_token") == fmt.Sprint("real-refresh-", i.issued)
	switch {
	case i.status != 0:
		http.Error(w, r.Form.Encode(), i.status)
	case !isValid || r.FormValue("client_id") != "agent" || r.FormValue("scope") != "":
		http.Error(w, r.Form.Encode(), http.StatusBadRequest)
	default:
		i.issued++
		fmt.Fprintf(w, `{"access_token": "real-access-%d", "refresh_token": "real-refresh-%[1]d", "expires_in": 3600,
			"scope": "chat", "api_key": "real-key"}`, i.issued)
	}
}

func (i *issuer) session(isNew bool) *Session {
	login := rule.Login{Name: "a", Issuer: rule.Target{Name: "example.com", Port: 443}, TokenPath: "/token", New: isNew}
	return &Session{Login: login, Store: i.store, Client: func() *http.Client { return i.client }}
}

func grant(pairs ...string) intercept.Grant {
	g := intercept.Grant{Fields: map[string]string{"client_id": "agent"}}
	for i := 0; i < len(pairs); i += 2 {
		g.Fields[pairs[i]] = pairs[i+1]
	}
	return g
}

// loggedIn returns an issuer, and the login that it has granted.
func loggedIn(t *testing.T) (*issuer, Login) {
	i := &issuer{store: Store{t.TempDir()}}
	server := httptest.NewTLSServer(i)
	t.Cleanup(server.Close)
	i.client = server.Client()
	i.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}
	reply, err := i.session(true).Grant(grant("grant_type", "authorization_code", "code", "c"))
	if text := string(reply.Body); err != nil || strings.Contains(text, "real") || !strings.Contains(text, `"chat"`) {
		t.Fatalf("the login's reply is %s, %v", text, err)
	}
	l, err := i.store.Read("a")
	if err != nil {
		t.Fatal(err)
	}
	return i, l
}

func (i *issuer) expireIn(t *testing.T, l Login, left time.Duration) {
	l.Expires = time.Now().Add(left)
	l.Refreshed = l.Expires.Add(-time.Hour)
	if err := i.store.Save("a", l); err != nil {
		t.Fatal(err)
	}
}

func TestManySandboxesRefreshOnce(t *testing.T) {
	i, l := loggedIn(t)
	i.expireIn(t, l, -time.Second)
	var all sync.WaitGroup
	for range 16 {
		all.Go(func() {
			if token, standIn, err := i.session(false).Access(); token != "real-access-2" || standIn != l.StandIns.Access {
				t.Errorf("got %q for %q, %v", token, standIn, err)
			}
		})
	}
	all.Wait()
}

func TestAFailedRefreshKeepsTheLogin(t *testing.T) {
	i, l := loggedIn(t)
	s := i.session(false)
	i.status = http.StatusServiceUnavailable
	i.expireIn(t, l, time.Minute)
	if token, _, err := s.Access(); token != "real-access-1" {
		t.Errorf("before it expires: %q, %v", token, err)
	}
	i.expireIn(t, l, -time.Minute)
	if _, _, err := s.Access(); err == nil || strings.Contains(err.Error(), "real") {
		t.Errorf("after it has: %v", err)
	}
	reply, err := s.Grant(grant("grant_type", "refresh_token", "refresh_token", l.StandIns.Refresh))
	if err != nil || reply.Status != http.StatusBadGateway || strings.Contains(string(reply.Body), "real") {
		t.Errorf("the sandbox's refresh gets %d %s, %v", reply.Status, reply.Body, err)
	}
	i.status = 0
	if token, _, err := s.Access(); token != "real-access-2" {
		t.Errorf("once the issuer is back: %q, %v", token, err)
	}
}

func TestASandboxCanOnlyRefresh(t *testing.T) {
	i, l := loggedIn(t)
	for _, g := range []intercept.Grant{
		grant("grant_type", "authorization_code", "code", "another's"),
		grant("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange", "subject_token", l.StandIns.Access),
		grant("grant_type", "refresh_token", "refresh_token", "another's"),
		grant(),
	} {
		if reply, err := i.session(false).Grant(g); err == nil || i.issued != 1 {
			t.Errorf("%v gets %s", g.Fields, reply.Body)
		}
	}
	wider := grant("grant_type", "refresh_token", "refresh_token", l.StandIns.Refresh, "scope", "keys", "client_id", "x")
	if reply, err := i.session(false).Grant(wider); reply.Status != http.StatusOK || i.issued != 2 {
		t.Errorf("a refresh gets %s, %v", reply.Body, err)
	}
}

func TestTheStandInOfAJWT(t *testing.T) {
	const account = `{"chatgpt_account_id":"mine"}`
	payload := `{"jti":"real","exp":1,"https://api.openai.com/auth":` + account + `}`
	got := standIn("a", "real."+base64.RawURLEncoding.EncodeToString([]byte(payload))+".real")
	claims := claimsOf(got)
	if strings.Contains(got, "real") || claims["jti"] != nil || string(claims["exp"]) == "1" ||
		string(claims["https://api.openai.com/auth"]) != account || !intercept.HasStandIn(got) {
		t.Errorf("it is %s, with %s", got, claims)
	}
}
