package intercept

import (
	"crypto/sha512"
	"encoding/base32"
	"regexp"
	"strings"
	"sync"
)

// The word in every stand-in, for keys with dashes and for those without.
const dashed, undashed = "aisb-stand-in-", "aisbStandIn"

// publicPrefix matches the start of a key that says only what kind it is. Agents choose their headers by it.
var publicPrefix = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(sk-ant-[a-z]{3,5}\d\d-|sk-(proj|svcacct|or-v1)-|sk-|gh[pousr]_|github_pat_|glpat-|` +
		`AIza|hf_|xai-|gsk_|npm_|pypi-|xox[bp]-)`)
})

// StandIn returns what a container holds in place of a key. It is the same for the same seed.
// Nothing of the key goes into it but its kind, if that is well known, and then its length.
func StandIn(seed, key string) string {
	sum := sha512.Sum512([]byte(seed))
	letters := base32.StdEncoding.WithPadding(base32.NoPadding).EncodeToString(sum[:])
	prefix := publicPrefix().FindString(key)
	if prefix == "" {
		return dashed + letters[:26]
	}
	const fewest = 16
	text := prefix + undashed + letters[:fewest]
	if strings.HasSuffix(prefix, "-") {
		text = prefix + dashed + letters[:fewest]
	}
	for len(text) < len(key) {
		text += letters[fewest:][:min(len(letters)-fewest, len(key)-len(text))]
	}
	return text
}

// HasStandIn reports whether a text holds a stand-in.
func HasStandIn(text string) bool {
	return strings.Contains(text, dashed) || strings.Contains(text, undashed)
}
