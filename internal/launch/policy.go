package launch

import (
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/reexec"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// sources are the policy files of a request. Each is read once, since it may be a pipe.
type sources struct {
	Config []host.PolicyFile
	// Policy is the file that the caller named.
	Policy *host.PolicyFile
}

func (s sources) policyPath() string {
	if s.Policy == nil {
		return ""
	}
	return s.Policy.Path
}

func readSources(policyPath string) (s sources, err error) {
	if carried := confine.Carried(); carried != nil { // this process has started over, in Pull
		defer carried.Close()
		return reexec.Unpack[sources](carried)
	}
	if s.Config, err = host.ReadConfigFiles(); err != nil || policyPath == "" {
		return s, err
	}
	policy, err := host.ReadPolicyFile(policyPath)
	s.Policy = &policy
	return s, err
}

// Resolve probes the host, and folds into the request's policy the host's configuration,
// the file at policyPath if there is one, the variables, the flags and a bundle's annotations.
func (r *Request) Resolve(policyPath string, flags []spec.Flag) (warnings []string, err error) {
	if r.Host, err = host.Probe(); err != nil {
		return nil, err
	}
	if r.sources, err = readSources(policyPath); err != nil {
		return nil, err
	}
	all := spec.Sources{Environ: os.Environ(), Flags: flags, Real: files.Real}
	all.Dir, _ = os.Getwd() // an engine may call us from a directory that is gone
	all.Registries = mirrors.Finders(all.Dir, r.Host.Home)
	if r.Spec != nil {
		all.Annotations = r.Spec.Annotations
	}
	if all.Config, err = host.ParsePolicyFiles(r.sources.Config...); err != nil {
		return nil, err
	}
	if named := r.sources.Policy; named != nil {
		if all.Policy, err = named.Parse(); err != nil {
			return nil, err
		}
	}
	if r.Door == spec.DoorEngine { // whose variables are for its own downloads
		r.Policy, warnings, err = spec.Resolve(r.Door, all, r.Host)
		return warnings, err
	}
	var leftOut []string
	all.Roots, leftOut = host.UnseenRoots(files.Real(all.Dir))
	r.Policy, warnings, err = spec.Resolve(r.Door, all, r.Host)
	return append(warnings, leftOut...), err
}

// ParseRules reads rules and presets for a sandbox of a project.
func ParseRules(text, project string) (spec.RuleList, error) {
	config, err := host.ReadConfig()
	if err != nil {
		return spec.RuleList{}, err
	}
	return spec.Sources{Config: config, Registries: mirrors.Finders(project, host.Home())}.Rules(text)
}

// IsAgent reports whether a name is that of an agent, built in or of the host's configuration.
func IsAgent(name string) bool {
	config, _ := host.ReadConfig() // resolving a policy reports it
	return spec.Policy{Agents: spec.Sources{Config: config}.Agents()}.KnowsAgent(name)
}
