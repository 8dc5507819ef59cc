package mirrors

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// uvConfig is the part of uv.toml that says where packages come from.
type uvConfig struct {
	IndexURL      string   `toml:"index-url"`
	ExtraIndexURL []string `toml:"extra-index-url"`
	Index         []struct {
		URL               string
		Default, Explicit bool
	}
}

// uvIndexes returns what uv is configured with. It has no command that prints that.
func (s *search) uvIndexes() (found indexes, err error) {
	found.main = cmp.Or(s.host.getenv("UV_DEFAULT_INDEX"), s.host.getenv("UV_INDEX_URL"))
	for entry := range strings.FieldsSeq(s.host.getenv("UV_INDEX") + " " + s.host.getenv("UV_EXTRA_INDEX_URL")) {
		// NAME=URL or URL.
		found.extra = append(found.extra, regexp.MustCompile(`^[\w.-]+=`).ReplaceAllString(entry, ""))
	}
	paths := []string{filepath.Join(s.host.configDir(), "uv/uv.toml"), "/etc/uv/uv.toml"}
	if named := s.host.getenv("UV_CONFIG_FILE"); filepath.IsAbs(named) {
		paths = []string{named}
	}
	if err := s.host.checkOutsideProject(paths...); err != nil {
		return found, err
	}
	for _, path := range paths {
		data, err := files.ReadAtMost(path, maxDocument)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
		var config uvConfig
		if toml.Unmarshal(data, &config) != nil {
			return found, fmt.Errorf("%s is not a configuration of uv's", path)
		}
		for _, index := range config.Index {
			switch {
			case !strings.HasPrefix(index.URL, "http"): // a directory
			case index.Default:
				found.main = cmp.Or(found.main, index.URL)
			case !index.Explicit: // only a project can pick an explicit one
				found.extra = append(found.extra, index.URL)
			}
		}
		found.main = cmp.Or(found.main, config.IndexURL)
		found.extra = append(found.extra, config.ExtraIndexURL...)
	}
	return found, nil
}

// uvDefault reads the default index from uv's help.
func (s *search) uvDefault() (string, error) {
	help, err := s.host.run(nil, "uv", "pip", "install", "--help")
	if err != nil {
		return "", err
	}
	match := regexp.MustCompile(`(?s)--default-index.*?<(https://\S+?)>`).FindStringSubmatch(help)
	if match == nil {
		return "", errors.New("uv pip install --help names no default index")
	}
	return match[1], nil
}
