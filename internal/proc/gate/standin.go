package gate

import (
	"cmp"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base32"
	"regexp"
	"strings"
	"sync"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// publicPrefix matches the start of a key that says only what kind it is. Agents choose their headers by it.
var publicPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(sk-ant-[a-z]{3,5}\d\d-|sk-(proj|svcacct|or-v1)-|sk-|gh[pousr]_|github_pat_|glpat-|` +
		`AIza|hf_|xai-|gsk_|npm_|pypi-|xox[bp]-)`)
})

// standIn returns what a container holds in place of a secret. An agent may store it in a
// home, so there it stays the same. Nothing of the value goes into it but its kind and its length.
func standIn(n spec.Network, home, name string) string {
	seed := rand.Text()
	if home != "" {
		seed = host.DataDir() + "\x00" + home
	}
	sum := sha512.Sum512([]byte(seed + "\x00" + name))
	letters := base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(sum[:])

	stored, _ := host.Secret(name) // the start reports one that is missing
	value := cmp.Or(n.SecretValues[name], stored)
	prefix := publicPrefix().FindString(value)
	if prefix == "" {
		return "aisb-stand-in-" + letters[:26]
	}
	const fewest = 16
	text := prefix + "aisbStandIn" + letters[:fewest]
	if strings.HasSuffix(prefix, "-") { // other kinds may have no dash
		text = prefix + "aisb-stand-in-" + letters[:fewest]
	}
	for len(text) < len(value) {
		text += letters[fewest:][:min(len(letters)-fewest, len(value)-len(text))]
	}
	return text
}
