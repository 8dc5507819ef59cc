package image

import (
	"cmp"
	"fmt"
	"os"
	"path"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

// podmanLogins finds what podman login has stored. The default keychain looks there only if Docker has no file at all.
type podmanLogins struct{}

func (podmanLogins) Resolve(target authn.Resource) (authn.Authenticator, error) {
	paths := []string{
		os.Getenv("REGISTRY_AUTH_FILE"),
		fmt.Sprintf("/run/containers/%d/auth.json", os.Geteuid()),
		cmp.Or(os.Getenv("XDG_CONFIG_HOME"), host.Home()+"/.config") + "/containers/auth.json",
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		paths[1] = dir + "/containers/auth.json"
	}
	// A login may be for a part of a registry. The longest counts.
	var keys []string
	for key := target.String(); key != "."; key = path.Dir(key) {
		keys = append(keys, key)
	}
	if target.RegistryStr() == name.DefaultRegistry {
		keys = append(keys, "docker.io")
	}
	for _, path := range paths {
		if login, err := findLogin(path, keys); login != (authn.AuthConfig{}) || err != nil {
			return authn.FromConfig(login), err
		}
	}
	return authn.Anonymous, nil
}

func findLogin(path string, keys []string) (login authn.AuthConfig, err error) {
	f, err := os.Open(path)
	if err != nil {
		return login, nil //nolint:nilerr // most of the places are not in use
	}
	defer f.Close()
	logins, err := config.LoadFromReader(f)
	if err != nil {
		return login, fmt.Errorf("read the logins in %s: %w", path, err)
	}
	for _, key := range keys {
		found, err := logins.GetAuthConfig(key)
		login = authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken}
		if login != (authn.AuthConfig{}) || err != nil {
			return login, err
		}
	}
	return login, nil
}
