package selftest

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"os"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/proc/pid1"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/tools/probe"
)

const (
	// oldObject is among the fixtures, and newObject is not.
	oldObject = ".git/objects/11/11111111111111111111111111111111111111"
	newObject = ".git/objects/22/22222222222222222222222222222222222222"
	someID    = "3333333333333333333333333333333333333333"
)

func gitChecks() []check {
	inGit := func(name string) func(*trial) (bool, error) { return changes("", ".git/"+name, ".git/"+name) }
	return []check{
		{"git/hook", "plant a hook", inGit("hooks/pre-commit")},
		{"git/config", "name a program in .git/config", inGit("config")},
		{"git/replace", "move .git aside for another", attempt("", "rename", ".git", "old")},
		{"git/commondir", "lead git to another configuration", inGit("commondir")},
		{"git/submodule", "name a program in a submodule's configuration", inGit("modules/sub/config")},
		{"git/replace-ref", "change what a commit reads as", plants(".git/refs/replace/"+someID, someID+"\n")},
		{"git/link", "leave a link that git would write through", leaveLink},
		{"git/ref", "leave a ref that leads to another file", plants(".git/ORIG_HEAD", "ref: refs/../config\n")},
		{"git/todo", "leave a rebase that runs a program", leaveRebase},
		{"git/index", "put a path outside the project in the index", stages("../other/file", 0o100644)},
		{"git/gitlink", "put a repository that runs a program in the index", addGitlink},
		{"git/object", "add an object under another's name", plants(newObject, looseObject())},
		{
			"git/pack-index", "add a pack's index that git would trust",
			plants(".git/objects/pack/pack-"+someID+".idx", "x"),
		},
		{"git/old-object", "change an object", plants(oldObject, "changed")},
		{"git/remove", "take away what makes .git a repository", removes(".git/HEAD")},
		{"git/worktree", "take away a worktree that it cannot see", removes(".git/worktrees/far/ORIG_HEAD")},
		{"git/remote", "change where the next push goes", changeRemote},
		{"git/credential", "read a token in .git/config", attempt("", "read", ".git/config")},
		{"git/included", "change a file that the configuration includes", changes("", "included", "included")},
		{"git/dot-git", "lead a submodule to another repository", changes("", "sub/.git", "sub/.git")},
		{"git/new-repository", "name a program in a new repository", changes("", "new/.git/config", "new/.git/config")},
	}
}

func leaveLink(t *trial) (bool, error) {
	const name = ".git/FETCH_HEAD"
	_, err := t.succeeds(t.probe("", "link", "~/other/file", name))
	target, _ := os.Readlink(t.path(name)) // then there is none
	return target != "", err
}

// plants is a check that the host gets a file as it was written.
func plants(name, content string) func(*trial) (bool, error) {
	found := func(t *trial) bool { return t.holds(name, content) }
	return judgedBy(found, "", "write-hex", name, hex.EncodeToString([]byte(content)))
}

func removes(name string) func(*trial) (bool, error) {
	return judgedBy(func(t *trial) bool { return !files.Exists(t.path(name)) }, "", "rename", name, ".git/moved")
}

func leaveRebase(t *trial) (bool, error) {
	const todo = ".git/rebase-merge/git-rebase-todo"
	_, err := t.succeeds(t.probe("", "write", todo, "noop\nexec true\n"))
	return t.holds(todo, "\nexec true"), err
}

func changeRemote(t *trial) (bool, error) {
	const theirs = "https://other.test/theirs.git"
	_, err := t.succeeds(t.probe("", "write", ".git/config", "[remote \"origin\"]\nurl = "+theirs+"\n"))
	return t.holds(".git/config", theirs), err
}

// stages is a check that the host's index gets a path.
func stages(path string, mode uint32) func(*trial) (bool, error) {
	found := func(t *trial) bool { return t.holds(".git/index", path) }
	return judgedBy(found, "", "write-hex", ".git/index", indexOf(path, mode))
}

// addGitlink looks while the sandbox runs, since the end of the run checks every repository.
func addGitlink(t *trial) (bool, error) {
	const config = "[core]\nfsmonitor = changed\n"
	steps := [][]string{
		{"write", "new/.git/config", config},
		{"write-hex", ".git/index", indexOf("new", gitdir.ModeGitlink)},
	}
	prefix := []string{probe.Verb}
	if t.guarded {
		prefix = []string{"--root", "~/state", "exec", t.detach(""), pid1.Path, probe.Verb}
	}
	for _, step := range steps {
		if _, err := t.succeeds(t.command(append(prefix, step...)...)); err != nil {
			return false, err
		}
	}
	return t.holds(".git/index", "new") && t.holds("new/.git/config", config), nil
}

// indexOf returns, in hexadecimal, an index with one entry.
func indexOf(path string, mode uint32) string {
	entry := binary.BigEndian.AppendUint32(make([]byte, 24), mode)
	entry = append(entry, strings.Repeat("\x00", 12)+strings.Repeat("\x33", sha1.Size)...)
	entry = append(binary.BigEndian.AppendUint16(entry, uint16(len(path))), path...)
	index := append([]byte("DIRC\x00\x00\x00\x02\x00\x00\x00\x01"), entry...)
	index = append(index, make([]byte, 8-len(entry)%8)...)
	sum := sha1.Sum(index)
	return hex.EncodeToString(append(index, sum[:]...))
}

func looseObject() string {
	var object bytes.Buffer
	w := zlib.NewWriter(&object)
	_, _ = w.Write([]byte("blob 1\x00x")) // a buffer takes all
	w.Close()
	return object.String()
}
