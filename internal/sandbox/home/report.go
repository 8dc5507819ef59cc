package home

import (
	"encoding/json"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
)

// claudeState is there after any run of Claude Code.
const claudeState = ".claude.json"

// loginFiles are where programs keep a login, and whose it is.
var loginFiles = []Login{
	{".pi/agent/auth.json", "pi"},
	{".pi/agent/oauth.json", "pi"},
	{".pi/agent/mcp-auth.json", "pi's MCP servers"},
	{".claude/.credentials.json", "Claude Code"},
	{claudeState, "Claude Code's API key"},
	{".codex/auth.json", "Codex"},
	{".codex/.credentials.json", "Codex's MCP servers"},
	{".git-credentials", "git"},
	{".config/git/credentials", "git"},
	{".config/gh/hosts.yml", "the GitHub CLI"},
	{".netrc", "curl, git and others"},
	{".npmrc", "npm"},
	{".pypirc", "PyPI"},
	{".cargo/credentials.toml", "cargo"},
	{".docker/config.json", "Docker"},
	{".kube/config", "kubectl"},
	{".aws/credentials", "AWS"},
	{".config/gcloud/application_default_credentials.json", "Google Cloud"},
	{".cache/huggingface/token", "Hugging Face"},
	{".ssh/id_rsa", "ssh"},
	{".ssh/id_ecdsa", "ssh"},
	{".ssh/id_ed25519", "ssh"},
}

// Report describes a home. It holds nothing of any file's content.
type Report struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Project is whose home it is, unless the user named it.
	Project     string `json:"project,omitempty"`
	ProjectGone bool   `json:"projectGone,omitempty"`
	// Bytes is the disk space of all that can be read.
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"lastUsed"`
	// UsedBy has the project of each sandbox that is running with the home.
	UsedBy  []string      `json:"usedBy"`
	Logins  []Login       `json:"logins"`
	Startup []StartupFile `json:"startup"`
}

// Login is a file, relative to the home, in which a program keeps a login.
type Login struct {
	Path string `json:"path"`
	Of   string `json:"of"`
}

// StartupFile is a file, relative to the home, that later runs will execute.
type StartupFile struct {
	Path string `json:"path"`
	// ChangedUnder has the projects that were running at its last change.
	ChangedUnder []string `json:"changedUnder"`
}

// Describe reports on a home.
func Describe(name string) (Report, error) {
	r := Report{Name: name, Path: Dir(name), UsedBy: []string{}, Logins: []Login{}, Startup: []StartupFile{}}
	if err := r.readRecords(); err != nil {
		return r, err
	}
	root, err := os.OpenRoot(top(name))
	if err != nil {
		return r, err
	}
	defer root.Close()
	walkIn(root, "files", func(_ *os.Root, info fs.FileInfo) bool {
		r.Bytes += info.Sys().(*syscall.Stat_t).Blocks * 512
		return true
	})
	for _, login := range loginFiles {
		// pi makes an auth.json of {} before anyone logs in.
		if info, err := root.Lstat("files/" + login.Path); err == nil && info.Size() > int64(len("{}\n")) &&
			mayHoldLogin(root, login.Path) {
			r.Logins = append(r.Logins, login)
		}
	}
	return r, nil
}

// mayHoldLogin reports false for a file that is known to have none, or only stored ones. Each has an entry at the top.
func mayHoldLogin(root *os.Root, path string) bool {
	data, _ := readSmall(root, "files/"+path) // then it is no JSON
	var entries map[string]json.RawMessage
	switch {
	case json.Unmarshal(data, &entries) != nil:
		return true
	case path == claudeState:
		return entries["primaryApiKey"] != nil
	}
	for _, entry := range entries {
		if entry[0] == '{' && !intercept.HasStandIn(string(entry)) {
			return true
		}
	}
	return !intercept.HasStandIn(string(data))
}

func (r *Report) readRecords() error {
	held, err := lockExisting(r.Name)
	if err != nil {
		return err
	}
	defer held.Close()
	if info, err := os.Stat(sessionsDir(top(r.Name))); err == nil {
		r.LastUsed = info.ModTime().UTC()
	}
	p, err := readProject(top(r.Name))
	if err != nil {
		return err
	}
	r.Project, r.ProjectGone = p.Path, p.isGone()
	l, err := updateLedger(top(r.Name), "")
	if err != nil {
		return err
	}
	for _, file := range startupFiles {
		if c, ok := l[file]; ok {
			r.Startup = append(r.Startup, StartupFile{file, append([]string{}, c.Projects...)})
		}
	}
	sessions, err := readSessions(top(r.Name))
	if err != nil {
		return err
	}
	users, err := projectsOf(sessions)
	r.UsedBy = append(r.UsedBy, users...)
	return err
}
