package seed

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// entries yields the objects of a provider that can hold an endpoint or a
// credential: itself, its models and its overrides, each under a name of its own.
func entries(provider Object) iter.Seq2[string, Object] {
	return func(yield func(string, Object) bool) {
		more := provider != nil && yield("", provider)
		for _, item := range provider.list("models") {
			if model := asObject(item); model != nil {
				more = more && yield("model "+model.text("id"), model)
			}
		}
		overrides := provider.child("modelOverrides")
		for _, id := range keys(overrides) {
			if override := overrides.child(id); override != nil {
				more = more && yield("override "+id, override)
			}
		}
	}
}

func hasEndpoint(provider Object) bool {
	for _, entry := range entries(provider) {
		if entry["baseUrl"] != nil {
			return true
		}
	}
	return false
}

// bridgeProviders takes the keys out of the host's models.json, and leaves out
// each provider that could not work.
func (b *Bridge) bridgeProviders(p Pi) error {
	providers, taken := b.Models.child("providers"), map[string]bool{}
	if providers == nil && b.Models["providers"] != nil {
		return fmt.Errorf("%s: providers is not an object\n"+
			"hint: give each provider under its id", filepath.Join(p.Dir, modelsFile))
	}
	for _, id := range keys(providers) {
		c := credentials{Pi: p, taken: taken}
		endpoints, err := c.bridge(id, providers.child(id))
		switch {
		case err == nil:
			b.Env, b.Endpoints = append(b.Env, c.added...), append(b.Endpoints, endpoints...)
			for _, entry := range c.added {
				name, _, _ := strings.Cut(entry, "=")
				b.SentTo[name] = append(b.SentTo[name], endpoints...)
			}
		case id == p.Provider:
			return fmt.Errorf("pi's provider %s cannot be used: %w", id, err)
		default:
			cause, _, _ := strings.Cut(err.Error(), "\n")
			b.note("pi's provider %s is left out: %s", id, cause)
			delete(providers, id)
			b.Unused = append(b.Unused, endpoints...)
		}
	}
	if slices.Contains(p.LoggedIn, p.Provider) {
		return nil
	}
	if chosen := providers.child(p.Provider); p.Provider != "" && chosen == nil {
		b.note("pi's provider %s is not in the host's %s, so neither its host nor a key is implied\n"+
			"hint: run aisb-runtime login pi; or allow its API's host, and pass the key with --secret", p.Provider, modelsFile)
	} else if p.Provider != "" && !hasEndpoint(chosen) && builtInEndpoint(p.Provider, chosen) == "" {
		b.note("pi's provider %s has no baseUrl in the host's %s, so its host is not implied\n"+
			"hint: allow its API's host", p.Provider, modelsFile)
	}
	return nil
}

// credentials turns one provider's keys into references to variables.
type credentials struct {
	Pi
	added []string
	// taken has the names that were made up so far, for all providers.
	taken map[string]bool
}

// plainHeaders are known to hold no secret. Every other header is taken to.
var plainHeaders = []string{
	"accept", "content-type", "user-agent", "http-referer", "x-title", "anthropic-version", "anthropic-beta",
	"openai-beta",
}

func (c *credentials) bridge(id string, provider Object) (endpoints []string, err error) {
	var errs []error // the endpoints are wanted even if a key is missing
	if provider == nil {
		return nil, errors.New("it is not an object")
	}
	if endpoint := builtInEndpoint(id, provider); endpoint != "" {
		endpoints = append(endpoints, endpoint)
	}
	for name, entry := range entries(provider) {
		if address := entry.text("baseUrl"); address != "" {
			endpoint, err := endpointOf(address)
			if err != nil {
				return nil, err
			}
			endpoints = append(endpoints, endpoint)
		}
		errs = append(errs, c.refer(entry, "apiKey", id+" "+name+" API_KEY"))
		headers := entry.child("headers")
		for _, header := range keys(headers) {
			if !slices.Contains(plainHeaders, strings.ToLower(header)) || !isLiteral(headers.text(header)) {
				errs = append(errs, c.refer(headers, header, id+" "+name+" "+header))
			}
		}
	}
	return endpoints, cmp.Or(errs...)
}

// endpointOf never repeats the address, which may hold a password.
func endpointOf(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return "", errors.New("its baseUrl is not a URL")
	}
	if query := u.Query(); u.User != nil || u.RawQuery != "" && (len(query) != 1 || !query.Has("api-version")) {
		return "", errors.New("its baseUrl has a login or a query, which would be written to the home\n" +
			"hint: move the secret to apiKey or headers")
	}
	return u.Scheme + "://" + u.Host, nil
}

// refer makes o[key] a reference, and sees to it that the container has the
// variable. One that has to be made up is named after its purpose.
func (c *credentials) refer(o Object, key, purpose string) error {
	value := o.text(key)
	if value == "" {
		return nil
	}
	// Before version 0.77 a bare name was a reference.
	if value == strings.ToUpper(value) && strings.Contains(value, "_") && nameAt(value) == value &&
		c.lookup(value) != "" {
		value = "$" + value
		o[key] = value
	}
	var names []string
	rest := expand(value, func(name string) string {
		names = append(names, name)
		return ""
	})
	isCommand := strings.HasPrefix(value, "!")
	if !isCommand && len(names) > 0 && slices.Contains([]string{"", "Bearer ", "Basic ", "Token "}, rest) {
		for _, name := range names {
			if err := c.supply(name, c.lookup(name)); err != nil {
				return err
			}
		}
		return nil
	}

	name := c.makeName(purpose)
	o[key] = "${" + name + "}"
	if given := c.lookup(name); given != "" {
		return c.supply(name, given)
	}
	switch missing := slices.IndexFunc(names, func(name string) bool { return c.lookup(name) == "" }); {
	case isCommand:
		return fmt.Errorf("%s is unset or empty, and its %s is a command, which is not run on the host\n"+
			"hint: set %[1]s to what the command prints", name, key)
	case missing >= 0 && names[missing] != strings.ToUpper(names[missing]): // more likely a part of the key
		return fmt.Errorf("its %s has a $ that pi reads as a variable, which is unset or empty\n"+
			"hint: write a literal $ as $$", key)
	case missing >= 0:
		return errUnset(names[missing])
	case c.Getenv == nil:
		return fmt.Errorf("%s is unset or empty, and a hook cannot hand over its literal %s\n"+
			"hint: set %[1]s in the container's environment", name, key)
	}
	return c.supply(name, expand(value, c.lookup))
}

func (c *credentials) lookup(name string) string {
	if value := getenv(c.Env, name); value != "" || c.Getenv == nil {
		return value
	}
	return c.Getenv(name)
}

func (c *credentials) supply(name, value string) error {
	if value == "" {
		return errUnset(name)
	}
	if getenv(c.Env, name) == "" {
		c.added = append(c.added, name+"="+value)
	}
	return nil
}

func errUnset(name string) error {
	return fmt.Errorf("%s is unset or empty\nhint: export %[1]s, or choose another provider", name)
}

func (c *credentials) makeName(purpose string) string {
	name := "PI_BRIDGE_" + variableFor(purpose)
	for c.taken[name] {
		name += "_"
	}
	c.taken[name] = true
	return name
}

func inName(r rune) bool {
	return r == '_' || 'A' <= r && r <= 'Z' || 'a' <= r && r <= 'z' || '0' <= r && r <= '9'
}

// nameAt returns the variable's name that s starts with, if any.
func nameAt(s string) string {
	if s == "" || '0' <= s[0] && s[0] <= '9' {
		return ""
	}
	return strings.TrimSuffix(s, strings.TrimLeftFunc(s, inName))
}

func isLiteral(value string) bool {
	return !strings.HasPrefix(value, "!") && !strings.Contains(value, "$")
}

// expand interpolates as pi does. os.Expand would swallow $1 and a lone ${,
// which in a key are literal.
func expand(value string, lookup func(name string) string) string {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(value, "$")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		braced, after, closed := strings.Cut(rest, "}")
		text := "$"
		switch name := nameAt(rest); {
		case name != "":
			text, rest = lookup(name), rest[len(name):]
		case strings.HasPrefix(rest, "$"), strings.HasPrefix(rest, "!"):
			text, rest = rest[:1], rest[1:]
		case strings.HasPrefix(rest, "{") && closed:
			text, rest = "$"+braced+"}", after
			if len(braced) > 1 && nameAt(braced[1:]) == braced[1:] {
				text = lookup(braced[1:])
			}
		}
		b.WriteString(text)
		value = rest
	}
}
