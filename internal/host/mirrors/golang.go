package mirrors

import (
	"encoding/json"
	"errors"
	"strings"
)

func (s *search) golang() error {
	out, err := s.host.run([]string{"GOTOOLCHAIN=local"}, "go", "env", "-json",
		"GOENV", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB")
	if err != nil {
		return err
	}
	var env struct{ GOENV, GOPROXY, GOSUMDB, GOPRIVATE, GONOPROXY, GONOSUMDB string }
	if json.Unmarshal([]byte(out), &env) != nil {
		return errors.New("go env -json printed no JSON")
	}
	if err := s.host.checkOutsideProject(env.GOENV); err != nil {
		return err
	}
	proxies := env.GOPROXY
	for proxy := range strings.FieldsFuncSeq(env.GOPROXY, func(r rune) bool { return r == ',' || r == '|' }) {
		proxy = strings.TrimSpace(proxy)
		if proxy == "direct" || proxy == "off" || proxy == "" || strings.HasPrefix(proxy, "file:") {
			continue
		}
		if proxies, err = s.goServer(proxies, proxy); err != nil {
			return err
		}
	}
	if len(s.Rules) == 0 {
		return errors.New("GOPROXY names no proxy")
	}
	// GOSUMDB is NAME[+KEY] [URL].
	sums := env.GOSUMDB
	if fields := strings.Fields(sums); len(fields) > 0 && sums != "off" {
		server, _, _ := strings.Cut(fields[0], "+")
		if len(fields) > 1 {
			server = fields[1]
		}
		if sums, err = s.goServer(sums, server); err != nil {
			return err
		}
	}
	s.Env = []string{"GOPROXY=" + proxies, "GOSUMDB=" + sums}
	// Without these, the names of private modules would be sent to the proxy.
	for _, entry := range []string{
		"GOPRIVATE=" + env.GOPRIVATE, "GONOPROXY=" + env.GONOPROXY, "GONOSUMDB=" + env.GONOSUMDB,
	} {
		if !strings.HasSuffix(entry, "=") {
			s.Env = append(s.Env, entry)
		}
	}
	return nil
}

// goServer admits one server of a setting, and returns the setting without that server's credentials.
func (s *search) goServer(setting, server string) (string, error) {
	text := server
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	u, err := s.allowRegistry(text)
	if err != nil || withoutCredentials(u) == text {
		return setting, err
	}
	return strings.Replace(setting, server, withoutCredentials(u), 1), nil
}
