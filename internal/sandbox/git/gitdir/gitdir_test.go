package gitdir

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestStagedIgnoresOnlyTheCache(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for version := 2; version <= 4; version++ {
			dir := t.TempDir()
			after := func(script string) string {
				sh := exec.Command("sh", "-ec", script)
				sh.Dir, sh.Env = dir, []string{"PATH=/usr/bin:/bin", fmt.Sprint("GIT_INDEX_VERSION=", version)}
				out, err := sh.CombinedOutput()
				index, _ := os.ReadFile(dir + "/.git/index")
				digest, ok := Staged(index)
				if err != nil || !ok {
					t.Fatalf("%s, version %d, after %q: read is %v, with %v %s", format, version, script, ok, err, out)
				}
				return string(digest)
			}
			seen := []string{after("git init -q --object-format " + format +
				"; mkdir d; touch a d/b d/$(printf %0200d 1) e; git add .; git write-tree")}
			if after("cp a x; mv x a; touch -d 2001-01-01 d/b; git status") != seen[0] {
				t.Errorf("%s, version %d: a refresh counts as a change", format, version)
			}
			for _, change := range []string{
				"echo x >a; git add a", "chmod +x a; git add a", "git mv a z",
				"touch n; git add -N n",
			} {
				digest := after(change)
				if slices.Contains(seen, digest) {
					t.Errorf("%s, version %d: %q is no change", format, version, change)
				}
				seen = append(seen, digest)
			}
		}
	}
}

func FuzzStaged(f *testing.F) {
	for _, version := range []byte{2, 4} {
		for _, fill := range []byte{0, 0xff} {
			f.Add(append([]byte{'D', 'I', 'R', 'C', 0, 0, 0, version, 0, 0, 0, 1}, slices.Repeat([]byte{fill}, 84)...))
		}
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		if _, ok := Staged(index); ok && string(index[:4]) != "DIRC" {
			t.Error("that is no index")
		}
	})
}

func TestClassify(t *testing.T) {
	id := strings.Repeat("a", 40)
	for class, names := range map[Class]string{
		Checked: "HEAD index packed-refs refs/heads/config refs/stash rebase-merge/git-rebase-todo reftable/tables.list",
		Data:    "FETCH_HEAD MERGE_MSG logs/HEAD logs/refs/heads/x rebase-apply/0001",
		Object:  "objects/aa/" + id[2:] + " objects/pack/pack-" + id + ".pack reftable/0x01-0x02-ab.ref",
		Lock:    "index.lock refs/heads/x.lock",
		Borrowed: "objects/info/alternates objects/info/commit-graph refs/replace/" + id +
			" objects/pack/pack-" + id + ".bitmap",
		Private: "config config.lock commondir hooks/pre-commit info/grafts Head refs/heads/a..b refs/Replace/x " +
			"objects/aa/x logs/config rebase-merge/gpg_sign_opt gc.pid unheard-of",
	} {
		for name := range strings.FieldsSeq(names) {
			if got := Classify(name); got != class {
				t.Errorf("%s has class %d, and should have %d", name, got, class)
			}
		}
	}
}

func TestPathsThatGitAddsAreAccepted(t *testing.T) {
	dir := t.TempDir()
	if err := exec.Command("git", "init", "-q", dir).Run(); err != nil {
		t.Fatal(err)
	}
	pieces := rapid.SampledFrom([]string{"a", "/", "/", ".", "..", ".git", ".GIT", "git~1", " ", ":", "b/"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "pieces"), "")
		git := exec.Command("sh", "-c", `rm -f .git/index; git update-index --index-info && git ls-files -z`)
		git.Dir, git.Stdin = dir, strings.NewReader("100644 "+strings.Repeat("a", 40)+"\t"+name+"\n")
		out, _ := git.Output()
		if added := string(out) == name+"\x00"; added != IsWorkTreePath(name, false) {
			t.Fatalf("%q: git adds it is %v", name, added)
		}
	})
}

func TestFilterSequence(t *testing.T) {
	const todo = "rebase-merge/git-rebase-todo"
	for _, c := range [][4]string{
		{todo, "pick a x\n x make\nexec rm\n", "exec rm\n", "pick a x\n#  x make\nexec rm\n"},
		{todo, "update-ref refs/../config\n", "", "# update-ref refs/../config\n"},
		{"rebase-merge/strategy", "x/y\n", "", "ort\n"},
		{"rebase-merge/head-name", "config\n", "", "detached HEAD\n"},
		{"rebase-apply/apply-opt", " '--directory=..' '--unsafe-paths'\n", "", "\n"},
		{"sequencer/opts", "[options]\nsignoff = true\nstrategy = x\n", "", "[options]\n\tsignoff = true\n"},
	} {
		if got, _ := FilterSequence(c[0], []byte(c[1]), []byte(c[2])); string(got) != c[3] {
			t.Errorf("%q became %q", c[1], got)
		}
	}
}
