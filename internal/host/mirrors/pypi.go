package mirrors

import (
	"cmp"
	"errors"
	"net/url"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// pypiSample is a small package that nearly every index has.
const pypiSample = "six"

// pipConfig is the weakest of pip's files, so a virtual environment's settings still count.
const pipConfig = "/etc/pip.conf"

// pipPrecautions are the settings that make an install stricter.
var pipPrecautions = []string{"require-hashes", "only-binary"}

// indexes are where one tool gets packages from. An empty main one is not known.
type indexes struct {
	main  string
	extra []string
}

// pypi serves pip, uv and Poetry. Each of the first two follows the other, unless it has indexes of its own.
func (s *search) pypi() error {
	uv, err := s.uvIndexes()
	if err != nil {
		return err
	}
	pip, err := s.pipIndexes()
	if errors.Is(err, exec.ErrNotFound) {
		pip.extra, err = uv.extra, nil
	}
	if err != nil {
		return err
	}
	pip.main = cmp.Or(pip.main, uv.main)
	if pip.main == "" {
		if pip.main, err = s.defaultIndex(); err != nil {
			return err
		}
	}
	uv.main = cmp.Or(uv.main, pip.main)

	var plain []string
	for _, tool := range []struct {
		indexes
		mainVariable, extraVariable string
	}{{pip, "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"}, {uv, "UV_DEFAULT_INDEX", "UV_INDEX"}} {
		var allowed []string
		for _, text := range append([]string{tool.main}, tool.extra...) {
			u, err := s.allowIndex(text)
			if err != nil {
				return err
			}
			allowed = append(allowed, withoutCredentials(u))
			if u.Scheme == "http" && !slices.Contains(plain, u.Host) {
				plain = append(plain, u.Host)
			}
		}
		s.Env = append(s.Env, tool.mainVariable+"="+allowed[0])
		if len(allowed) > 1 {
			s.Env = append(s.Env, tool.extraVariable+"="+strings.Join(allowed[1:], " "))
		}
	}
	if len(plain) > 0 { // pip ignores an index without TLS unless it is told this
		s.Env = append(s.Env, "PIP_TRUSTED_HOST="+strings.Join(plain, " "))
	}
	return nil
}

// allowIndex admits an index, its downloads, and the JSON beside it that Poetry asks for.
func (s *search) allowIndex(text string) (*url.URL, error) {
	known := len(s.Rules)
	u, err := s.allowRegistry(text)
	if err != nil || len(s.Rules) == known {
		return u, err
	}
	const link = `(?i)href\s*=\s*["']([^"'#]*/?` + pypiSample + `-[^"'#]+)`
	s.findDownloads(u, pypiSample+"/", link, rootBefore(u, pypiSample))
	if path.Base(u.Path) != "simple" {
		return u, nil
	}
	return u, s.allow(read, u.JoinPath(".."), "pypi/*/*/json")
}

func (s *search) pipIndexes() (indexes, error) {
	err := s.host.checkOutsideProject(filepath.Join(s.host.configDir(), "pip/pip.conf"),
		filepath.Join(s.host.home, ".pip/pip.conf"))
	if err != nil {
		return indexes{}, err
	}
	out, err := s.pip("config", "list")
	for _, key := range pipPrecautions {
		if value := pipSetting(out, key); value != "" && s.isForHostTools() {
			s.Files[pipConfig] = cmp.Or(s.Files[pipConfig], "[global]\n") + key + " = " + value + "\n"
		}
	}
	return indexes{pipSetting(out, "index-url"), strings.Fields(pipSetting(out, "extra-index-url"))}, err
}

func (s *search) defaultIndex() (string, error) {
	index, err := s.pipDefault()
	if errors.Is(err, exec.ErrNotFound) {
		index, err = s.uvDefault()
	}
	if errors.Is(err, exec.ErrNotFound) {
		return "", errors.New("the host has no pip and no uv")
	}
	return index, err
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
