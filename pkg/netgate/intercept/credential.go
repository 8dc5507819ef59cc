package intercept

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// These are where APIs take a credential, without dashes or underscores, and in lower case.
var (
	credentialHeaders = []string{
		"authorization", "xapikey", "apikey", "xgoogapikey", "xauthtoken", "xaccesstoken", "privatetoken", "jobtoken",
		"deploytoken", "ocpapimsubscriptionkey",
	}
	credentialParameters = []string{"key", "$key", "apikey", "accesstoken", "privatetoken", "jobtoken", "oauthtoken"}
)

func isAmong(name string, names []string) bool {
	return slices.Contains(names, strings.Map(func(r rune) rune {
		if r == '-' || r == '_' {
			return -1
		}
		return r
	}, strings.ToLower(name)))
}

// otherAccount returns the reason to refuse a request with a credential of the sandbox's own choosing, or "".
// With one, it could upload the project to a stranger's account at a host that is allowed for the user's.
func otherAccount(secrets []Secret, cookies *jar, to rule.Target, r *http.Request) string {
	kept := slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return !s.To.Same(to) })
	if len(kept) == 0 || slices.ContainsFunc(kept, func(s Secret) bool { return s.Tokens }) {
		return ""
	}
	isOurs := func(text string) bool {
		return slices.ContainsFunc(kept, func(s Secret) bool { return s.StandIn == text })
	}
	refuse := func(place string) string {
		if i := slices.IndexFunc(kept, func(s Secret) bool { return s.withheld != "" }); i >= 0 {
			return kept[i].withheld
		}
		if kept[0].isLogin {
			return fmt.Sprintf("its %s holds another credential than the %s; to use that: --login=false",
				place, kept[0].Name)
		}
		return fmt.Sprintf("its %s holds another credential than the secret %s; if the host issues tokens, "+
			"write --secret %s+tokens", place, kept[0].Name, kept[0].Secret)
	}
	for name, values := range r.Header {
		isOther := func(value string) bool { return !isOnly(value, isOurs) }
		if isAmong(name, credentialHeaders) && slices.ContainsFunc(values, isOther) {
			return refuse(name)
		}
	}
	// Servers differ on what separates parameters.
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		encoded, value, _ := strings.Cut(pair, "=")
		name, _ := url.QueryUnescape(encoded) // a broken one is no server's
		if value != "" && !isOurs(value) && isAmong(name, credentialParameters) {
			return refuse("query")
		}
	}
	// A client may have kept a cookie from an earlier run. If it has our key, it is the user without that too.
	if cookies.dropOthers(to.Host(), r.Header, isOurs) && !slices.ContainsFunc(kept, func(s Secret) bool {
		return holds(r, s.StandIn)
	}) {
		return refuse("Cookie")
	}
	return ""
}

// isUserName reports whether the first half of a Basic login is no key, which some hosts take there too.
// The ids that APIs pair with a key are shorter than longestID, or have dashes.
func isUserName(name string) bool {
	const shortestKey, longestID = 20, 35
	isWellKnown := len(name) >= shortestKey && !strings.Contains(name, "@") && publicPrefix().MatchString(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return !isWellKnown && !slices.ContainsFunc(words, func(word string) bool { return len(word) > longestID })
}

// isOnly reports whether a header holds no credential but one of ours: alone, after a scheme, or in a Basic login.
func isOnly(header string, isOurs func(string) bool) bool {
	if _, login := basicLogin(header); login != "" {
		user, password, _ := strings.Cut(login, ":")
		return isOurs(password) && (isOurs(user) || isUserName(user)) || isOurs(login) ||
			isOurs(user) && (password == "" || password == "x-oauth-basic")
	}
	const longestScheme = 12 // shorter than any key
	words := strings.Fields(header)
	return len(words) == 0 || isOurs(words[len(words)-1]) &&
		(len(words) == 1 || len(words) == 2 && len(words[0]) <= longestScheme)
}
