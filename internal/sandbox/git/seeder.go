package git

import (
	"context"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	// hostMark ends a line that follows the host. git drops it when it sets the key.
	hostMark = " # follows the host\n"

	userSection      = "[user]\n"
	includeSettings  = "[include] path = " + settingsFile + "\n"
	includeOverrides = "[include] path = " + overridesFile + "\n"
)

// Seeder is the resource that leads ~/.gitconfig, which a git of any prefix reads,
// to the settings. The identity is there too, since git config --global follows no include.
type Seeder struct {
	store.Base
	identity gitconfig.Settings
	// keepIdentity says that this one is not for the home's other sandboxes.
	keepIdentity bool
	// isPlain says that the user has no settings, so that a home needs no file of ours.
	isPlain bool
	// keys has what the plan found in the user's hooks, since a plan may write nothing.
	keys repo.KeySearch
}

// Kind implements [store.Resource].
func (*Seeder) Kind() string { return "git-identity" }

// Attach implements [store.Resource].
func (s *Seeder) Attach(_ context.Context, _ *store.Run, pid int) error {
	s.keys.Save()
	home := seed.Place{Root: "/", Home: spec.SandboxHome}
	if err := home.Edit(pid, ".gitconfig", s.merge); err != nil {
		logrus.Debugf("git's settings are in /etc/gitconfig alone: ~/.gitconfig: %v", err)
	}
	return nil
}

// merge puts our lines at the top of a home's configuration, where all else overrides them.
func (s *Seeder) merge(text string) string {
	if text == "" && s.isPlain {
		return ""
	}
	var own, identity string
	for line := range strings.Lines(text) {
		switch {
		case strings.HasSuffix(line, hostMark):
			identity += line
		case line != includeSettings && line != includeOverrides:
			own += line
		}
	}
	if !s.keepIdentity {
		identity = ""
		set, _ := gitconfig.Parse([]byte(own)) // then git says what is wrong
		for _, setting := range s.identity {
			if set.Get(setting.Key) == "" {
				line := strings.TrimPrefix(string(gitconfig.Settings{setting}.Format()), userSection)
				identity += strings.TrimSuffix(line, "\n") + hostMark
			}
		}
	}
	// What the sandbox has set in our section moves behind the overrides.
	if rest, ok := strings.CutPrefix(own, userSection); ok && (rest == "" || rest[0] == '[') {
		own = rest
	}
	return includeSettings + userSection + identity + includeOverrides + own
}

// IsSeeded reports whether a home's configuration has only our lines, a name and an address. That runs nothing.
func IsSeeded(text string) bool {
	for line := range strings.Lines(text) {
		isIdentity := strings.HasPrefix(line, "\tname = ") || strings.HasPrefix(line, "\temail = ")
		if !isIdentity && line != userSection && line != includeSettings && line != includeOverrides {
			return false
		}
	}
	return true
}
