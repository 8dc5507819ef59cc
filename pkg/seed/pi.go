package seed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Pi describes a bridge from the host's configuration of pi to a container.
type Pi struct {
	// Dir is the host's directory, such as ~/.pi/agent. Empty is none.
	Dir string
	// Thinking is the level to force. Empty leaves it to the host's settings.
	Thinking string
	// Provider is the one that the run needs, if not the settings' default.
	Provider string
	// LoggedIn are the providers for which the run has a login.
	LoggedIn []string
	// Env is the container's environment.
	Env []string
	// Getenv looks up a variable that Env lacks. If it is nil, nothing can be
	// added to Env, and so no literal key can be handed over either.
	Getenv func(name string) string
	// Host is set for a sandbox, which also gets extensions and MCP servers, and a briefing.
	Host *Host
	// Scans are those of an earlier bridge.
	Scans Scans
}

// Bridge is what a run of an agent needs from the host.
type Bridge struct {
	Seed
	// Env is to be added to the container's environment. It holds the keys.
	Env []string
	// Endpoints are the providers' "SCHEME://HOST[:PORT]", and Unused are those
	// of providers that were left out.
	Endpoints, Unused []string
	// SentTo has the endpoints that each variable in Env is for.
	SentTo map[string][]string
	// Args come before the user's own.
	Args []string
	// Replaced has, by its path, the text that the container must see in a file of the host's that it is shown.
	Replaced map[string][]byte
	// Scanned can be kept for the next bridge.
	Scanned Scans
	// KeyIsApproved says that the user has approved the key in [ClaudeKey]. See [Seed.ApproveClaudeKey].
	KeyIsApproved bool
	// Notes are warnings for this run.
	Notes []string
}

func (b *Bridge) note(format string, args ...any) {
	b.Notes = append(b.Notes, fmt.Sprintf(format, args...))
}

// Load reads the host's files. It writes nothing.
func (p Pi) Load() (*Bridge, error) {
	b := &Bridge{Seed: Seed{Thinking: p.Thinking}, SentTo: map[string][]string{}}
	var errs [3]error
	b.Settings, errs[0] = p.read(settingsFile)
	b.Models, errs[1] = p.read(modelsFile)
	b.Keybindings, errs[2] = p.read(keybindingsFile)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	p.Provider = cmp.Or(p.Provider, b.Settings.text("defaultProvider"))
	if err := b.bridgeProviders(p); err != nil {
		return nil, err
	}
	shows := func(string) bool { return false }
	if p.Host != nil {
		shows = p.Host.Shows
	}
	if err := p.loadFiles(b); err != nil {
		return nil, err
	}
	b.dropHostSettings(p.Dir, shows)
	if err := b.dropCommands(settingsFile, b.Settings, Source{Guarded: b.Guarded}); err != nil {
		return nil, err
	}
	// What is forced goes into the base copy too, so that it follows the host
	// once it is no longer forced.
	b.Notes = append(b.Notes, b.forceLevel(b.Settings)...)
	b.Notes = append(b.Notes, b.forceEffort(b.Models)...)
	return b, nil
}

func (p Pi) loadFiles(b *Bridge) error {
	agent := PiAgent()
	switch {
	case p.Dir == "":
		return nil
	case p.Host == nil:
		if extensions, _ := os.ReadDir(filepath.Join(p.Dir, "extensions")); len(extensions) > 0 {
			b.leaveOut("%s/extensions, which only the sandbox command bridges", p.Dir)
		}
		agent.Guards = nil
		return newLoader(b, agent, Host{Scans: p.Scans}, p.Dir).listFiles()
	}
	l := newLoader(b, agent, *p.Host, p.Dir)
	l.Scans = p.Scans
	if err := l.load(); err != nil {
		return err
	}
	return l.adaptPiResources()
}

func (p Pi) read(name string) (Object, error) {
	if p.Dir == "" {
		return Object{}, nil
	}
	return readSettings(filepath.Join(p.Dir, name), name == modelsFile)
}

var (
	// routeSettings hold a key, or decide where one is sent.
	routeSettings = []string{"apiKeys", "httpProxy"}
	// pathSettings name something on the host, and resourceSettings may.
	pathSettings     = []string{"sessionDir", "shellPath", "externalEditor"}
	resourceSettings = []string{"packages", "extensions", "skills", "prompts", "themes"}
)

// dropHostSettings removes what is secret, or means nothing in a container.
func (b *Bridge) dropHostSettings(dir string, shows func(path string) bool) {
	dropped := append(drop(b.Settings, routeSettings...), drop(b.Settings, pathSettings...)...)
	for _, key := range resourceSettings {
		all, kept := b.Settings.list(key), []any{}
		for _, item := range all {
			entry, isText := item.(string)
			name := strings.TrimLeft(cmp.Or(entry, asObject(item).text("source")), "+-!")
			if filepath.IsAbs(name) && shows(name) {
				kept = append(kept, item)
			} else if below, ok := strings.CutPrefix(name, dir+"/"); ok && isText {
				kept = append(kept, strings.TrimSuffix(entry, name)+below)
			} else if !filepath.IsAbs(name) && !hasPassword(name) {
				kept = append(kept, item)
			}
		}
		if len(kept) < len(all) {
			dropped = append(dropped, "the host's paths in "+key)
		}
		if all != nil {
			b.Settings[key] = kept
		}
	}
	if dropped = append(dropped, dropKeys(b.Settings, "")...); len(dropped) > 0 {
		b.leaveOut("from %s: %s", settingsFile, strings.Join(dropped, ", "))
	}
}

var errHasPassword = errors.New("its source has a login in it")

// hasPassword reports whether a package's source is a URL with a login in it.
func hasPassword(source string) bool {
	scheme, rest, _ := strings.Cut(source, "://")
	return strings.Contains(scheme, "http") && strings.Contains(firstSegment(rest), "@")
}
