package gitconfig

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Config is a configuration with the files that it includes. Conditions are left
// for the git inside to weigh, since they differ by repository and by branch.
type Config struct {
	Settings     Settings
	Conditionals []Conditional
	// Sources are the files that it came from, or would if they existed.
	Sources []string
}

// Conditional is what an includeIf brings.
type Conditional struct {
	Condition string
	Config
}

// Load reads files one after another. One that does not exist is empty. home is
// what ~ stands for.
func Load(home string, paths ...string) (c Config, err error) {
	for _, file := range paths {
		if err := c.include(home, file, 0); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *Config) include(home, file string, depth int) error {
	const maxDepth = 10 // as in git
	if depth > maxDepth {
		return fmt.Errorf("%s: it includes itself", file)
	}
	c.Sources = append(c.Sources, file)
	settings, err := ReadFile(file)
	if err != nil {
		return err
	}
	dir := file[:strings.LastIndex(file, "/")+1]
	for _, s := range settings {
		section, condition, name := s.Split()
		switch {
		case s.Key == "include.path":
			err = c.include(home, Expand(s.Value, home, dir), depth+1)
		case section == "includeif" && name == "path":
			inner := Conditional{Condition: anchor(condition, home, file)}
			err = inner.include(home, Expand(s.Value, home, dir), depth+1)
			c.Conditionals, c.Sources = append(c.Conditionals, inner), append(c.Sources, inner.Sources...)
		default:
			c.Set(s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Set adds a setting. Conditionals are written last, so it takes from the earlier
// ones what it would have overridden.
func (c *Config) Set(s Setting) {
	c.Settings = append(c.Settings, s)
	for i := range c.Conditionals {
		inner := &c.Conditionals[i]
		inner.Settings = slices.DeleteFunc(inner.Settings, func(earlier Setting) bool { return earlier.Key == s.Key })
	}
}

// ReadFile reads one file, and follows no include.
func ReadFile(file string) (Settings, error) {
	f, err := os.OpenFile(file, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if safefs.IsAbsent(err) && !errors.Is(err, unix.ELOOP) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() && file != os.DevNull {
		return nil, fmt.Errorf("%s: it is not a regular file", file)
	}
	text, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if err != nil {
		return nil, err
	}
	settings, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return settings, nil
}

// Expand makes a path absolute. It leaves ".." alone, since what precedes that may be a link.
func Expand(value, home, dir string) string {
	if rest, ok := strings.CutPrefix(value, "~/"); ok {
		return home + "/" + rest
	}
	if path.IsAbs(value) {
		return value
	}
	return strings.TrimSuffix(dir, "/") + "/" + value
}

// anchor rewrites a condition that depends on the home, or on where its file is.
func anchor(condition, home, file string) string {
	kind, pattern, _ := strings.Cut(condition, ":")
	if !strings.HasPrefix(kind, "gitdir") {
		return condition
	}
	if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
		pattern = home + "/" + rest
	}
	if rest, ok := strings.CutPrefix(pattern, "./"); ok {
		pattern = path.Dir(files.Real(file)) + "/" + rest
	}
	// A sandbox knows the project by its real path alone.
	if dir := literalDir(pattern); dir != "" {
		pattern = files.Real(dir) + pattern[len(dir):]
	}
	return kind + ":" + pattern
}

// literalDir returns the directory in which all matches of an absolute pattern lie, or "".
func literalDir(pattern string) string {
	if !path.IsAbs(pattern) {
		return ""
	}
	literal := pattern[:strings.IndexAny(pattern+"*", `*?[\`)]
	return literal[:strings.LastIndex(literal, "/")]
}

// For leaves out the conditionals that hold only for repositories far from some directories.
func (c Config) For(dirs ...string) Config {
	c.Conditionals = slices.DeleteFunc(slices.Clone(c.Conditionals), func(inner Conditional) bool {
		kind, pattern, _ := strings.Cut(inner.Condition, ":")
		top := strings.ToLower(literalDir(pattern))
		return strings.HasPrefix(kind, "gitdir") && top != "" && !slices.ContainsFunc(dirs, func(dir string) bool {
			return dir != "" && (files.Within(strings.ToLower(dir), top) || files.Within(top, strings.ToLower(dir)))
		})
	})
	return c
}

// Then returns the configuration followed by another.
func (c Config) Then(later Config) Config {
	both := c.Map(slices.Clone)
	for _, s := range later.Settings {
		both.Set(s)
	}
	both.Conditionals = append(both.Conditionals, later.Conditionals...)
	return both
}

// Values returns those that a key may have, depending on the conditions.
func (c Config) Values(key string) (values []string) {
	if all := c.Settings.byKey()[key]; len(all) > 0 {
		values = all[len(all)-1:]
	}
	for _, inner := range c.Conditionals {
		values = append(values, inner.Values(key)...)
	}
	return values
}

// Possible returns the settings that hold under any condition.
func (c Config) Possible() Settings {
	all := slices.Clone(c.Settings)
	for _, inner := range c.Conditionals {
		all = append(all, inner.Possible()...)
	}
	return all
}

// Map returns the configuration with the settings of each of its parts changed by f.
func (c Config) Map(f func(Settings) Settings) Config {
	mapped := Config{Settings: f(c.Settings)}
	for _, inner := range c.Conditionals {
		mapped.Conditionals = append(mapped.Conditionals, Conditional{inner.Condition, inner.Map(f)})
	}
	return mapped
}

// Files writes the configuration as a file of the given name, and the files that
// this includes from the same directory.
func (c Config) Files(name string) map[string][]byte {
	written, settings := map[string][]byte{}, slices.Clone(c.Settings)
	for i, inner := range c.Conditionals {
		if len(inner.Possible()) == 0 {
			continue
		}
		file := fmt.Sprint(name, ".if", i)
		maps.Copy(written, inner.Files(file))
		settings = append(settings, Setting{"includeif." + inner.Condition + ".path", file})
	}
	written[name] = settings.Format()
	return written
}

// Merge brings into own what has changed from base to latest, key by key.
func Merge(base, latest, own Settings) Settings {
	before, after := base.byKey(), latest.byKey()
	changed := func(s Setting) bool { return !slices.Equal(before[s.Key], after[s.Key]) }
	merged := slices.DeleteFunc(slices.Clone(own), changed)
	for _, s := range latest {
		if changed(s) {
			merged = append(merged, s)
		}
	}
	return merged
}

func (c Settings) byKey() map[string][]string {
	values := map[string][]string{}
	for _, s := range c {
		values[s.Key] = append(values[s.Key], s.Value)
	}
	return values
}
