package checkpoint

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// additions returns the settings and the git directories that some writes gave the host, and that it still has.
func additions(writes []repo.Write) (changes []GitChange) {
	for _, w := range writes {
		c := GitChange{Dir: w.Dir, Part: NewDir, After: identify(w.Dir)}
		if key, ok := strings.CutPrefix(w.Name, repo.AddedSetting); ok {
			c = GitChange{Dir: w.Dir, Part: Setting, Name: key, After: w.After}
		} else if w.Name != repo.AddedDir {
			continue
		}
		if files.Exists(c.Dir) && !slices.Contains(changes, c) {
			changes = append(changes, c)
		}
	}
	return changes
}

// Amend adds to a checkpoint that [Store.Keep] took the additions, which could not be foreseen.
func Amend(c *Checkpoint, writes []repo.Write) error {
	added := additions(writes)
	if len(added) == 0 {
		return nil
	}
	s, err := Open(c.Project)
	if err != nil {
		return err
	}
	defer s.Close()
	git, err := readJSON[[]GitChange](s, c.Git)
	if err != nil {
		return err
	}
	if c.Git, err = putJSON(s, append(git, added...)); err != nil {
		return err
	}
	c.Count += len(added)
	return s.save(c)
}

func (g *gitDir) configPath() string { return g.Abs(path.Join(g.dir.Common, gitdir.Config)) }

// readSettings has the values of each key, one on a line.
func (g *gitDir) readSettings() (map[string]string, error) {
	settings, err := gitconfig.ReadFile(g.configPath())
	values := map[string]string{}
	for _, s := range settings {
		values[s.Key] = strings.Join(settings.All(s.Key), "\n")
	}
	return values, err
}

// isEdited reports whether a remote or an upstream has changed since. Half of one would be of no use.
func isEdited(c GitChange, group []GitChange, now map[string]string) bool {
	section := func(key string) string { return strings.TrimSuffix(key, path.Ext(key)) }
	return slices.ContainsFunc(group, func(other GitChange) bool {
		value := now[other.Name]
		return section(other.Name) == section(c.Name) && value != other.After && value != other.Before
	})
}

func (g *gitDir) setSettings(changes []GitChange) error {
	config := func(args ...string) error {
		_, err := repo.Output(g.Command(os.DevNull, append([]string{"config", "--file", g.configPath()}, args...)...), nil)
		return err
	}
	for _, c := range changes {
		if c.Before != "" {
			if err := config("--unset-all", "--", c.Name); err != nil {
				return err
			}
		}
		for value := range strings.Lines(c.After) {
			if err := config("--add", "--", c.Name, strings.TrimSuffix(value, "\n")); err != nil {
				return err
			}
		}
	}
	return nil
}
