package launch

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/proc/confine"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/home"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// sources are the policy files of a request. Each is read once, since it may be a pipe.
type sources struct {
	Config []host.PolicyFile
	// Policy is the file that the caller named.
	Policy *host.PolicyFile
	// OwnersHome is the home of the person who owns the working directory, if one does.
	OwnersHome string
}

func (s sources) policyPath() string {
	if s.Policy == nil {
		return ""
	}
	return s.Policy.Path
}

func readSources(policyPath string) (s sources, err error) {
	s.OwnersHome = host.HomeOfOwner(".")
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
	var earlier []string
	if packed := confine.Carried(); packed != nil {
		if earlier, err = r.resume(packed); err != nil {
			return nil, err
		}
	}
	if err := r.readSources(policyPath, flags); err != nil {
		return nil, err
	}
	if r.Unshare && !confine.Unshared && r.Host.User.UID != 0 {
		if err := r.unshare(); err != nil {
			return nil, err
		}
	}
	if r.Door == spec.DoorEngine { // whose variables are for its own downloads
		return r.resolveForEngine()
	}
	var leftOut []string
	r.all.Roots, leftOut = host.UnseenRoots(files.Real(r.all.Dir))
	r.Policy, warnings, err = spec.Resolve(r.Door, r.all, r.Host)
	return slices.Concat(earlier, warnings, leftOut), err
}

// readSources probes the host, and gathers all that has a say in the policy.
func (r *Request) readSources(policyPath string, flags []spec.Flag) (err error) {
	if r.Host, err = host.Probe(); err != nil {
		return err
	}
	if !r.unshared {
		if r.sources, err = readSources(policyPath); err != nil {
			return err
		}
	}
	r.all = spec.Sources{Environ: os.Environ(), Flags: flags, Real: files.Real, InCheckout: inCheckout}
	r.all.Dir, _ = os.Getwd() // an engine may call us from a directory that is gone
	r.all.Registries = mirrors.Finders(r.all.Dir, r.Host.Home)
	if r.Spec != nil {
		r.all.Annotations, r.all.Pod = r.Spec.Annotations, spec.PodOf(r.Root, r.Spec.Annotations)
	}
	if r.all.Config, err = host.ParsePolicyFiles(r.sources.Config...); err != nil {
		return err
	}
	if named := r.sources.Policy; named != nil {
		r.all.Policy, err = named.Parse()
	}
	return err
}

func inCheckout(dir string) string { return filepath.Join(home.CheckoutOf(dir)) }

// resolveForEngine leaves out the annotations that came from the container's image.
func (r *Request) resolveForEngine() (warnings []string, err error) {
	var dropped []string
	if slices.ContainsFunc(slices.Collect(maps.Keys(r.all.Annotations)), spec.IsAnnotation) && r.all.Pod == nil {
		ofImage, err := host.ImageAnnotations(r.Bundle)
		if err != nil {
			return nil, err
		}
		if dropped, err = spec.DropImageAnnotations(r.all.Annotations, ofImage); err != nil {
			return nil, err
		}
	}
	r.Policy, warnings, err = spec.Resolve(r.Door, r.all, r.Host)
	if err == nil && len(dropped) > 0 && r.Policy.Net == spec.NetFull {
		err = spec.ErrImageAndNoFence
	}
	return append(dropped, warnings...), err
}

// ParseRules reads rules and presets for a sandbox of a project.
func ParseRules(text, project string) (spec.RuleList, error) {
	config, err := host.ReadConfig()
	if err != nil {
		return spec.RuleList{}, err
	}
	src := spec.Sources{Config: config, Environ: os.Environ(), Registries: mirrors.Finders(project, host.Home())}
	return src.Rules(text)
}

// IsAgent reports whether a name is that of an agent, built in or of the host's configuration.
func IsAgent(name string) bool {
	config, _ := host.ReadConfig() // resolving a policy reports it
	return spec.Policy{Agents: spec.Sources{Config: config}.Agents()}.KnowsAgent(name)
}
