package repo

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// ReturnSettings gives the host the new remotes and upstreams in the sandbox's own configuration.
func (t *Tree) ReturnSettings() error {
	return t.given.Walk("", func(name string, kind fs.FileMode) error {
		if path.Base(name) != gitdir.Config || !kind.IsRegular() || t.ReadOnly {
			return nil
		}
		p := t.Locate(name)
		if p.Name != gitdir.Config {
			return nil
		}
		err := t.returnSettings(p)
		t.noteOwnSettings(p)
		t.noteOwnSettings(p.Dir.At(gitdir.WorktreeConfig))
		return err
	})
}

func (t *Tree) returnSettings(p Place) error {
	given, err := readSettings(t.given, p.Path)
	own, _ := readSettings(t.Kept, p.Path) // then it has nothing to give
	if err != nil || slices.Equal(given, own) {
		return err
	}
	host, err := gitconfig.Load(t.Home, append(slices.Clone(t.Globals), t.Abs(p.Path))...)
	if err != nil {
		return err
	}
	var lines []string
	for _, s := range gitconfig.Additions(given, own, host.Possible()) {
		add := t.Command(os.DevNull, "config", "--file", t.Abs(p.Path), "--add", s.Key, s.Value)
		if _, err := Output(add, nil); err != nil {
			return fmt.Errorf("set %s in %s: %w", s.Key, t.Describe(p.Path), err)
		}
		t.logAddition(Write{Dir: t.Abs(p.Dir.Path), Name: AddedSetting + s.Key, After: s.Value})
		switch _, subject, name := s.Split(); name {
		case "url":
			lines = append(lines, fmt.Sprintf("the remote %s at %s", subject, s.Value))
		case "merge":
			upstream := own.Get("branch."+subject+".remote") + "/" + strings.TrimPrefix(s.Value, "refs/heads/")
			lines = append(lines, fmt.Sprintf("the upstream %s of the branch %s", upstream, subject))
		}
	}
	if len(lines) == 0 {
		return nil
	}
	t.Notify("the sandbox added to " + t.Describe(p.Path) + ":\n  " + strings.Join(lines, "\n  "))
	return t.Refresh(p.Dir, gitdir.Config)
}

// noteOwnSettings names, once, the settings that the sandbox has changed and the host does not get.
func (t *Tree) noteOwnSettings(p Place) {
	given, _ := readSettings(t.given, p.Path) // then all are its own
	own, err := readSettings(t.Kept, p.Path)
	if err != nil || slices.Equal(given, own) {
		return
	}
	notedName := p.Path + ".noted"
	noted, _ := t.given.ReadFile(notedName) // then none has been
	var keys []string
	for _, s := range slices.Concat(own, given) {
		if !slices.Equal(given.All(s.Key), own.All(s.Key)) && !slices.Contains(keys, s.Key) &&
			!slices.Contains(strings.Split(string(noted), "\n"), s.Key) {
			keys = append(keys, s.Key)
		}
	}
	if len(keys) == 0 {
		return
	}
	_ = t.given.WriteFile(notedName, append(noted, strings.Join(keys, "\n")+"\n"...), 0o644) // or they are named again
	notice := fmt.Sprintf("only this project's sandboxes get these changes to %s: %.300s",
		t.Describe(p.Path), strings.Join(keys, ", "))
	if slices.Contains(keys, "core.sparsecheckout") && own.IsTrue("core.sparsecheckout") {
		notice += "\n" +
			"hint: the checkout is sparse on the host too; there, git sparse-checkout disable brings the files back"
	}
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "submodule.") }) {
		notice += "\nhint: on the host, git submodule init registers the submodules"
	}
	t.Notify(notice)
}
