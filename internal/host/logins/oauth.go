package logins

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

const (
	maxReply = 32 << 10
	// standInLife is what an agent is told. It then leaves refreshing to us.
	standInLife = 365 * 24 * time.Hour
)

// granted is an issuer's reply.
type granted struct {
	Tokens
	ExpiresIn float64 `json:"expires_in"`
	// all has every field.
	all map[string]json.RawMessage
}

// issuerError is a grant that failed. It quotes nothing that could be a token.
type issuerError struct {
	status int
	reason string
}

func (e *issuerError) Error() string { return e.reason }

func (e *issuerError) reply() intercept.Reply {
	code := "temporarily_unavailable"
	if isFinal(e.status) {
		code = "invalid_grant"
	}
	body, _ := json.Marshal(map[string]string{"error": code, "error_description": e.reason}) // texts cannot fail
	return intercept.Reply{Status: e.status, Body: body}
}

func isFinal(status int) bool {
	return status == http.StatusBadRequest || status == http.StatusUnauthorized
}

// post sends a grant to the issuer.
func (s *Session) post(g intercept.Grant) (reply granted, err error) {
	form := url.Values{}
	for name, value := range g.Fields {
		form.Set(name, value)
	}
	kind, body := "application/x-www-form-urlencoded", []byte(form.Encode())
	if g.JSON {
		kind = "application/json"
		body, _ = json.Marshal(g.Fields) // texts cannot fail
	}
	address := "https://" + strings.TrimSuffix(s.Issuer.String(), ":443") + s.TokenPath
	request, err := http.NewRequest(http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header = http.Header{"Content-Type": {kind}, "Accept": {"application/json"}, "User-Agent": {g.UserAgent}}
	response, err := s.Client().Do(request)
	if err != nil {
		reason := fmt.Sprintf("%s cannot be reached: %v", s.Issuer, errors.Unwrap(err))
		return reply, &issuerError{http.StatusBadGateway, reason}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, maxReply))
	switch status := response.StatusCode; {
	case isFinal(status):
		return reply, &issuerError{status, s.Issuer.Name + " refuses it; log in again with aisb-runtime login"}
	case status != http.StatusOK:
		return reply, &issuerError{http.StatusBadGateway, fmt.Sprint(s.Issuer.Name, " answers with status ", status)}
	case err != nil, json.Unmarshal(data, &reply) != nil, json.Unmarshal(data, &reply.all) != nil, reply.Access == "":
		return reply, &issuerError{http.StatusBadGateway, s.Issuer.Name + " answers with no token"}
	}
	return reply, nil
}

// only returns the entries of some keys.
func only[V any](m map[string]V, keys ...string) map[string]V {
	m = maps.Clone(m)
	maps.DeleteFunc(m, func(key string, _ V) bool { return !slices.Contains(keys, key) })
	return m
}

func newLogin(name string, g intercept.Grant, reply granted, now time.Time) Login {
	g.Fields = only(g.Fields, "client_id", "resource")
	l := Login{
		Version: version, Created: now.UTC(), Client: g,
		Public: only(reply.all, "token_type", "scope", "account", "organization"),
		StandIns: Tokens{
			Access: standIn(name+" access", reply.Access), Refresh: standIn(name+" refresh", reply.Refresh),
			ID: standIn(name+" id", reply.ID),
		},
	}
	l.take(reply, now)
	return l
}

// take stores the tokens of a reply, but not its ID token: nothing needs that, and it can be exchanged for a key.
func (l *Login) take(reply granted, now time.Time) {
	l.Tokens = Tokens{Access: reply.Access, Refresh: cmp.Or(reply.Refresh, l.Tokens.Refresh)}
	l.Refreshed, l.Expires = now.UTC(), time.Time{}
	var expiry float64
	if reply.ExpiresIn > 0 {
		l.Expires = l.Refreshed.Add(time.Duration(reply.ExpiresIn * float64(time.Second)))
	} else if json.Unmarshal(claimsOf(reply.Access)["exp"], &expiry) == nil {
		l.Expires = time.Unix(int64(expiry), 0).UTC()
	}
}

func (l Login) refreshGrant() intercept.Grant {
	g := l.Client
	g.Fields = map[string]string{"grant_type": "refresh_token", "refresh_token": l.Tokens.Refresh}
	maps.Copy(g.Fields, l.Client.Fields)
	return g
}

// reply is the issuer's, as a sandbox gets it.
func (l Login) reply() (intercept.Reply, error) {
	fields := map[string]any{"access_token": l.StandIns.Access, "expires_in": int(standInLife.Seconds())}
	for name, token := range map[string]string{"refresh_token": l.StandIns.Refresh, "id_token": l.StandIns.ID} {
		if token != "" {
			fields[name] = token
		}
	}
	for name, value := range l.Public {
		fields[name] = value
	}
	body, err := json.Marshal(fields)
	return intercept.Reply{Status: http.StatusOK, Body: body}, err
}

// claimsOf returns the claims of a token that is a JWT.
func claimsOf(token string) (claims map[string]json.RawMessage) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1]) // then it is no JSON either
		_ = json.Unmarshal(payload, &claims)
	}
	return claims
}

// standIn keeps a token's shape. Of a JWT it keeps the claims from which agents read the account, and no signature.
func standIn(seed, token string) string {
	if token == "" {
		return ""
	}
	claims := claimsOf(token)
	if claims == nil {
		return intercept.StandIn(seed, token)
	}
	claims = only(claims, "email", "https://api.openai.com/auth", "https://api.openai.com/profile")
	claims["exp"] = json.RawMessage("4102444800") // in 2100
	payload, _ := json.Marshal(claims)            // they were decoded
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(payload) + "." + intercept.StandIn(seed, "")
}
