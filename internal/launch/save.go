package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/host/mirrors"
	"github.com/aisb-runtime/aisb-runtime/internal/host/tomledit"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// SaveRules adds allow rules to a project's table in the user's configuration. It returns the directory that the
// table is for, and the file. It changes nothing unless they would hold in the project's next run.
func SaveRules(project string, rules spec.RuleList) (dir, path string, err error) {
	dir = inCheckout(project) // whose table holds in all its worktrees
	if checkSavable(dir) != nil {
		dir = project
	}
	if err := checkSavable(dir); err != nil {
		return "", "", err
	}
	path = host.UserConfigFile()
	if err := saveRules(path, dir, project, rules); err != nil {
		return "", "", fmt.Errorf("the rule was not saved: %w", err)
	}
	return dir, path, nil
}

// ConfiguredAllow returns the allow rules that the next sandbox of a project, or of none,
// gets from the configuration, and the files that make that up.
func ConfiguredAllow(project string) (rules []rule.Rule, paths []string, err error) {
	config, err := host.ReadConfigFiles()
	if err != nil {
		return nil, nil, err
	}
	for _, f := range config {
		paths = append(paths, f.Path)
	}
	p, err := nextPolicy(config, project)
	return p.Allow, paths, err
}

func checkSavable(project string) error {
	switch {
	case files.Within(files.Real(host.Home()), project):
		return fmt.Errorf("%s is no project: it is or holds the home directory\n"+
			"hint: change to the project's own directory first", project)
	case !utf8.ValidString(project), strings.ContainsFunc(project, unicode.IsControl):
		return fmt.Errorf("the path %q is not plain text, so it cannot name a table\nhint: rename the directory", project)
	}
	return nil
}

func saveRules(path, dir, project string, rules spec.RuleList) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	lock, err := files.Lock(filepath.Dir(path), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	config, err := host.ReadConfigFiles()
	if err != nil {
		return err
	}
	if len(config) == 0 || config[len(config)-1].Path != path {
		config = append(config, host.PolicyFile{Path: path})
	}
	own := &config[len(config)-1]
	before := string(own.Data)
	after, err := withRules(*own, dir, files.Real(host.Home()), rules.Items)
	if err != nil {
		return err
	}
	own.Data = []byte(after)
	if err := checkSaved(config, project, rules.Allow); err != nil || after == before {
		return err
	}
	return writeConfig(path, own.Data)
}

// withRules returns the text of a file whose table for a project allows the items too.
func withRules(f host.PolicyFile, project, home string, items []string) (string, error) {
	parsed, err := spec.ParseFile(f.Path, f.Data)
	if err != nil {
		return "", err
	}
	text := strings.TrimPrefix(string(f.Data), "\ufeff")
	bom := string(f.Data[:len(f.Data)-len(text)])
	d, err := tomledit.Parse(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.Path, err)
	}
	table, allow := tomledit.Key{spec.ProjectKey, parsed.ProjectName(project, home)}, "allow"
	keys, _ := tomledit.Get[map[string]any](d, table)
	for name := range keys {
		if strings.EqualFold(name, allow) {
			allow = name
		}
	}
	for _, item := range items {
		listed, _ := d.List(table.And(allow))
		single, _ := keys[allow].(string)
		if !slices.ContainsFunc(append(listed, single), func(other string) bool { return isSameRule(item, other) }) {
			d.Append(table.And(allow), item)
		}
	}
	if text, err = d.Text(); err != nil {
		return "", fmt.Errorf("%s: %w", f.Path, err)
	}
	return bom + text, nil
}

// isSameRule reports whether two items differ at most in their spelling.
func isSameRule(a, b string) bool {
	first, errFirst := rule.Parse(a)
	second, errSecond := rule.Parse(b)
	return a == b || errFirst == nil && errSecond == nil && first == second
}

// nextPolicy returns that of a sandbox which starts in a project under config, with no flags.
func nextPolicy(config []host.PolicyFile, project string) (spec.Policy, error) {
	h, err := host.Probe()
	if err != nil {
		return spec.Policy{}, err
	}
	src := spec.Sources{Dir: project, Real: files.Real, InCheckout: inCheckout}
	src.Registries = mirrors.Finders(project, h.Home)
	// Policy in this shell's variables is not the next run's, but a preset may need its proxy.
	src.Environ = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "AISB_") })
	if src.Config, err = host.ParsePolicyFiles(config...); err != nil {
		return spec.Policy{}, err
	}
	p, _, err := spec.Resolve(spec.DoorSandbox, src, h)
	return p, err
}

// checkSaved fails unless a sandbox of the project would start under config, and have the rules.
func checkSaved(config []host.PolicyFile, project string, rules []rule.Rule) error {
	p, err := nextPolicy(config, project)
	if p.Net != "" && p.Net != spec.NetAllow {
		return fmt.Errorf("the configuration sets net to %s, so it would not hold\n"+
			"hint: write net = \"allow\" under [project.%q], or in the profile that is in force", p.Net, project)
	}
	if err != nil {
		return err
	}
	for _, r := range rules {
		if !slices.Contains(p.Allow, r) {
			return errors.New("the configuration would not apply it to this project\nhint: see what inspect shows here")
		}
		if i := slices.IndexFunc(p.Deny, func(d rule.Rule) bool { return d.Overrules(r) }); i >= 0 {
			return fmt.Errorf("the configuration's rule deny %s would still refuse %s\nhint: take that out first", p.Deny[i], r)
		}
	}
	return nil
}

// writeConfig replaces a file in one step, unless it is a link. Its target may lie in a running
// sandbox's project, where a mount keeps it read-only, and that mount would go with the old file.
func writeConfig(path string, data []byte) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return files.Replace(path, data, 0o600)
	} else if err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return fmt.Errorf("%w\nhint: make it writable, or add the rule where the file comes from", err)
	}
	defer f.Close()
	if info.Mode().IsRegular() {
		return files.Replace(path, data, info.Mode().Perm())
	}
	// The text only grows. Room is claimed first, so that a full disk leaves the old one whole.
	err = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(data)))
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return &os.PathError{Op: "fallocate", Path: path, Err: err}
	}
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Sync()
}
