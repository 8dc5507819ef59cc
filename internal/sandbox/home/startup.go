package home

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git"
)

// startupFiles make a shell, git or pi run something in every later run.
var startupFiles = []string{
	".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases",
	".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout", ".config/fish/config.fish", ".config/fish/conf.d",
	".gitconfig", ".config/git/config",
	".pi/agent/extensions", ".pi/agent/mcp.json", piSettings,
}

const (
	ledgerVersion = 1
	piSettings    = ".pi/agent/settings.json"
	// These bound the work that a sandbox can add to every later start.
	maxEntries  = 1000
	maxSettings = 1 << 20
)

// ledger records, for each start-up file that exists, who last changed it.
type ledger map[string]change

type storedLedger struct {
	Version int    `json:"version"`
	Files   ledger `json:"files"`
}

type change struct {
	Stamp string `json:"stamp"`
	// Projects were running when the change was made. None means the host.
	Projects []string `json:"projects,omitempty"`
}

// updateLedger attributes each change since the last call to the sessions of that
// time, but for the one whose mark is at except. It then forgets the sessions that
// have ended. It needs the home's lock.
func updateLedger(top, except string) (ledger, error) {
	sessions, err := readSessions(top)
	if err != nil {
		return nil, err
	}
	suspects := sync.OnceValues(func() ([]string, error) { // most often nothing has changed
		others := slices.DeleteFunc(slices.Clone(sessions), func(m mark) bool { return m.path == except })
		projects, err := projectsOf(others)
		return slices.Compact(projects), err
	})
	path := filepath.Join(top, "startup.json")
	stored, _ := files.ReadJSON[storedLedger](path) // without one, all that exists is new
	old, now := stored.Files, ledger{}
	for file, stamp := range stamps(filesDir(top)) {
		// Seeding and the user's own edits may keep what a project put there.
		now[file] = change{stamp, old[file].Projects}
		if stamp == old[file].Stamp {
			continue
		}
		if projects, err := suspects(); err != nil {
			return nil, err
		} else if len(projects) > 0 {
			now[file] = change{stamp, projects}
		}
	}
	if !maps.EqualFunc(old, now, func(a, b change) bool { return a.Stamp == b.Stamp }) {
		files.RemovePartial(top, filepath.Base(path))
		if err := files.WriteJSON(path, storedLedger{ledgerVersion, now}); err != nil {
			return nil, err
		}
	}
	for _, v := range sessions {
		if !v.live {
			err = errors.Join(err, os.Remove(v.path))
		}
	}
	return now, err
}

func (l ledger) warnings(name, project string) (warnings []string) {
	changed := map[string][]string{}
	for _, file := range startupFiles {
		for _, other := range l[file].Projects {
			if other != project {
				changed[other] = append(changed[other], "~/"+file)
			}
		}
	}
	for _, other := range slices.Sorted(maps.Keys(changed)) {
		warnings = append(warnings, fmt.Sprintf(
			"home %s: start-up files were last changed under another project, %s: %s\n"+
				"hint: read them in %s, or drop --home-volume, so that each project has its own",
			name, other, strings.Join(changed[other], ", "), Dir(name)))
	}
	return warnings
}

// stamps returns, for each start-up file that exists, a text that changes when
// it does. One that cannot be examined gets a new stamp every time.
func stamps(dir string) map[string]string {
	all := map[string]string{}
	root, rootErr := os.OpenRoot(dir)
	if rootErr == nil {
		defer root.Close()
	}
	for _, file := range startupFiles {
		var facts []string
		err := rootErr
		if err == nil {
			facts, err = examine(root, file)
		}
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		case err != nil:
			all[file] = rand.Text()
		case len(facts) > 0:
			slices.Sort(facts)
			all[file] = fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(facts, "\x00"))))
		}
	}
	return all
}

func examine(root *os.Root, file string) (facts []string, err error) {
	if file == piSettings {
		return examineSettings(root)
	}
	if file == ".gitconfig" && isSeeded(root, file) {
		return nil, nil
	}
	info, err := root.Stat(file)
	if err != nil {
		return nil, err
	}
	// A sandbox can set a file's mtime, but not its ctime.
	note := func(_ *os.Root, info fs.FileInfo) bool {
		stat := info.Sys().(*syscall.Stat_t)
		facts = append(facts, fmt.Sprint(info.Name(), stat.Ino, stat.Size, stat.Ctim))
		return len(facts) <= maxEntries && info.Mode()&fs.ModeSymlink == 0
	}
	if !info.IsDir() {
		note(root, info)
	} else if !walkIn(root, file, note) {
		return nil, errors.New("too large to follow, or holds a link")
	}
	return facts, nil
}

func isSeeded(root *os.Root, file string) bool {
	data, err := readSmall(root, file)
	return err == nil && git.IsSeeded(string(data))
}

func readSmall(root *os.Root, file string) ([]byte, error) {
	f, err := root.OpenFile(file, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSettings {
		return nil, errors.New("not a small file")
	}
	return io.ReadAll(io.LimitReader(f, maxSettings))
}

// examineSettings looks only at the settings that load code, since pi rewrites
// the file for many other reasons.
func examineSettings(root *os.Root) (facts []string, err error) {
	data, err := readSmall(root, piSettings)
	if err != nil {
		return nil, err
	}
	var settings map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &settings); err != nil {
		return nil, err
	}
	for _, key := range []string{"extensions", "packages", "shellPath", "shellCommandPrefix", "npmCommand"} {
		var value bytes.Buffer
		if json.Compact(&value, settings[key]) == nil {
			facts = append(facts, key+value.String())
		}
	}
	return facts, nil
}
