package seed

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// needs is what an MCP server or a model's provider takes to work inside. The bridge grants none of it.
type needs struct {
	*loader
	// name is the server's, for the variables that are made up.
	name string
	// endpoint is where its keys go, if it is remote.
	endpoint string
	// flags are those that the run lacks.
	flags []string
	// env has the values that move from the settings to the environment, each as NAME=VALUE.
	env []string
	// hasSuspectArgument says that some of the flags are for a word of its command line.
	hasSuspectArgument bool
}

// adaptServers leaves out each MCP server that the policy does not admit. The others get no key in their settings.
func (l *loader) adaptServers(servers Object) {
	for _, name := range keys(servers) {
		server := servers.child(name)
		if server["enabled"] == false || server["disabled"] == true {
			delete(servers, name)
			continue
		}
		n := &needs{loader: l, name: "MCP " + name}
		if !n.admit("the MCP server "+name, n.adaptServer(server)) {
			delete(servers, name)
		}
	}
}

// admit reports whether the run has all that is needed. If not, it says what is left out.
func (n *needs) admit(what string, problem error) bool {
	switch {
	case problem != nil:
		n.leaveOut("%s, since %v", what, problem)
	case len(n.flags) > 0:
		if n.hasSuspectArgument {
			what += ", since its arguments may hold a key"
		}
		n.leaveOut("%s\nhint: to admit it, add %s", what, strings.Join(n.flags, " "))
	default:
		n.Env = append(n.Env, n.env...)
		return true
	}
	return false
}

// admitProvider is admit for the provider of the model, which stays in the settings. Its warning is for every run.
func (n *needs) admitProvider(id string, problem error) {
	switch {
	case problem != nil:
		n.note("the model's provider %s cannot work inside, since %v", id, problem)
	case len(n.flags) > 0:
		n.note("the model's provider %s is out of reach\nhint: add %s", id, strings.Join(n.flags, " "))
	default:
		n.Env = append(n.Env, n.env...)
	}
}

func (n *needs) lacks(flag string) {
	if flag != "" && !slices.Contains(n.flags, flag) {
		n.flags = append(n.flags, flag)
	}
}

func (n *needs) adaptServer(server Object) error {
	for _, key := range []string{"headersHelper", "http_headers_helper", "bearer_token"} {
		if server[key] != nil {
			return fmt.Errorf("its %s cannot be passed\nhint: have a header name a variable", key)
		}
	}
	if err := n.reach(cmp.Or(server.text("url"), server.text("httpUrl"))); err != nil {
		return err
	}
	if err := n.adaptCommandLine(server); err != nil {
		return err
	}
	n.needVariable(server.text("bearer_token_env_var"), true)
	for _, item := range server.list("env_vars") {
		name, _ := item.(string)
		n.needVariable(cmp.Or(name, asObject(item).text("name")), false)
	}
	for _, key := range []string{"env", "environment"} {
		env := server.child(key)
		for _, name := range keys(env) {
			if err := n.refer(env, name, name, false); err != nil {
				return err
			}
			if n.Reference == "" { // Codex lists the variables that a server inherits
				delete(env, name)
				server["env_vars"] = append(server.list("env_vars"), name)
			}
		}
	}
	if err := n.refer(server.child("oauth"), "clientSecret", variableFor(n.name+" client secret"), false); err != nil {
		return err
	}
	return n.adaptHeaders(server)
}

// reach notes that an address is needed, if there is one.
func (n *needs) reach(address string) error {
	if address == "" {
		return nil
	}
	n.needReferences(address)
	u, err := url.Parse(n.interpolate(address))
	if err != nil || u.Hostname() == "" {
		return errors.New("its address is not a URL")
	}
	_, query, _ := strings.Cut(address, "?")
	if u.User != nil || slices.ContainsFunc(strings.Split(query, "&"), mayBeKeyParameter) {
		return errors.New("its URL has a login or a query, which may be a key\nhint: move that to a header")
	}
	if keyscan.InURL(address) {
		return errors.New("its URL seems to have a key in its path\n" +
			"hint: have it name a variable, and pass that with --env")
	}
	n.endpoint = u.Scheme + "://" + u.Host
	n.lacks(n.ToReach(n.endpoint))
	return nil
}

func mayBeKeyParameter(pair string) bool {
	name, value, _ := strings.Cut(pair, "=")
	return pair != "" && !keyscan.IsPlainSetting(name, value) && !isReference(value) && !isReference(pair)
}

func (n *needs) adaptHeaders(server Object) error {
	named := server.child("env_http_headers")
	for _, header := range keys(named) {
		n.needVariable(named.text(header), true)
	}
	for _, key := range []string{"headers", "http_headers"} {
		headers := server.child(key)
		for _, header := range keys(headers) {
			if slices.Contains(plainHeaders, strings.ToLower(header)) {
				continue
			}
			variable := variableFor(n.name + " " + header)
			if err := n.refer(headers, header, variable, true); err != nil {
				return err
			}
			if n.Reference == "" { // Codex has a table of the headers that come from variables
				delete(headers, header)
				overlay(server, Object{"env_http_headers": map[string]any{header: variable}})
			}
		}
	}
	return nil
}

// needReferences notes the variables in a text, unless they are unset on the host too.
func (n *needs) needReferences(text string) {
	for _, name := range referencesIn(text) {
		if n.Getenv(name) != "" && name != "PWD" {
			n.needVariable(name, false)
		}
	}
}

// needVariable notes a variable. One that goes in a header need not be handed over.
func (n *needs) needVariable(name string, inHeader bool) {
	switch {
	case name == "" || n.Passes(name):
	case inHeader && n.endpoint != "":
		n.lacks("--secret " + name + "=" + strings.TrimPrefix(n.endpoint, "https://"))
	default:
		n.lacks("--env " + name)
	}
}

// refer makes o[key] name a variable. If it is a literal, that becomes the variable's value,
// unless the caller has set one.
func (n *needs) refer(o Object, key, variable string, inHeader bool) error {
	if o[key] == nil {
		return nil
	}
	value := fmt.Sprint(o[key])
	if n.Reference != "" && slices.ContainsFunc(referencesIn(value), isSetByAgent) && keyscan.IsPlainSetting(key, value) {
		return nil // a path that only the agent knows
	}
	if n.Reference != "" && isReference(value) {
		for _, name := range referencesIn(value) {
			n.needVariable(name, inHeader)
		}
		return nil
	}
	n.needVariable(variable, inHeader)
	if n.Reference != "" {
		o[key], value = fmt.Sprintf(n.Reference, variable), n.interpolate(value)
	}
	switch other := getenv(n.Env, variable); {
	case n.Getenv(variable) != "":
	case strings.HasPrefix(value, "!"), strings.Contains(value, "{file:"):
		return fmt.Errorf("its %s comes from a command or a file\nhint: export the value as %s", key, variable)
	case other != "" && other != value:
		return fmt.Errorf("another has a different value for %s\nhint: have its %s name a variable", variable, key)
	default:
		n.env = append(n.env, variable+"="+value)
	}
	return nil
}

// interpolate puts the caller's values in a text.
func (n *needs) interpolate(text string) string {
	if len(referencesIn(text)) == 0 {
		return text
	}
	return reference().ReplaceAllStringFunc(text, func(match string) string {
		_, otherwise, hasDefault := strings.Cut(strings.TrimSuffix(match, "}"), ":-")
		if !hasDefault {
			otherwise = match
		}
		return cmp.Or(n.Getenv(referencesIn(match)[0]), otherwise)
	})
}
