package mirrors

import (
	"cmp"
	"errors"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// pypiSample is a small package that nearly every index has.
const pypiSample = "six"

func (s *search) pypi() error {
	config := cmp.Or(s.host.getenv("XDG_CONFIG_HOME"), filepath.Join(s.host.home, ".config"))
	err := s.host.checkOutsideProject(filepath.Join(config, "pip/pip.conf"),
		filepath.Join(s.host.home, ".pip/pip.conf"))
	if err != nil {
		return err
	}
	out, err := s.pip("config", "list")
	if err != nil {
		return err
	}
	index := pipSetting(out, "index-url")
	if index == "" {
		if index, err = s.pipDefault(); err != nil {
			return err
		}
	}
	var indexes, plain []string
	for _, text := range append([]string{index}, strings.Fields(pipSetting(out, "extra-index-url"))...) {
		u, err := s.allowRegistry(text)
		if err != nil {
			return err
		}
		s.findDownloads(u, pypiSample+"/", `(?i)href\s*=\s*["']([^"'#]*/?`+pypiSample+`-[^"'#]+)`,
			rootBefore(pypiSample))
		indexes = append(indexes, withoutCredentials(u))
		if u.Scheme == "http" {
			plain = append(plain, u.Host)
		}
	}
	s.Env = []string{"PIP_INDEX_URL=" + indexes[0], "UV_DEFAULT_INDEX=" + indexes[0]}
	if extra := strings.Join(indexes[1:], " "); extra != "" {
		s.Env = append(s.Env, "PIP_EXTRA_INDEX_URL="+extra)
	}
	if len(plain) > 0 { // pip ignores an index without TLS unless it is told this
		s.Env = append(s.Env, "PIP_TRUSTED_HOST="+strings.Join(plain, " "))
	}
	return nil
}

func (s *search) pip(args ...string) (string, error) {
	env := []string{"COLUMNS=1000", "PIP_DISABLE_PIP_VERSION_CHECK=1"}
	out, err := s.host.run(env, "pip", args...)
	if errors.Is(err, exec.ErrNotFound) {
		return s.host.run(env, "pip3", args...)
	}
	return out, err
}

// pipSetting returns what pip install would use, from the output of pip config list.
func pipSetting(list, key string) (value string) {
	for _, section := range []string{"global", "install", ":env:"} {
		for line := range strings.Lines(list) {
			if quoted, ok := strings.CutPrefix(strings.TrimSpace(line), section+"."+key+"="); ok {
				value = strings.ReplaceAll(strings.Trim(quoted, `'"`), `\n`, " ")
			}
		}
	}
	return strings.TrimSpace(value)
}

// pipDefault reads the default index from pip's help, the one place where pip shows it.
func (s *search) pipDefault() (string, error) {
	help, err := s.pip("install", "--help")
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`--index-url <url>[^(]*\(default:?\s+(\S+?)\)`).FindStringSubmatch(help)
	if match == nil {
		return "", errors.New("pip install --help names no default index")
	}
	return match[1], nil
}
