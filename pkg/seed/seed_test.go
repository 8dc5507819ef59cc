package seed

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// pair is a host's directory and a home.
type pair struct {
	*testing.T
	Pi
	place Place
}

func newPair(t *testing.T) *pair {
	return &pair{t, Pi{Dir: t.TempDir(), Getenv: func(string) string { return "" }}, placeAt(t.TempDir())}
}

func placeAt(dir string) Place { return Place{Source: dir, Home: "/home/me", Dir: ".pi/agent"} }

func (p *pair) check(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *pair) inHome(name string) string { return filepath.Join(p.place.Source, p.place.Dir, name) }

func (p *pair) write(path, text string) {
	p.Helper()
	p.check(os.MkdirAll(filepath.Dir(path), 0o700))
	p.check(os.WriteFile(path, []byte(text), 0o600))
}

func (p *pair) host(name, text string)    { p.write(filepath.Join(p.Dir, name), text) }
func (p *pair) sandbox(name, text string) { p.write(p.inHome(name), text) }

func (p *pair) read(name string) string {
	data, _ := os.ReadFile(p.inHome(name)) // a missing file is empty
	return string(data)
}

// seed does what a run does, and returns all that it said.
func (p *pair) seed() string {
	p.Helper()
	b, err := p.Load()
	p.check(err)
	notes, err := b.PlantAt(p.place)
	p.check(err)
	return strings.Join(append(b.Notes, notes...), "\n")
}

func (p *pair) wantJSON(name, want string) {
	p.Helper()
	if got := p.read(name); !reflect.DeepEqual(object(p, got), object(p, want)) {
		p.Errorf("%s is %s, want %s", name, got, want)
	}
}

func (p *pair) wantIn(text string, parts ...string) {
	p.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			p.Errorf("want %q in %q", part, text)
		}
	}
}

func TestFilesFollowTheTable(t *testing.T) {
	p := newPair(t)
	names := []string{"AGENTS.md", "skills/s/changed", "skills/s/dropped", "skills/s/removed", "prompts/kept"}
	for _, name := range names {
		p.host(name, "1")
	}
	p.sandbox("AGENTS.md", "from before there was a base")
	p.seed()
	p.sandbox("skills/s/changed", "mine")
	p.sandbox("prompts/kept", "mine")
	p.sandbox("skills/invented", "mine")
	p.check(os.Remove(p.inHome("skills/s/removed")))
	for _, name := range names {
		p.host(name, "22")
	}
	p.check(os.Remove(p.Dir + "/skills/s/dropped"))
	p.check(os.RemoveAll(p.Dir + "/prompts"))
	for range 2 {
		p.seed()
		var got []string
		for _, name := range append(names, "skills/invented") {
			got = append(got, p.read(name))
		}
		if want := []string{"22", "mine", "", "22", "mine", "mine"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyListedFilesAreCopied(t *testing.T) {
	p, elsewhere := newPair(t), t.TempDir()
	for _, name := range []string{"auth.json", "mcp.json", "sessions/a", "extensions/a.ts", "skills/s/.git/config"} {
		p.host(name, "secret")
	}
	p.write(elsewhere+"/secret", "secret")
	p.write(elsewhere+"/skill/SKILL.md", "skill")
	for link, target := range map[string]string{
		p.Dir + "/skills/linked": elsewhere + "/skill", p.Dir + "/SYSTEM.md": "auth.json",
		p.Dir + "/AGENTS.md":     "dangling",
		elsewhere + "/skill/out": "../secret", elsewhere + "/skill/loop": ".", elsewhere + "/skill/in": "SKILL.md",
	} {
		p.check(os.Symlink(target, link))
	}
	p.wantIn(p.seed(), "skills/linked/out is a link")
	if out, _ := exec.Command("grep", "-rl", "secret", p.place.Source).Output(); len(out) > 0 {
		t.Errorf("a secret is in %s", out)
	}
	p.wantIn(p.read("skills/linked/in"), "skill")
}

func TestAForgedManifestRemovesOnlyCopies(t *testing.T) {
	p := newPair(t)
	for _, name := range []string{"../../notes", "auth.json", "skills/copy"} {
		p.sandbox(name, "{}")
	}
	p.sandbox(baseDir+"/"+manifestFile,
		fmt.Sprintf(`{"skills/../../../notes": %q, "auth.json": %[1]q, "skills/copy": %[1]q}`, digest([]byte("{}"))))
	p.seed()
	if got := p.read("../../notes") + p.read("auth.json") + "|" + p.read("skills/copy"); got != "{}{}|" {
		t.Errorf("got %q", got)
	}
}

func TestBrokenDocumentsAreSetAside(t *testing.T) {
	for _, text := range []string{"{", "[]", "null", "\xff", strings.Repeat(`{"a":`, 500_000)} {
		p := newPair(t)
		p.host(settingsFile, `{"a": 1}`)
		p.sandbox(settingsFile, text)
		p.wantIn(p.seed(), "/home/me/.pi/agent/settings.json is broken")
		p.wantJSON(settingsFile, `{"a": 1}`)
		aside, _ := filepath.Glob(p.inHome("settings.json.aside-*"))
		if len(aside) != 1 ||
			p.read(filepath.Base(aside[0])) != text {
			t.Errorf("the old text is not in %v", aside)
		}
	}
}

func TestPisLockIsRespected(t *testing.T) {
	p := newPair(t)
	p.host(settingsFile, `{"a": 1}`)
	p.sandbox(settingsFile, `{"half`)
	p.check(os.Mkdir(p.inHome("settings.json.lock"), 0o755))
	var seeders sync.WaitGroup
	for range 3 {
		seeders.Go(func() { p.seed() })
	}
	time.Sleep(100 * time.Millisecond) // a seeder that did not wait would have set the file aside by now
	p.wantIn(p.read(settingsFile), `{"half`)
	p.sandbox(settingsFile, `{"halfway": 2}`)
	p.check(os.Remove(p.inHome("settings.json.lock")))
	seeders.Wait()
	p.wantJSON(settingsFile, `{"a": 1, "halfway": 2}`)

	for _, age := range []time.Duration{time.Minute, -time.Hour} {
		p.check(os.MkdirAll(p.inHome("settings.json.lock/full"), 0o755))
		p.check(os.Chtimes(p.inHome("settings.json.lock"), time.Time{}, time.Now().Add(-age)))
		p.host(settingsFile, fmt.Sprintf(`{"a": %q}`, age))
		p.seed()
		p.wantJSON(settingsFile, fmt.Sprintf(`{"a": %q, "halfway": 2}`, age))
	}
}

const victimHome = "SEED_TEST_VICTIM_HOME"

// A seeder that is killed at any point loses no pin, and pins nothing of the host's.
func TestKilledSeeder(t *testing.T) {
	if dir := os.Getenv(victimHome); dir != "" {
		fmt.Println("seeding")
		for i := 0; ; i++ {
			s := Seed{Settings: Object{"pinned": "host's", "follows": fmt.Sprint(i)}}
			if _, err := s.PlantAt(placeAt(dir)); err != nil {
				t.Fatal(err)
			}
		}
	}
	p, delays := newPair(t), rand.New(rand.NewPCG(1, 2))
	p.host(settingsFile, `{"pinned": "host's", "follows": "last"}`)
	p.seed()
	p.sandbox(settingsFile, `{"pinned": "mine", "follows": "last"}`)
	interrupted := 0
	for round := 0; round < 60 || interrupted < 10; round++ {
		victim := exec.Command(os.Args[0], "-test.run=^TestKilledSeeder$")
		victim.Env = append(os.Environ(), victimHome+"="+p.place.Source)
		out, err := victim.StdoutPipe()
		p.check(err)
		p.check(victim.Start())
		_, err = out.Read(make([]byte, 1))
		p.check(err)
		time.Sleep(time.Duration(delays.IntN(3000)) * time.Microsecond)
		p.check(victim.Process.Kill())
		err = victim.Wait()
		if victim.ProcessState.Exited() {
			t.Fatalf("the seeder ended by itself: %v", err)
		}
		if _, err := os.Stat(p.inHome(baseDir + "/settings.json.next")); err == nil {
			interrupted++
		}
		p.wantIn(p.read(settingsFile), `"mine"`)
		p.seed()
		p.wantJSON(settingsFile, `{"pinned": "mine", "follows": "last"}`)
	}
}

func (p *pair) pinned() string {
	p.Helper()
	b, err := p.Load()
	p.check(err)
	pinned, err := b.Pinned(p.place)
	p.check(err)
	return strings.Join(pinned, "\n")
}

func TestAHomeCannotFloodOrForgeMessages(t *testing.T) {
	p := newPair(t)
	var many strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&many, `"%d\nhint: forged": {"apiKey": "$K"}, `, i)
	}
	p.sandbox(settingsFile, fmt.Sprintf(`{%q: {%s"z": 1}}`, strings.Repeat("k", 10_000), &many))
	p.sandbox(modelsFile, fmt.Sprintf(`{"providers": {%s"z": {}}}`, &many))
	for _, said := range []string{p.pinned(), p.seed()} {
		p.wantIn(said, "forged", "not shown")
		if len(said) > 50_000 || strings.Contains(said, "\nhint: forged") {
			t.Errorf("%d bytes were said: %.500s", len(said), said)
		}
	}
}

func TestAForgedManifestHidesNoPin(t *testing.T) {
	p, manifest := newPair(t), baseDir+"/"+manifestFile
	p.host("AGENTS.md", "host's")
	p.seed()
	p.host("AGENTS.md", "the host's next")
	if pinned := p.pinned(); pinned != "" {
		t.Errorf("pinned: %s", pinned)
	}
	p.seed()
	p.sandbox("AGENTS.md", "mine")
	p.sandbox(manifest, strings.Replace(p.read(manifest), digest([]byte("the host's next")), digest([]byte("mine")), 1))
	p.wantIn(p.pinned(), "AGENTS.md")
}

func TestAForgedManifestCostsBoundedWork(t *testing.T) {
	p, manifest, zeros := newPair(t), Object{}, digest(make([]byte, maxFile))
	for i := range 100 {
		name := fmt.Sprint("skills/", i)
		p.sandbox(name, "")
		p.check(os.Truncate(p.inHome(name), maxFile))
		manifest[name] = zeros
	}
	p.sandbox(baseDir+"/"+manifestFile, string(manifest.encode()))
	p.seed()
	if left, _ := os.ReadDir(p.inHome("skills")); len(left) == 0 || len(left) == len(manifest) {
		t.Errorf("%d files are left: some should have been read, but not all", len(left))
	}
}
