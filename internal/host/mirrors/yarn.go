package mirrors

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// yarnSetting is the registry of the host's yarn, if it has one.
type yarnSetting struct {
	registry string
	// classic is yarn 1, which prefers a registry that npm is configured with.
	classic bool
	err     error
}

// offline keeps a package manager, or corepack in its place, from fetching or running another version.
var offline = []string{
	"COREPACK_ENABLE_NETWORK=0", "YARN_IGNORE_PATH=1", "YARN_ENABLE_TELEMETRY=0",
	"NODE_DISABLE_COMPILE_CACHE=1", "DISABLE_V8_COMPILE_CACHE=1", // or they leave one in the temporary directory
}

// askYarn returns the registry of the host's yarn. One that does not answer counts as not installed.
func (h toolbox) askYarn() yarnSetting {
	err := h.checkOutsideProject(filepath.Join(h.home, ".yarnrc"), filepath.Join(h.home, ".yarnrc.yml"))
	if err != nil {
		return yarnSetting{err: err}
	}
	// Each version fails on the other's key, or prints "undefined".
	for _, key := range []string{"registry", "npmRegistryServer"} {
		out, _ := h.run(offline, "yarn", "config", "get", key)
		if _, err := parseURL(out); err == nil {
			return yarnSetting{registry: out, classic: key == "registry"}
		}
	}
	return yarnSetting{}
}

// addYarn admits the registry of the host's yarn, and leads yarn 2 and later there. By
// default that is an alias of npm's default one, which yarn 1 writes in its lock files.
func (s *search) addYarn(yarn yarnSetting, npm npmConfig) error {
	if yarn.err != nil {
		return yarn.err
	}
	server := npm.registry
	if yarn.registry != "" && (!yarn.classic || !npm.isMirror) {
		own, err := s.allowNPMRegistry(yarn.registry)
		if err != nil {
			return err
		}
		server = own
	}
	// In a file above every project, so that a project's own settings come first.
	modern := "npmRegistryServer: " + quoted(server) + "\n"
	if len(npm.scopes) > 0 {
		modern += "npmScopes:\n"
	}
	all := []*url.URL{server}
	for _, scope := range npm.scopes {
		modern += `  "` + strings.TrimPrefix(scope.name, "@") + `": {npmRegistryServer: ` + quoted(scope.registry) +
			"}\n"
		all = append(all, scope.registry)
	}
	var plain []string
	for _, u := range all {
		if name := `"` + u.Hostname() + `"`; u.Scheme == "http" && !slices.Contains(plain, name) {
			plain = append(plain, name)
		}
	}
	if len(plain) > 0 {
		modern += "unsafeHttpWhitelist: [" + strings.Join(plain, ", ") + "]\n"
	}
	s.Files["/.yarnrc.yml"] = modern
	return nil
}

func quoted(u *url.URL) string { return `"` + withoutCredentials(u) + `"` }
