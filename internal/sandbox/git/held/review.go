package held

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Path returns the host's path for a change.
func (r *Repository) Path(c Change) string { return r.host.Abs(c.Place.Path) }

// Texts returns what a change replaces and what with, for a person to read. One is nil where there is none.
func (r *Repository) Texts(c Change) (before, after []byte) {
	text := func(value string) []byte {
		if value == "" {
			return nil
		}
		return []byte(strings.TrimSuffix(value, "\n") + "\n")
	}
	switch {
	case c.Kind == GoneDir:
		return []byte{}, nil
	case c.Kind == Index:
		var lines []string
		for name := range c.staged {
			lines = append(lines, "staged: "+name)
		}
		slices.Sort(lines)
		return []byte{}, text(strings.Join(lines, "\n"))
	case c.Kind == Own && !isConfig(c.Place), c.Kind == State:
		if c.Kind == State {
			before, _ = r.host.Host.ReadFile(c.Place.Path) // then it is new
		} else if c.Before != "" {
			before, _ = r.host.Kept.ReadFile(c.Place.Path) // then it looks new
			before = append([]byte{}, before...)
		}
		if c.After != "" {
			after, _ = r.files.ReadFile(c.Place.Path) // then it looks empty
			after = append([]byte{}, after...)
		}
		if target, err := r.files.Readlink(c.Place.Path); err == nil {
			after = text("a link to " + target)
		}
		return before, after
	}
	return text(c.Before), text(c.After)
}

// Commits lists, the latest first, the commits that a change of a ref would bring.
func (r *Repository) Commits(c Change) ([]string, error) {
	if c.Kind != Ref || !gitdir.IsID(c.After) {
		return nil, nil
	}
	objects, err := r.files.Sub(path.Join(c.Place.Dir.Common, "objects"))
	if err != nil {
		return nil, err
	}
	defer objects.Close()
	cmd := r.host.Command(r.host.Abs(c.Place.Dir.Path), "--no-replace-objects", "-c", "core.commitGraph=false",
		"rev-list", "--oneline", "--max-count=100", c.After, "--not", "--all")
	cmd.Env = append(cmd.Env, "GIT_ALTERNATE_OBJECT_DIRECTORIES=/proc/self/fd/3", "GIT_ALLOC_LIMIT=1g")
	cmd.ExtraFiles = []*os.File{objects.File()}
	// The sandbox may have left a FIFO there.
	limit := time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() })
	defer limit.Stop()
	out, err := repo.Output(cmd, nil)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' }), err
}

// IsDecisive reports whether a change is to a hook or a configuration, which [Repository.Trust] can give to the host.
func (c Change) IsDecisive() bool {
	return c.Kind == Own && (isConfig(c.Place) || strings.HasPrefix(c.Place.Name, gitdir.Hooks+"/"))
}

// Trust gives the host a hook, or the changed settings, which the user has read and asked for by name.
func (r *Repository) Trust(c Change) error {
	p := c.Place
	if !isConfig(p) {
		if target, err := r.files.Readlink(p.Path); err == nil {
			return fmt.Errorf("%s is a link to %q, and the host's git directory takes no link from a sandbox\n"+
				"hint: discard it, and make the link on the host if you want it", r.host.Describe(p.Path), target)
		}
		if !r.files.Has(p.Path, unix.S_IFREG) {
			return repo.IfPresent(r.host.Host.Unlink(p.Path))
		}
		return r.files.Copy(p.Path, r.host.Host, p.Path)
	}
	before, _ := gitconfig.Parse([]byte(c.Before)) // we wrote it, or it is empty
	after, err := gitconfig.Parse([]byte(c.After))
	if err != nil {
		return fmt.Errorf("the sandbox's %s: %w", r.host.Describe(p.Path), err)
	}
	config := func(args ...string) error {
		args = append([]string{"config", "--file", r.Path(c)}, args...)
		_, err := repo.Output(r.host.Command(os.DevNull, args...), nil)
		return err
	}
	for _, s := range slices.Concat(before, after) {
		if !slices.Equal(before.All(s.Key), after.All(s.Key)) {
			_ = config("--unset-all", "--", s.Key) // the host may not have it
		}
	}
	for _, s := range after {
		if !slices.Equal(before.All(s.Key), after.All(s.Key)) {
			if err := config("--add", "--", s.Key, s.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Staged returns the state that a change of an index gives each path.
func (c Change) Staged() map[string]gitdir.PathState { return c.staged }
