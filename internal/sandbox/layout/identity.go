package layout

import (
	"cmp"
	"context"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/aisb-runtime/aisb-runtime/internal/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/store"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

const (
	userSection = "[user]\n"
	// hostMark ends a line that follows the host. git drops it when it sets the key.
	hostMark = " # follows the host\n"
)

// askIdentity starts to ask git who the user is, and returns a way to wait for
// a configuration with that name and address alone.
func (s *Sandbox) askIdentity() func() string {
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), s.Host.Home+"/.config")
	if !slices.ContainsFunc([]string{os.Getenv("GIT_CONFIG_GLOBAL"), s.Host.Home + "/.gitconfig", xdg + "/git/config"}, files.Exists) {
		return func() string { return "" }
	}
	answer := make(chan string, 1)
	go func() {
		// git looks at the project's repository, where a run may have left a FIFO.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		git := exec.CommandContext(ctx, gitdir.Program(), "config", "--global", "--includes", "--null", "--get-regexp", `^user\.(name|email)$`)
		out, _ := git.Output() // with no git or no identity, there is none inside either
		answer <- identityConfig(string(out))
	}()
	return sync.OnceValue(func() string { return <-answer })
}

func identityConfig(listing string) (config string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	values := map[string]string{} // the last one counts
	for entry := range strings.SplitSeq(listing, "\x00") {
		if key, value, ok := strings.Cut(entry, "\n"); ok {
			values[strings.TrimPrefix(key, "user.")] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		config += "\t" + key + ` = "` + escape.Replace(values[key]) + `"` + hostMark
	}
	if config == "" {
		return ""
	}
	return userSection + config
}

// identitySeeder is the resource that puts the identity in ~/.gitconfig, which a git of any prefix reads.
type identitySeeder struct {
	store.Base
	config string
}

func (*identitySeeder) Kind() string { return "git-identity" }

func (s *identitySeeder) Attach(_ context.Context, _ *store.Run, pid int) error {
	home := seed.Place{Root: "/", Home: spec.SandboxHome}
	if err := home.Edit(pid, ".gitconfig", func(own string) string { return mergeIdentity(own, s.config) }); err != nil {
		logrus.Debugf("the git identity is in /etc/gitconfig alone: ~/.gitconfig: %v", err)
	}
	return nil
}

// mergeIdentity updates the marked lines of a home's configuration, and adds
// those that it lacks at the top, where all else overrides them.
func mergeIdentity(own, identity string) string {
	hosts := map[string]string{}
	for line := range strings.Lines(strings.TrimPrefix(identity, userSection)) {
		hosts[keyOf(line)] = line
	}
	var merged strings.Builder
	var inUser bool
	for line := range strings.Lines(own) {
		setting := line
		if section, rest, _ := strings.Cut(strings.TrimSpace(line), "]"); strings.HasPrefix(section, "[") {
			inUser, setting = strings.EqualFold(section, "[user"), rest
		}
		if key := keyOf(setting); inUser {
			if setting == line && strings.HasSuffix(line, hostMark) {
				line = hosts[key]
			}
			delete(hosts, key)
		}
		merged.WriteString(line)
	}
	if len(hosts) == 0 {
		return merged.String()
	}
	return userSection + hosts["email"] + hosts["name"] + strings.TrimPrefix(merged.String(), userSection)
}

func keyOf(line string) string {
	key, _, _ := strings.Cut(line, "=")
	return strings.ToLower(strings.TrimSpace(key))
}
