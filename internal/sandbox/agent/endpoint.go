package agent

import (
	"cmp"
	"os"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// useOwnAPI sends the agent's keys where the host's agent does. It reports false if that is an endpoint
// of which the sandbox is not told: neither the keys nor the prompts are then for the usual one.
func (d *Defaults) useOwnAPI(r Request, known row) bool {
	if r.Door != spec.DoorSandbox || len(known.keys) == 0 {
		return true
	}
	// Also under --no-bridge, since they say whose an exported key is.
	set := known.config.Variables(r.Host.Home)
	baseURL := cmp.Or(set[known.baseURL], spec.Getenv(r.Spec.Process.Env, known.baseURL), os.Getenv(known.baseURL))
	switch {
	case baseURL == "" || known.baseURLIsBridged && bridges(*r.Policy):
	case slices.Contains(r.Policy.Env, known.baseURL):
		d.supply(r, known.baseURL+"="+baseURL)
	case spec.Getenv(r.Spec.Process.Env, known.baseURL) != baseURL && !isAmong(baseURL, known.hosts):
		hint := "add --env " + known.baseURL + " " + r.toReach(baseURL)
		if known.baseURLIsBridged {
			hint = "drop --no-bridge"
		}
		d.warn("your %s names another API, so %s gets no key, no login and no host\nhint: %s", known.baseURL, d.Agent, hint)
		return false
	}
	if baseURL != "" && !isAmong(baseURL, known.hosts) && r.toReach(baseURL) != "" {
		d.warn("the API that your %s names is out of reach\nhint: add %s", known.baseURL, r.toReach(baseURL))
	}
	for _, name := range known.keys {
		value := os.Getenv(name)
		if bridges(*r.Policy) {
			value = cmp.Or(set[name], value)
		}
		if value == "" || d.keep(r, name, value, []string{cmp.Or(baseURL, known.hosts[0])}) {
			continue
		}
		d.hasKey = true
		if !slices.Contains(r.Policy.Env, name) {
			d.warn("%s is not passed, since no gate can keep it here\nhint: to hand it over, add --env %[1]s", name)
		}
	}
	return true
}

// isAmong reports whether a URL leads to one of some hosts.
func isAmong(address string, hosts []string) bool {
	target, err := rule.ParseTarget(address)
	return err == nil && slices.Contains(hosts, target.String())
}
