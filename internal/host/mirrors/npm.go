package mirrors

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// npmSample is a small package that nearly every mirror has.
const npmSample = "isarray"

// npmPrecautions are the switches that make an install stricter.
var npmPrecautions = []string{"ignore-scripts", "engine-strict", "save-exact", "strict-peer-deps"}

// npmConfig is where the host's npm gets packages from.
type npmConfig struct {
	registry *url.URL
	// isMirror says that the registry is not npm's default.
	isMirror bool
	scopes   []npmScope
	// precautions has a line of an npmrc for each that the user has turned on.
	precautions string
}

type npmScope struct {
	name     string // with its @
	registry *url.URL
}

// npm serves npm, yarn, pnpm and bun.
func (s *search) npm() error {
	// Each of these tools takes tenths of a second to start.
	var asking sync.WaitGroup
	var yarn yarnSetting
	var store string
	asking.Go(func() { yarn = s.host.askYarn() })
	asking.Go(func() { store = s.host.pnpmStore() })
	config, err := s.askNPM()
	asking.Wait()
	if err != nil {
		return err
	}

	registry := withoutCredentials(config.registry)
	s.Env = []string{"NPM_CONFIG_REGISTRY=" + registry, "PNPM_CONFIG_REGISTRY=" + registry}
	if lines := config.scopeLines() + config.precautions; lines != "" {
		// A shell drops a variable whose name has a scope in it, and a variable would beat the project's .npmrc.
		const npmrc = "/etc/npmrc"
		s.Files[npmrc] = lines
		s.Env = append(s.Env, "NPM_CONFIG_GLOBALCONFIG="+npmrc, "PNPM_CONFIG_USERCONFIG="+npmrc)
	}
	if store != "" {
		// pnpm refuses a node_modules that names another store than its own.
		s.Caches = []spec.Cache{{Dir: ".local/share/pnpm/store", HostPath: store, Variable: "PNPM_CONFIG_STORE_DIR"}}
	}
	return s.addYarn(yarn, config)
}

// askNPM admits the registries of the host's npm.
func (s *search) askNPM() (c npmConfig, err error) {
	// npm would leave a log in the home.
	out, err := s.host.run(offline, "npm", "config", "list", "--json", "--no-update-notifier", "--logs-max=0")
	if err != nil {
		return c, err
	}
	var raw map[string]json.RawMessage
	if json.Unmarshal([]byte(out), &raw) != nil {
		return c, errors.New("npm config list --json printed no JSON")
	}
	setting := func(key string) (value string) {
		_ = json.Unmarshal(raw[key], &value) // what is not text counts as unset
		return value
	}
	npmrcs := []string{setting("userconfig"), setting("globalconfig")}
	if err := s.host.checkOutsideProject(npmrcs...); err != nil {
		return c, err
	}
	if c.registry, err = s.allowNPMRegistry(setting("registry")); err != nil {
		return c, err
	}
	c.isMirror = s.host.getenv("NPM_CONFIG_REGISTRY")+s.host.getenv("npm_config_registry") != "" ||
		slices.ContainsFunc(npmrcs, setsRegistry)
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		if slices.Contains(npmPrecautions, key) && string(raw[key]) == "true" && s.isForHostTools() {
			c.precautions += key + "=true\n"
		}
		if name, ok := strings.CutSuffix(key, ":registry"); ok && strings.HasPrefix(name, "@") {
			u, err := s.allowRegistry(setting(key))
			if err != nil {
				return c, err
			}
			c.scopes = append(c.scopes, npmScope{name, u})
		}
	}
	return c, nil
}

func setsRegistry(npmrc string) bool {
	text, _ := files.ReadAtMost(npmrc, maxDocument) // a missing file sets nothing
	return regexp.MustCompile(`(?m)^\s*registry\s*=`).Match(text)
}

// allowNPMRegistry admits what an install asks of a main registry.
func (s *search) allowNPMRegistry(text string) (*url.URL, error) {
	known := len(s.Rules)
	u, err := s.allowRegistry(text)
	if err != nil || len(s.Rules) == known {
		return u, err
	}
	// An install asks for advisories with a POST.
	for _, audit := range []string{"advisories/bulk", "audits/quick"} {
		if err := s.allow("POST", u, "-/npm/v1/security/"+audit); err != nil {
			return nil, err
		}
	}
	s.findDownloads(u, npmSample, `"tarball"\s*:\s*"([^"]+)"`, rootBefore(u, npmSample))
	return u, nil
}

func (c npmConfig) scopeLines() (lines string) {
	for _, scope := range c.scopes {
		lines += scope.name + ":registry=" + withoutCredentials(scope.registry) + "\n"
	}
	return lines
}

// pnpmStore returns the store of the host's pnpm, without the version that pnpm appends, or "".
func (h toolbox) pnpmStore() string {
	out, _ := h.run(offline, "pnpm", "--dir", h.home, "store", "path") // without pnpm there is none
	store := filepath.Dir(strings.TrimSpace(out))
	if !filepath.IsAbs(store) || h.inProject(store) {
		return ""
	}
	return store
}
