package mirrors

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestProjectIsKeptOut(t *testing.T) {
	home := t.TempDir()
	project := filepath.Join(home, "project")
	check(t, os.Mkdir(project, 0o755))
	for link, target := range map[string]string{
		"in": "project/x", "project/out": "/usr", "through": "project/out/bin", "loop": "loop",
		"loop-through": "project/back", "project/back": "../loop-through", "aside": "/usr",
	} {
		check(t, os.Symlink(target, filepath.Join(home, link)))
	}
	h := newToolbox(project, home)
	for path, want := range map[string]bool{
		"project/x": true, "in": true, "project/out/bin": true, "through/env": true, "loop": false,
		"loop-through": true, "aside/bin": false, "project2": false,
	} {
		if got := h.inProject(filepath.Join(home, path)); got != want {
			t.Errorf("%s: in the project is %v", path, got)
		}
	}

	t.Setenv("PATH", ".::"+project+"/bin:/usr/bin")
	t.Setenv("NODE_OPTIONS", "--require "+project+"/x.js")
	t.Setenv("npm_execpath", "/usr/bin/npm")
	t.Setenv("npm_config_registry", "http://project.test")
	t.Setenv("NPM_CONFIG_REGISTRY", "http://mirror.test")
	h = newToolbox(project, home)
	for name, want := range map[string]string{
		"PATH": "/usr/bin", "NODE_OPTIONS": "", "npm_config_registry": "", "NPM_CONFIG_REGISTRY": "http://mirror.test",
	} {
		if got := h.getenv(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

// Only the host's pip is asked: no index is.
func TestPipDefault(t *testing.T) {
	s := search{host: toolbox{env: []string{"PATH=/usr/bin", "PIP_CONFIG_FILE=" + os.DevNull, "HOME=" + t.TempDir()}}}
	index, err := s.pipDefault()
	check(t, err)
	if !strings.HasPrefix(index, "https://") || !strings.HasSuffix(index, "/simple") {
		t.Errorf("the default index is %q", index)
	}
}

func TestCargoDefault(t *testing.T) {
	bin := t.TempDir()
	script := "#!/bin/sh\nexec curl -s --proxy \"$CARGO_HTTP_PROXY\" https://index.test/config.json\n"
	check(t, os.WriteFile(bin+"/cargo", []byte(script), 0o755))
	s := search{host: toolbox{env: []string{"PATH=" + bin + ":/usr/bin"}}}
	index, err := s.cargoDefault()
	if want := "sparse+https://index.test:443/"; index != want {
		t.Errorf("got %q, %v; want %q", index, err, want)
	}
}

func TestCargoRegistryFromAVariable(t *testing.T) {
	const index = "sparse+https://index.test/"
	s := search{host: toolbox{project: "/none", home: t.TempDir(), env: []string{"CARGO_REGISTRIES_MY_REG_INDEX=" + index}}}
	config, err := s.readCargoConfig()
	check(t, err)
	if config.Registries["my-reg"].Index != index || config.Registries["my_reg"].Index != index {
		t.Errorf("the registries are %v", config.Registries)
	}
}

func TestDeclaredDownloads(t *testing.T) {
	registry, err := parseURL("https://a.test/store/api/team/simple/")
	check(t, err)
	for link, want := range map[string]string{
		"https://a.test/store/api/team/simple/six/1.whl": "[]",
		"https://a.test/store/api/team/ab/cd/six-1.whl":  "[GET|HEAD a.test:443/store/api/team/**]",
		"https://a.test/packages/ab/cd/six-1.whl":        "[GET|HEAD a.test:443/packages/**]",
		"https://store.test/bucket/six/-/six-1.tgz":      "[GET|HEAD store.test:443/bucket/**]",
		"http://u:p@files.test:81/six/-/six-1.tgz?k=v":   "[GET|HEAD files.test:81/**]",
		"http://192.0.2.7/six-1.whl":                     "only a name",
		"http://localhost/six-1.whl":                     "loopback",
	} {
		u, err := parseURL(link)
		check(t, err)
		u.Path = rootBefore(registry, "six")(u.Path)
		var s search
		err = s.allowDownloads(registry, u)
		if got := fmt.Sprint(s.Rules); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", link, got, err, want)
		}
	}
}

// Whatever a registry declares, the rule is for reads of one host.
func FuzzDeclared(f *testing.F) {
	for _, seed := range []string{
		"https://b.test/x/six", "http://*.test/*/", "http://.test/", "http://[::1]:1/%2e%2e/", "http://b.test/a%20b",
	} {
		f.Add(seed)
	}
	registry, _ := parseURL("https://a.test/")
	f.Fuzz(func(t *testing.T, link string) {
		var s search
		u, err := parseURL(link)
		if err != nil || s.allowDownloads(registry, u) != nil {
			return
		}
		if slices.ContainsFunc(s.Rules, func(r rule.Rule) bool {
			rest, reads := strings.CutPrefix(r.String(), read+" ")
			return !reads || rest[0] == '.' || strings.Count(rest, "*") != len("**")
		}) {
			t.Errorf("%q gives %s", link, s.Rules)
		}
	})
}

// GitLab names a project by its path, with the slashes escaped.
func TestARegistryKeepsItsEscapes(t *testing.T) {
	const want = "https://git.test/api/v4/projects/acme%2Fapp/packages/npm/"
	var s search
	u, err := s.allowRegistry(strings.Replace(want, "//", "//me:password@", 1))
	check(t, err)
	inside, err := parseURL(withoutCredentials(u))
	check(t, err)
	to := rule.Target{Name: "git.test", Port: 443}
	if d := rule.NewPolicy(s.Rules, nil).Request(to, nil, "GET", inside.EscapedPath()+"x"); !d.Allowed {
		t.Errorf("%s is refused: %s", inside, d.Reason)
	}
	if inside.String() != want {
		t.Errorf("got %s, want %s", inside, want)
	}
}

func TestMavenSettingsHoldNoPassword(t *testing.T) {
	s := search{host: toolbox{home: t.TempDir()}}
	s.Files = map[string]string{}
	check(t, os.Mkdir(s.host.home+"/.m2", 0o755))
	check(t, os.WriteFile(s.host.home+"/.m2/settings.xml", []byte(`<settings><mirrors>
		<mirror><id>new</id><mirrorOf>central</mirrorOf><url>https://me:hunter2@new.test/m2</url></mirror>
		<mirror><id>old</id><mirrorOf>old</mirrorOf><url>https://me:hunter2@old.test/m2</url><blocked>true</blocked></mirror>
	</mirrors></settings>`), 0o600))
	check(t, s.maven())
	got := s.Files["/etc/maven-settings.xml"]
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "https://new.test/m2") ||
		!strings.Contains(got, "<id>old</id>") {
		t.Errorf("the sandbox gets:\n%s", got)
	}
}
