package intercept

import (
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
)

// maxCookies bounds each of a jar's two sets.
const maxCookies = 4096

// jar remembers the cookies that hosts have set. Any other may be the session of a stranger's account.
type jar struct {
	mu sync.Mutex
	// Once recent is full it replaces older, so a cookie that is in use is never forgotten.
	recent, older map[[sha256.Size]byte]bool
}

func cookieID(host, pair string) [sha256.Size]byte {
	name, value, _ := strings.Cut(pair, "=")
	return sha256.Sum256([]byte(host + ";" + strings.TrimSpace(name) + "=" + strings.Trim(value, ` "`)))
}

// remember notes the cookies of a response, as the client gets them.
func (j *jar) remember(host string, h http.Header) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, line := range h["Set-Cookie"] {
		pair, _, _ := strings.Cut(line, ";")
		j.add(cookieID(host, pair))
	}
}

func (j *jar) add(id [sha256.Size]byte) {
	if j.recent == nil || len(j.recent) == maxCookies {
		j.recent, j.older = map[[sha256.Size]byte]bool{}, j.recent
	}
	j.recent[id] = true
}

// dropOthers takes the cookies out of a request that the host has not set and that
// hold none of our secrets, and reports whether there were any.
func (j *jar) dropOthers(host string, h http.Header, isOurs func(string) bool) (dropped bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var kept []string
	for pair := range strings.SplitSeq(strings.Join(h["Cookie"], ";"), ";") {
		pair = strings.TrimSpace(pair)
		_, value, _ := strings.Cut(pair, "=")
		switch id := cookieID(host, pair); {
		case pair == "":
		case j.recent[id], j.older[id], isOurs(strings.Trim(value, `"`)):
			j.add(id)
			kept = append(kept, pair)
		default:
			dropped = true
		}
	}
	if dropped {
		h.Del("Cookie")
		if len(kept) > 0 {
			h.Set("Cookie", strings.Join(kept, "; "))
		}
	}
	return dropped
}
