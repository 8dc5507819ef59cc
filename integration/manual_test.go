package integration

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/integration/lab"
)

func checkoutFS(t *testing.T) fs.FS { return os.DirFS(lab.InCheckout(t, ".")) }

func readPage(t *testing.T, name string) string {
	text, err := fs.ReadFile(checkoutFS(t), name)
	lab.Check(t, err)
	return string(text)
}

// tourModel has the agent do the tour's task, and says how that went.
func tourModel(body string) []string {
	var request struct {
		Messages []struct {
			Role    string
			Content json.RawMessage
		}
	}
	if json.Unmarshal([]byte(body), &request) != nil {
		return nil
	}
	switch last := request.Messages[len(request.Messages)-1]; {
	case last.Role != "tool":
		return callsTool("curl -fsS a.test -o index.html && rm -r drafts")
	case strings.Contains(string(last.Content), "Could not resolve"):
		return answers("I could not reach a.test.")
	}
	return answers("I saved the page as index.html and removed drafts.")
}

// TestTour runs the README's tour with the real pi. Its output must be all that the commands print.
func TestTour(t *testing.T) {
	u := withAgent(t, lab.AsUser(t), "pi", ".bin")
	m := serveModel(t, tourModel)
	provide(u, m.url+"/v1", literalKey)
	u.Write("drafts/one.md", "one\n")
	u.Write("drafts/two.md", "two\n")
	repository(u)
	before := u.Sh(listFiles).OK().Stdout

	tour := strings.ReplaceAll(readPage(t, "README.md"), "example.com", "a.test")
	blocks := regexp.MustCompile("(?s)```console\n\\$ (.*?)```").FindAllStringSubmatch(tour, -1)
	if len(blocks) < 3 {
		t.Fatalf("the tour has %d steps", len(blocks))
	}
	for _, block := range blocks {
		for step := range strings.SplitSeq(strings.TrimSuffix(block[1], "\n"), "\n$ ") {
			command, want, _ := strings.Cut(step, "\n")
			// The test host has no systemd, so an ordinary user is warned of having no limits.
			got := noLimits.ReplaceAllString(u.Sh("exec 2>&1; "+command).OK().Stdout, "")
			pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".+") + "\n?$"
			if !regexp.MustCompile(pattern).MatchString(got) {
				t.Errorf("$ %s\nprints:\n%sand the README has:\n%s", command, got, want)
			}
		}
	}
	u.Sh(listFiles).Prints(before)
}

var (
	noLimits = regexp.MustCompile(`(?m)^aisb-runtime: warning: .*limit.*\n(aisb-runtime: hint: .*\n)*`)
	link     = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading  = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

func TestManualLinks(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		found, err := fs.Glob(checkoutFS(t), pattern)
		lab.Check(t, err)
		pages = append(pages, found...)
	}
	linked := map[string]bool{"README.md": true}
	for _, page := range pages {
		for _, l := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			target := page
			if l[1] != "" {
				target = path.Join(path.Dir(page), l[1])
			}
			linked[target] = linked[target] || page == "README.md"
			if _, err := fs.Stat(checkoutFS(t), target); err != nil || l[2] != "" && !hasAnchor(readPage(t, target), l[2]) {
				t.Errorf("%s: %s leads nowhere", page, l[0])
			}
		}
	}
	for _, page := range pages {
		if !linked[page] {
			t.Errorf("the README does not list %s", page)
		}
	}
}

func hasAnchor(page, anchor string) bool {
	for _, h := range heading.FindAllStringSubmatch(page, -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(h[1]), "")
		if strings.ReplaceAll(words, " ", "-") == anchor {
			return true
		}
	}
	return false
}
