package mirrors

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
)

// npmSample is a small package that nearly every mirror has.
const npmSample = "isarray"

func (s *search) npm() error {
	// npm would leave a cache in the temporary directory, and a log in the home.
	out, err := s.host.run([]string{"NODE_DISABLE_COMPILE_CACHE=1"}, "npm", "config", "list", "--json",
		"--no-update-notifier", "--logs-max=0")
	if err != nil {
		return err
	}
	var raw map[string]json.RawMessage
	if json.Unmarshal([]byte(out), &raw) != nil {
		return errors.New("npm config list --json printed no JSON")
	}
	setting := func(key string) (value string) {
		_ = json.Unmarshal(raw[key], &value) // what is not text counts as unset
		return value
	}
	if err := s.host.checkOutsideProject(setting("userconfig"), setting("globalconfig")); err != nil {
		return err
	}
	main, err := s.allowRegistry(setting("registry"))
	if err != nil {
		return err
	}
	// npm install asks for advisories with a POST.
	for _, audit := range []string{"advisories/bulk", "audits/quick"} {
		if err := s.allow("POST", main, "-/npm/v1/security/"+audit); err != nil {
			return err
		}
	}
	s.findDownloads(main, npmSample, `"tarball"\s*:\s*"([^"]+)"`, rootBefore(npmSample))
	s.Env = []string{"NPM_CONFIG_REGISTRY=" + withoutCredentials(main)}

	// A shell drops a variable whose name has a scope in it, so these need a file.
	const npmrc = "/etc/npmrc"
	for _, key := range slices.Sorted(maps.Keys(raw)) {
		if strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			u, err := s.allowRegistry(setting(key))
			if err != nil {
				return err
			}
			s.Files[npmrc] += key + "=" + withoutCredentials(u) + "\n"
		}
	}
	if len(s.Files) > 0 {
		s.Env = append(s.Env, "NPM_CONFIG_GLOBALCONFIG="+npmrc)
	}
	return nil
}
