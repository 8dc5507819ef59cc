package agent

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// keep makes a secret of a key, and reports whether the container will get a
// stand-in for it.
func (d *Defaults) keep(r Request, name, value string, endpoints []string) bool {
	p := r.Policy
	if isSecret(*p, name) {
		return true
	}
	if !hasGate(r) || len(endpoints) == 0 {
		return false
	}
	var secrets []rule.Secret
	for _, endpoint := range endpoints {
		target, err := rule.ParseTarget(endpoint)
		if err != nil {
			return false
		}
		scheme := "https://"
		if strings.HasPrefix(strings.ToLower(endpoint), "http://") {
			scheme = "http://"
		}
		secret, err := rule.ParseSecret(name + "=" + scheme + target.String())
		if err != nil {
			return false
		}
		if !slices.Contains(secrets, secret) {
			secrets = append(secrets, secret)
		}
	}
	for _, secret := range secrets {
		d.imply("secret %s", secret)
	}
	p.Secrets = append(p.Secrets, secrets...)
	setSecretValue(p, name, value)
	return true
}

// hasGate reports whether a container has a gate that can keep its keys. That of a
// shared namespace starts with the first container, which has none.
func hasGate(r Request) bool {
	ns, _ := spec.Namespace(r.Spec, specs.NetworkNamespace)
	return r.Policy.Net != spec.NetFull && !r.Policy.NoGate && ns.Path == ""
}

func setSecretValue(p *spec.Policy, name, value string) {
	if p.SecretValues == nil {
		p.SecretValues = make(map[string]string)
	}
	p.SecretValues[name] = strings.TrimSpace(value)
}

func isSecret(p spec.Policy, name string) bool {
	return slices.ContainsFunc(p.Secrets, func(s rule.Secret) bool { return s.Name == name })
}
