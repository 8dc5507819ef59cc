package ignore_test

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/ignore"
)

func randomRules(r *rand.Rand) string {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	rules := pick("", "", "\ufeff")
	for range r.IntN(5) {
		parts := make([]string, 1+r.IntN(3)*r.IntN(2))
		for i := range parts {
			parts[i] = pick("a", "b.o", "{a}", "*", "**", "*.o", "?", "[a-b]", "[!a]*", `\a`, "a*", "#")
		}
		rules += pick("", "", "!") + pick("", "", "/") + strings.Join(parts, "/") + pick("", "/", " ") + pick("\n", "\r\n")
	}
	return rules
}

func TestAgreesWithGit(t *testing.T) {
	top := t.TempDir()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", os.Getenv("HOME"))
	sh := func(script string, args ...string) string {
		cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
		cmd.Dir = top
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		return string(out)
	}
	sh(`git init -q; mkdir ~/git
		for dir in a/a/a a/b.o '{a}/a' b/a; do mkdir -p $dir; touch $dir/b.o $dir/c $dir/../ab; done`)
	r, ignoredAny := rand.New(rand.NewPCG(1, 1)), false
	for range 150 {
		rules := []string{randomRules(r), randomRules(r), randomRules(r), randomRules(r)}
		want := strings.Fields(sh(`printf %s "$1" >~/git/ignore; printf %s "$2" >.git/info/exclude
			printf %s "$3" >.gitignore; printf %s "$4" >a/.gitignore; git ls-files -o --exclude-standard`, rules...))
		var got []string
		scopes := map[string]ignore.Scope{top: ignore.Of(top).Enter(top)}
		_ = filepath.WalkDir(top, func(path string, e fs.DirEntry, _ error) error {
			switch scope := scopes[filepath.Dir(path)]; {
			case path == top:
			case e.Name() == ".git" || scope.Match(path, e.IsDir()):
				if ignoredAny = ignoredAny || e.Name() != ".git"; e.IsDir() {
					return fs.SkipDir
				}
			case e.IsDir():
				scopes[path] = scope.Enter(path)
			default:
				got = append(got, path[len(top)+1:])
			}
			return nil
		})
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Fatalf("under %q\n got %q\nwant %q", rules, got, want)
		}
	}
	if !ignoredAny {
		t.Error("nothing was ignored")
	}
}
