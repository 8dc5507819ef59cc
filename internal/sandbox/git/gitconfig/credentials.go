package gitconfig

import (
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

var (
	userinfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([a-zA-Z][a-zA-Z0-9+.-]*)://([^/\s]*)@`) })
	// A token may also be passed as a query.
	query = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s?]*)\?[^\s"']*`) })
)

// secretNames are parts of the names of settings that hold a secret, or lead to one.
var secretNames = []string{
	"token", "password", "passwd", "passphrase", "secret", "apikey", "api-key", "accesskey", "privatekey", "credential",
	"extraheader", "cookie", "sslkey", "sslcert", "signingkey", "askpass", "sshcommand", "oauth",
}

// secretTexts give away a secret in any value, such as that of an alias.
var secretTexts = []string{
	"authorization:", "bearer ", "token=", "token:", "password=", "secret=", "api_key=", "apikey=", "pass:",
	"ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-",
}

// WithoutCredentials returns the settings as a sandbox may see them.
func (c Settings) WithoutCredentials() (clean Settings) {
	for _, s := range c {
		if s, ok := withoutCredentials(s); ok {
			clean = append(clean, s)
		}
	}
	return clean
}

// withoutCredentials returns a setting as a sandbox may see it, if it may.
func withoutCredentials(s Setting) (_ Setting, ok bool) {
	section, subsection, name := s.Split()
	isSecret := containsAny(name, secretNames) || strings.HasSuffix(name, "pass") ||
		slices.Contains([]string{"key", "auth", "pat"}, name)
	if section == "credential" || isSecret && section != "alias" {
		return s, false
	}
	if clean := stripURLs(subsection); clean != subsection {
		s.Key = section + "." + clean + "." + name
	}
	if s.isURL() && hasOnlyStandIn(s.Value) {
		return s, true
	}
	s.Value = stripURLs(s.Value)
	if at := strings.LastIndex(s.Value, "@"); name == "proxy" && at >= 0 { // which needs no scheme
		s.Value = s.Value[at+1:]
	}
	isBranch := section == "branch" || section == "remote" && (name == "fetch" || name == "push")
	isCommand := section == "alias" || len(s.CommandWords()) > 0
	return s, isBranch || !containsAny(strings.ToLower(s.Value), secretTexts) && (!isCommand || !keyscan.InCommand(s.Value))
}

// hasOnlyStandIn reports whether a URL's one credential is a stand-in, as in a clone that an earlier sandbox made.
func hasOnlyStandIn(text string) bool {
	if !intercept.HasStandIn(text) {
		return false
	}
	u, err := url.Parse(text)
	if err != nil || u.User == nil || u.RawQuery != "" {
		return false
	}
	password, hasPassword := u.User.Password()
	return intercept.HasStandIn(password) || !hasPassword && intercept.HasStandIn(u.User.Username())
}

func containsAny(text string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func stripURLs(text string) string {
	if strings.Contains(text, "://") && strings.Contains(text, "?") {
		text = query().ReplaceAllString(text, "$1")
	}
	return StripUserinfo(text)
}

// StripUserinfo takes the credentials out of each URL in a text. Over HTTP the
// name alone may be a token, and over ssh it is needed.
func StripUserinfo(text string) string {
	if !strings.Contains(text, "://") || !strings.Contains(text, "@") {
		return text
	}
	return userinfo().ReplaceAllStringFunc(text, func(match string) string {
		scheme, user, _ := strings.Cut(strings.TrimSuffix(match, "@"), "://")
		if !strings.Contains(scheme, "ssh") {
			return scheme + "://"
		}
		user, _, _ = strings.Cut(user, ":")
		return scheme + "://" + user + "@"
	})
}
