package gitdir

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestStagedIgnoresOnlyTheCache(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for version := 2; version <= 4; version++ {
			dir := t.TempDir()
			after := func(script string) [32]byte {
				sh := exec.Command("sh", "-ec", script)
				sh.Dir, sh.Env = dir, []string{"PATH=/usr/bin:/bin", fmt.Sprint("GIT_INDEX_VERSION=", version)}
				out, err := sh.CombinedOutput()
				index, _ := os.ReadFile(dir + "/.git/index")
				digest, ok := Staged(index)
				if err != nil || !ok {
					t.Fatalf("%s, version %d, after %q: read is %v, with %v %s", format, version, script, ok, err, out)
				}
				return digest
			}
			seen := [][32]byte{after("git init -q --object-format " + format + "; mkdir d; touch a d/b d/$(printf %0200d 1) e; git add .; git write-tree")}
			if after("cp a x; mv x a; touch -d 2001-01-01 d/b; git status") != seen[0] {
				t.Errorf("%s, version %d: a refresh counts as a change", format, version)
			}
			for _, change := range []string{"echo x >a; git add a", "chmod +x a; git add a", "git mv a z", "touch n; git add -N n"} {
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

func TestGitReadsWhatFormatWrites(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("aB. \t\"\\#;=[]é\n")), 0, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		settings := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Setting {
			middle := rapid.StringMatching(`(\.[aB. "\\\]]{1,4})?`).Draw(t, "subsection")
			return Setting{"remote" + middle + ".url", text.Draw(t, "value")}
		}), 1, 4).Draw(t, "settings")
		if got, err := Parse(Format(settings)); err != nil || !slices.Equal(got, settings) {
			t.Fatalf("git read %q, with %v", got, err)
		}
	})
}

func TestIsInert(t *testing.T) {
	for s, want := range map[Setting]bool{
		{"user.name", "x"}: true, {"remote.a.b.url", "https://a.test"}: true, {"branch.x.merge", "y"}: true, {"alias.st", "status"}: true, {"alias.lg", "log --oneline"}: true,
		{"submodule.x.update", "rebase"}: true, {"my.own", "x"}: true, {"core.bare", "false"}: true,
		{"core.fsmonitor", "x"}: false, {"core.hookspath", "x"}: false, {"core.sshcommand", "x"}: false, {"core.unheardof", "x"}: false,
		{"remote.a.uploadpack", "x"}: false, {"remote.a.url", "ext::sh"}: false, {"alias.st", "!x"}: false, {"alias.st", "rebase -x y"}: false,
		{"submodule.x.update", "!x"}: false, {"include.path", "x"}: false, {"includeif.x.path", "x"}: false, {"filter.x.clean", "x"}: false,
		{"diff.x.textconv", "x"}: false, {"gc.recentobjectshook", "x"}: false, {"newtool.runcommand", "x"}: false,
	} {
		if s.IsInert() != want {
			t.Errorf("%v: inert is %v", s, !want)
		}
	}
}
