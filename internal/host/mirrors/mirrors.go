// Package mirrors expands the presets of package managers. It asks the host's
// own tool which registries it uses, and admits reads of those.
package mirrors

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// Finders returns the presets by name. Nothing in project is run or read.
func Finders(project, home string) map[string]spec.Finder {
	finder := func(name, tool string, find func(*search) error) spec.Finder {
		return func(p spec.Policy) (spec.Expansion, error) {
			s := &search{host: newToolbox(project, home), name: name, policy: p}
			s.From, s.Files = "the host's "+tool, map[string]string{}
			err := find(s)
			return s.Expansion, err
		}
	}
	return map[string]spec.Finder{
		"npm":   finder("npm", "npm", (*search).npm),
		"pypi":  finder("pypi", "pip and uv", (*search).pypi),
		"go":    finder("go", "go", (*search).golang),
		"cargo": finder("cargo", "cargo", (*search).cargo),
		"maven": finder("maven", "Maven settings", (*search).maven),
		"apt":   finder("apt", "apt", (*search).apt),
	}
}

// search is one preset while it is being expanded.
type search struct {
	spec.Expansion
	host   toolbox
	name   string
	policy spec.Policy
}

// isForHostTools is false for an image, whose task must not depend on the habits of whoever runs it.
func (s *search) isForHostTools() bool { return s.policy.Image == "" }

const read = "GET|HEAD"

// parseURL never repeats its argument, which may hold a password.
func parseURL(text string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("a registry's address is not an http or https URL")
	}
	return u, nil
}

// withoutCredentials returns a URL without what could be a credential.
func withoutCredentials(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String()
}

// ruleBelow returns the rule for a pattern under a URL's path.
func ruleBelow(methods string, u *url.URL, pattern string) (rule.Rule, error) {
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	target, err := rule.ParseTarget(net.JoinHostPort(u.Hostname(), port))
	if err != nil {
		return rule.Rule{}, err
	}
	if target.IsLoopback() {
		return rule.Rule{}, fmt.Errorf("%s is on the host's loopback, where rules do not apply\n"+
			"hint: --host-port %s reaches it, and admits publishing too", target, port)
	}
	path := strings.ReplaceAll(strings.TrimRight(u.EscapedPath(), "/"), "*", "%2A")
	return rule.Parse(methods + " " + target.String() + path + "/" + pattern)
}

func (s *search) allow(methods string, u *url.URL, pattern string) error {
	r, err := ruleBelow(methods, u, pattern)
	if err == nil && !slices.Contains(s.Rules, r) {
		s.Rules = append(s.Rules, r)
	}
	return err
}

// allowRegistry admits reads of everything under a URL.
func (s *search) allowRegistry(text string) (*url.URL, error) {
	u, err := parseURL(text)
	if err != nil {
		return nil, err
	}
	return u, s.allow(read, u, "**")
}
