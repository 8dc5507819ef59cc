package git

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// A sandbox has the user's settings in settingsFile. overridesFile has those that
// must beat the identity in ~/.gitconfig, which other projects' sandboxes share.
const (
	settingsFile   = "/etc/git/config"
	overridesFile  = "/etc/git/overrides"
	ignoreFile     = "/etc/git/ignore"
	attributesFile = "/etc/git/attributes"

	// SystemConfig is an /etc/gitconfig for a git that has no ~/.gitconfig of ours.
	SystemConfig = "[include]\n\tpath = " + settingsFile + "\n\tpath = " + overridesFile + "\n"
)

func configHome(home string) string { return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") }

func usualFiles(home string) []string {
	return []string{"/etc/gitconfig", home + "/.config/git/config", home + "/.gitconfig"}
}

// globalFiles returns the files that the user's git reads before a repository's, in order.
func globalFiles(home, program string) (found []string) {
	system := "/etc/gitconfig"
	if prefix := filepath.Dir(filepath.Dir(files.Real(program))); program != "" && prefix != "/usr" && prefix != "/" {
		system = prefix + "/etc/gitconfig"
	}
	if !(gitconfig.Settings{{Key: "off", Value: cmp.Or(os.Getenv("GIT_CONFIG_NOSYSTEM"), "0")}}).IsTrue("off") {
		found = append(found, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), system))
	}
	if named := os.Getenv("GIT_CONFIG_GLOBAL"); named != "" {
		found = append(found, named)
	} else {
		found = append(found, configHome(home)+"/git/config", home+"/.gitconfig")
	}
	for i, file := range found {
		found[i], _ = filepath.Abs(file) // without a working directory there is no project either
	}
	return reachable(found)
}

// reachable leaves out the files in directories that we may not enter, as git does.
func reachable(paths []string) []string {
	return slices.DeleteFunc(paths, func(file string) bool {
		_, err := os.Lstat(file)
		return errors.Is(err, fs.ErrPermission)
	})
}

// loadGlobals names the ignore and attributes files that git finds by itself.
func loadGlobals(home string, paths []string) (gitconfig.Config, error) {
	config, err := gitconfig.Load(home, paths...)
	for _, usual := range []gitconfig.Setting{
		{Key: gitconfig.ExcludesFile, Value: configHome(home) + "/git/ignore"},
		{Key: gitconfig.AttributesFile, Value: configHome(home) + "/git/attributes"},
	} {
		if files.Exists(usual.Value) {
			config.Settings = slices.Insert(config.Settings, 0, usual)
		}
	}
	return config, err
}

// Settings are the user's git settings, as a sandbox has them. The keys of its maps are paths inside.
type Settings struct {
	// Files has the text of each, and Executable names some of them.
	Files      map[string]string
	Executable []string
	// Links has the target of each, and Mounts the host's path.
	Links, Mounts map[string]string
	Seeder        *Seeder
	Warnings      []string
}

// Identity returns the settings for a sandbox with no project: the user's name and address alone.
func Identity(home string) (Settings, error) {
	global, err := loadGlobals(home, globalFiles(home, repo.FindProgram()))
	if err != nil {
		return Settings{}, unreadable(err)
	}
	s := newSettings(gitconfig.Config{Settings: identityOf(global.Settings)})
	s.Seeder.isPlain = len(s.Seeder.identity) == 0
	return s, nil
}

func identityOf(settings gitconfig.Settings) (identity gitconfig.Settings) {
	for _, key := range []string{"user.email", "user.name"} {
		if value := settings.Get(key); value != "" {
			identity = append(identity, gitconfig.Setting{Key: key, Value: value})
		}
	}
	return identity
}

func newSettings(config gitconfig.Config) Settings {
	s := Settings{
		Files: map[string]string{settingsFile: string(config.Settings.Format())},
		Links: map[string]string{}, Mounts: map[string]string{},
		Seeder: &Seeder{identity: identityOf(config.Settings), keys: newKeySearch()},
	}
	overrides := gitconfig.Config{Conditionals: config.Conditionals}
	// That variable is how direnv gives a project an identity of its own.
	if os.Getenv("GIT_CONFIG_GLOBAL") != "" {
		overrides.Settings, s.Seeder.keepIdentity = s.Seeder.identity, true
	}
	for name, text := range overrides.Files(path.Base(overridesFile)) {
		s.Files[path.Join(path.Dir(overridesFile), name)] = string(text)
	}
	return s
}

// Settings returns the settings for a sandbox in the project, with the files that they name.
func (p *Project) Settings() (Settings, error) {
	c := &p.Context
	config := p.global.Map(c.Translator().Global)
	config.Settings = slices.Concat(config.Settings, p.safeByLink(), gitconfig.Forced)
	if len(c.Masks) > 0 {
		config.Settings = slices.Concat(maskSettings, config.Settings)
	}
	s := newSettings(config)
	s.Seeder.isPlain = len(c.Masks) == 0 && p.hasNoUserSettings()
	// keys has the setting that names each file inside.
	keys := map[string]string{ignoreFile: gitconfig.ExcludesFile, attributesFile: gitconfig.AttributesFile}
	for _, setting := range slices.Concat(p.global.Possible(), p.locals) {
		source := c.Translator().Outside(setting.Value)
		if source == "" || !slices.Contains(gitconfig.PathKeys, setting.Key) {
			continue
		}
		areHooks := setting.Key == gitconfig.HooksPath || setting.Key == gitconfig.TemplateDir
		if err := s.copy(c.Originals(source, gitconfig.CopiesDir+source), areHooks); err != nil {
			return s, unreadable(err)
		}
		keys[gitconfig.CopiesDir+source] = setting.Key
		if setting.Key == gitconfig.TemplateDir { // which may have a configuration, with credentials
			delete(s.Files, gitconfig.CopiesDir+source+"/config")
		}
	}
	lines := p.maskLines()
	for name, key := range keys {
		if lines[key] != "" && s.Links[name]+s.Mounts[name] == "" {
			s.Files[name] += lines[key] + "\n"
		}
	}
	return s, nil
}

// LeftOut returns a warning if the sandbox lacks settings of the user's that its hooks or commands may rely on.
func (p *Project) LeftOut() []string {
	names := gitconfig.LeftOut(p.global.Settings)
	if len(names) == 0 || len(p.Repositories) == 0 {
		return nil
	}
	return []string{"these of your git settings are left out, since they may hold a key: " + strings.Join(names, ", ") +
		"\nhint: if a hook needs one, set it inside with git config --global; the project's home keeps that"}
}

// hasNoUserSettings reports whether /etc/gitconfig is all that the user's git reads.
func (p *Project) hasNoUserSettings() bool {
	isOther := func(file string) bool { return file != "/etc/gitconfig" && files.Exists(file) }
	return slices.Contains(p.Context.Globals, "/etc/gitconfig") && !slices.ContainsFunc(p.Context.Globals, isOther) &&
		p.global.Settings.Get(gitconfig.ExcludesFile)+p.global.Settings.Get(gitconfig.AttributesFile) == ""
}

func (s *Settings) copy(originals map[string]repo.Original, areHooks bool) error {
	for _, name := range slices.Sorted(maps.Keys(originals)) {
		o := originals[name]
		if o.IsLink {
			s.Links[name] = o.Source
			continue
		}
		text, isCopied, err := readOriginal(o.Source, areHooks)
		switch {
		case err != nil:
			return err
		case !isCopied:
			s.Mounts[name] = o.Source
			continue
		case o.Mode&0o100 != 0:
			s.Executable = append(s.Executable, name)
		}
		if areHooks {
			text = s.Seeder.keys.WithoutKeys(o.Source, text, func(warning string) { s.Warnings = append(s.Warnings, warning) })
		}
		s.Files[name] = string(text)
	}
	return nil
}

// readOriginal reads a file of which each run gets a copy. A large one is mounted
// instead, unless it is the text of a hook, which must be searched for keys.
func readOriginal(file string, isHook bool) (text []byte, isCopied bool, err error) {
	f, err := os.Open(file)
	if err != nil {
		return nil, false, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
	case info.Size() <= repo.LargeFile:
		text, err = repo.ReadAll(f)
	case isHook:
		text, err = repo.ReadHook(f)
	}
	return text, text != nil, err
}
