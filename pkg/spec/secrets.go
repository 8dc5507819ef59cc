package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// TrustFile is where a container finds the roots to trust. It is in /dev, a
// tmpfs, so that it leaves no mount point in a root that is not ours.
const TrustFile = "/dev/aisb-ca.pem"

// GateCAFile has a spare CA alone.
const GateCAFile = "/dev/aisb-gate-ca.pem"

// JavaTrustFile has the same roots for Java, and AptTrustFile leads apt to them.
const (
	JavaTrustFile = "/dev/aisb-ca.jks"
	AptTrustFile  = "/dev/aisb-apt.conf"
)

// ChromiumPolicies returns the files in which Chromium, Chrome and Chrome for Testing find further roots.
func ChromiumPolicies() []string {
	const name = "/policies/managed/aisb-ca.json"
	return []string{"/etc/chromium" + name, "/etc/opt/chrome" + name, "/etc/opt/chrome_for_testing" + name}
}

// trustVariables name a file of roots to OpenSSL, Go, curl, git, node, Python's
// requests, pip, cargo and gRPC.
var trustVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT",
	"CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
}

// Inspects reports whether the gate opens TLS to some host, and so has a CA.
func (n Network) Inspects() bool {
	swaps := len(n.Secrets)+len(n.OwnSecrets)+len(n.Logins) > 0
	return n.Mode.Gated() && (swaps || slices.ContainsFunc(n.Allow, rule.Rule.Narrow) ||
		slices.ContainsFunc(n.Deny, rule.Rule.Narrow))
}

// HasCA reports whether the gate can open TLS.
func (n Network) HasCA() bool { return n.Inspects() || n.SpareCA || n.PodCA }

// HasTrustFile reports whether a container in this network must be led to [TrustFile] by every means.
func (n Network) HasTrustFile() bool { return n.Inspects() || len(n.CA) > 0 }

// Environ returns env with the stand-ins, and the variables that name [TrustFile].
func (n Network) Environ(env []string) []string {
	env = n.Conceal(env, env)
	for _, name := range slices.Sorted(maps.Keys(n.OwnStandIns)) {
		env = SetEnv(env, name+"="+n.OwnStandIns[name])
	}
	for _, secret := range n.Secrets {
		env = SetEnv(env, secret.Name+"="+n.StandIns[secret.Name])
	}
	if n.HasTrustFile() {
		for _, name := range trustVariables {
			env = SetEnv(env, name+"="+TrustFile)
		}
	} else if n.SpareCA {
		env = n.spareEnviron(env)
	}
	if !n.HasTrustFile() || !n.ForeignRoot {
		return env
	}
	// A container's own choice of either comes first.
	if Getenv(env, "APT_CONFIG") == "" {
		env = SetEnv(env, "APT_CONFIG="+AptTrustFile)
	}
	const store = "-Djavax.net.ssl.trustStore="
	if options := Getenv(env, "JAVA_TOOL_OPTIONS"); !strings.Contains(options, store) {
		env = SetEnv(env, "JAVA_TOOL_OPTIONS="+strings.TrimSpace(options+" "+store+JavaTrustFile))
	}
	return env
}

// spareEnviron takes no root away from a program, and overrides no choice of its own.
func (n Network) spareEnviron(env []string) []string {
	if Getenv(env, "NODE_EXTRA_CA_CERTS") == "" {
		env = SetEnv(env, "NODE_EXTRA_CA_CERTS="+GateCAFile)
	}
	if Getenv(env, "SSL_CERT_FILE") == "" && !n.ForeignRoot {
		env = SetEnv(env, "SSL_CERT_FILE="+TrustFile)
	}
	return env
}

// Getenv returns the last value that env gives a variable.
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

// ApplyTo gives the container the stand-ins of a network, and mounts the file at
// source as [TrustFile] and over each of the bundles.
func (n Network) ApplyTo(s *specs.Spec, source string, bundles ...string) {
	s.Process.Args = n.Conceal(s.Process.Args, s.Process.Env)
	s.Process.Env = n.Environ(s.Process.Env)
	if n.HasTrustFile() || n.SpareCA {
		for _, destination := range append(bundles, TrustFile) {
			BindFile(s, source, destination)
		}
	}
}

// checkSecrets refuses a secret that could never be used. Its errors do not
// repeat the host, in whose place a value may have been written.
func (plan *Plan) checkSecrets(h Host) error {
	p := plan.Policy
	for _, s := range slices.Concat(p.Secrets, p.OwnSecrets) {
		_, implied := p.SecretValues[s.Name]
		switch {
		case p.Net == NetFull, p.NoGate:
			return fmt.Errorf("the secret %s needs a gate that reads requests\n"+
				"hint: drop --net full or --no-gate, or hand over the real value with --env %[1]s", s.Name)
		case implied, p.Net == NetDeny, p.Net == NetNone:
		case s.To.IsLoopback():
			if !slices.Contains(p.HostPorts, s.To.Port) {
				return fmt.Errorf("the secret %s is for a port of the host's that is closed\n"+
					"hint: add --host-port %d", s.Name, s.To.Port)
			}
		case !rule.NewPolicy(p.Allow, nil).Connect(s.To, h.Addrs).Allowed:
			hint := "write --secret " + s.Name + "=HOST, and add --allow HOST or a narrower rule"
			if slices.Contains(p.OwnSecrets, s) {
				hint = "write aisb.secret as " + s.Name + "=HOST, and add HOST or a narrower rule to aisb.allow"
			}
			return fmt.Errorf("the secret %s is for a host that no rule allows\nhint: %s", s.Name, hint)
		}
	}
	return nil
}
