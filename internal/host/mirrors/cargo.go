package mirrors

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// cargoDefaultSource is cargo's name for the registry that it was built with.
const cargoDefaultSource = "crates-io"

// cargoConfig is the part of cargo's configuration that says where crates come from.
type cargoConfig struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
}

type cargoRegistry struct {
	Index string `toml:"index"`
}

// cargo reads the configuration itself: cargo config get needs a nightly build.
func (s *search) cargo() error {
	config, err := s.readCargoConfig()
	if err != nil {
		return err
	}
	inside := cargoConfig{Registries: map[string]cargoRegistry{}}
	index, replaced := config.replacement()
	if !replaced {
		if index, err = s.cargoDefault(); err != nil {
			return err
		}
	}
	if index, err = s.cargoIndex(index); err != nil {
		return err
	}
	if replaced {
		inside.Source = map[string]cargoSource{
			cargoDefaultSource: {ReplaceWith: "aisb-mirror"}, "aisb-mirror": {Registry: index},
		}
	}
	for _, name := range slices.Sorted(maps.Keys(config.Registries)) {
		index = config.Registries[name].Index
		if index == "" {
			continue
		}
		if index, err = s.cargoIndex(index); err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("@cargo leaves out the registry %s: %v", name, err))
			continue
		}
		inside.Registries[name] = cargoRegistry{index}
	}
	// No variable replaces a source, but cargo looks in every directory above the project.
	text, err := toml.Marshal(inside)
	if len(text) > 0 {
		s.Files["/.cargo/config.toml"] = string(text)
	}
	return err
}

func (s *search) readCargoConfig() (config cargoConfig, err error) {
	config.Registries = map[string]cargoRegistry{}
	dir := cmp.Or(s.host.getenv("CARGO_HOME"), filepath.Join(s.host.home, ".cargo"))
	path := filepath.Join("/", dir, "config") // cargo prefers the old name
	if !files.Exists(path) {
		path += ".toml"
	}
	if err := s.host.checkOutsideProject(path); err != nil {
		return config, err
	}
	data, err := files.ReadAtMost(path, maxDocument)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return config, err
	}
	if toml.Unmarshal(data, &config) != nil {
		return config, fmt.Errorf("%s is not a configuration of cargo's", path)
	}
	for _, entry := range s.host.env {
		variable, index, _ := strings.Cut(entry, "=")
		name, ours := strings.CutPrefix(variable, "CARGO_REGISTRIES_")
		if name, isIndex := strings.CutSuffix(name, "_INDEX"); ours && isIndex {
			// The variable stands for both spellings.
			config.Registries[strings.ToLower(name)] = cargoRegistry{index}
			config.Registries[strings.ReplaceAll(strings.ToLower(name), "_", "-")] = cargoRegistry{index}
		}
	}
	return config, nil
}

// replacement returns the index that stands in for the default one.
func (c cargoConfig) replacement() (index string, replaced bool) {
	name := cargoDefaultSource
	for range c.Source { // no chain is longer, unless it is a cycle
		name = cmp.Or(c.Source[name].ReplaceWith, name)
	}
	return cmp.Or(c.Source[name].Registry, c.Registries[name].Index), name != cargoDefaultSource
}

// cargoIndex admits an index and its downloads, and returns it without credentials.
func (s *search) cargoIndex(index string) (string, error) {
	text, sparse := strings.CutPrefix(index, "sparse+")
	if !sparse {
		return "", errors.New("cargo's source is not a sparse index")
	}
	u, err := s.allowRegistry(text)
	if err != nil {
		return "", err
	}
	s.findDownloads(u, "config.json", `"dl"\s*:\s*"([^"]+)"`, func(path string) string {
		if fixed, _, templated := strings.Cut(path, "{"); templated {
			return fixed[:strings.LastIndex(fixed, "/")+1]
		}
		return path
	})
	return "sparse+" + withoutCredentials(u), nil
}

// cargoDefault learns the index that cargo was built with. No command prints it,
// so cargo is given a proxy that notes what it is asked for and hangs up.
func (s *search) cargoDefault() (string, error) {
	home, err := os.MkdirTemp("", "aisb-cargo")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	asked := make(chan string, 1)
	go func() { asked <- firstTarget(proxy) }()
	_, err = s.host.run([]string{
		"CARGO_HOME=" + home, "CARGO_HTTP_PROXY=" + proxy.Addr().String(),
		"NO_PROXY=", "no_proxy=", "RUSTUP_AUTO_INSTALL=0",
		"CARGO_NET_RETRY=0", "CARGO_NET_OFFLINE=false", "CARGO_REGISTRIES_CRATES_IO_PROTOCOL=sparse",
	}, "cargo", "search", "--registry", cargoDefaultSource, "x")
	proxy.Close()
	if target := <-asked; target != "" {
		return "sparse+https://" + target + "/", nil
	}
	return "", cmp.Or(err, errors.New("cargo asked for no index"))
}

func firstTarget(proxy net.Listener) string {
	conn, err := proxy.Accept()
	if err != nil {
		return ""
	}
	defer conn.Close()
	proxy.Close()
	_ = conn.SetDeadline(time.Now().Add(registryTimeout)) // fails only if conn is closed
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil || request.Method != http.MethodConnect {
		return ""
	}
	return request.Host
}
