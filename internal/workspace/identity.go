package workspace

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/files"
)

// systemGit is not looked up on PATH, which may lead into a project.
const systemGit = "/usr/bin/git"

// askIdentity starts to ask git who the user is, and returns a way to wait for
// a configuration with that name and address alone. As the sandbox's
// /etc/gitconfig it follows the host on every run, and yields to the home's own.
func (w *Workspace) askIdentity() func() string {
	xdg := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), w.Host.Home+"/.config")
	if !slices.ContainsFunc([]string{os.Getenv("GIT_CONFIG_GLOBAL"), w.Host.Home + "/.gitconfig", xdg + "/git/config"}, files.Exists) {
		return func() string { return "" }
	}
	answer := make(chan string, 1)
	go func() {
		// git looks at the project's repository, where a run may have left a FIFO.
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		git := exec.CommandContext(ctx, systemGit, "config", "--global", "--includes", "--null", "--get-regexp", `^user\.(name|email)$`)
		git.Dir = w.Layout.Dir // for includeIf
		out, _ := git.Output() // with no git or no identity, there is none inside either
		answer <- identityConfig(string(out))
	}()
	return func() string { return <-answer }
}

func identityConfig(listing string) (config string) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	for entry := range strings.SplitSeq(listing, "\x00") {
		if key, value, ok := strings.Cut(entry, "\n"); ok {
			config += "[user]\n\t" + strings.TrimPrefix(key, "user.") + ` = "` + escape.Replace(value) + "\"\n"
		}
	}
	return config
}
