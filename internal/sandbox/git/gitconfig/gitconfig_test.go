package gitconfig

import (
	"bytes"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// gitReads returns what git makes of a text.
func gitReads(text []byte) (settings Settings, ok bool) {
	git := exec.Command("git", "config", "--file", "-", "--list", "--null")
	git.Stdin = bytes.NewReader(text)
	out, err := git.Output()
	for entry := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
		key, value, hasValue := strings.Cut(entry, "\n")
		if !hasValue {
			value = "true"
		}
		settings = append(settings, Setting{key, value})
	}
	return settings, err == nil
}

// Whatever git read and we did not would get past the audit.
func TestParseAgreesWithGit(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\n", "\n", "\r\n", "[core]", `[a "B\"c"]`, "[a.B]", "\nk = ", "\nKey=", "\nflag", "v", " ", `"`, `" x"`,
		"\\\n",
		`\n`, `\`, "#", ";", "=", "[", "]", "é",
	})
	rapid.Check(t, func(t *rapid.T) {
		start := rapid.SampledFrom([]string{"[s]", "\ufeff[s]\n"}).Draw(t, "start")
		text := []byte(start + strings.Join(rapid.SliceOfN(pieces, 0, 10).Draw(t, "pieces"), ""))
		want, ok := gitReads(text)
		if got, err := Parse(text); (err == nil) != ok || ok && !slices.Equal(got, want) {
			t.Fatalf("%q: we read %q with %v, and git %q with %v", text, got, err, want, ok)
		}
	})
}

func TestGitReadsWhatFormatWrites(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("aB. \t\"\\#;=[]é\n")), 0, 8, -1)
	rapid.Check(t, func(t *rapid.T) {
		settings := Settings(rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Setting {
			middle := rapid.StringMatching(`(\.[aB. "\\\]]{1,4})?`).Draw(t, "subsection")
			return Setting{"remote" + middle + ".url", text.Draw(t, "value")}
		}), 1, 4).Draw(t, "settings"))
		if got, ok := gitReads(settings.Format()); !ok || !slices.Equal(got, settings) {
			t.Fatalf("git read %q", got)
		}
	})
}

// settings reads lines of KEY=VALUE.
func settings(lines string) (all Settings) {
	for line := range strings.Lines(lines) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			all = append(all, Setting{key, value})
		}
	}
	return all
}

func TestIsSafe(t *testing.T) {
	for want, lines := range map[bool]string{
		true: `user.name=x
			remote.a.b.url=https://a.test
			remote.a.url=git@a.test:x.git
			branch.x.merge=y
			alias.lg=log --oneline
			submodule.x.update=rebase`,
		false: `core.fsmonitor=x
			core.hookspath=x
			core.unheardof=x
			newtool.own=x
			rebase.instructionformat=%s
			remote.a.uploadpack=x
			remote.a.url=ext::sh
			remote.a.url=ssh://-oProxyCommand=x/y
			branch.x.remote=ext::sh
			alias.st=!x
			alias.st=rebase -x y
			submodule.x.update=!x
			includeif.x.path=x
			filter.x.clean=x`,
	} {
		for _, s := range settings(lines) {
			if s.IsSafe() != want {
				t.Errorf("%v: safe is %v", s, !want)
			}
		}
	}
}

func TestLocal(t *testing.T) {
	for host, inside := range map[string]string{
		"remote.a.url=https://u:p@a.test/x":                "remote.a.url=https://a.test/x",
		"remote.a.url=https://token@a.test/x?key=y":        "remote.a.url=https://a.test/x",
		"remote.a.url=ssh://git:p@a.test/x":                "remote.a.url=ssh://git@a.test/x",
		"http.proxy=u:p@a.test:3128":                       "http.proxy=a.test:3128",
		"url.https://t@a.test/.insteadof=a:":               "url.https://a.test/.insteadof=a:",
		"credential.helper=store":                          "",
		"alias.x=!curl -H 'Authorization: y'":              "",
		"alias.x=!curl -u me:hunter2 a.test":               "", // gitleaks:allow
		"alias.x=!mysql -phunter2":                         "",
		"alias.x=!git push -u origin a:b":                  "alias.x=!git push -u origin a:b",
		"blame.ignorerevsfile=~/revs":                      "blame.ignorerevsfile=" + CopiesDir + "/home/me/revs",
		"remote.a.url=https://me:aisb-stand-in-A@a.test/x": "remote.a.url=https://me:aisb-stand-in-A@a.test/x",
		"remote.a.url=https://aisb-stand-in-A:p@a.test/x":  "remote.a.url=https://a.test/x",
		"commit.gpgsign=true":                              "",
		"branch.fix-token.merge=refs/heads/token=":         "branch.fix-token.merge=refs/heads/token=",
		"core.hookspath=~/hooks":                           "core.hookspath=" + CopiesDir + "/home/me/hooks",
		"core.hookspath=~/p/hooks":                         "core.hookspath=/home/me/p/hooks",
		"filter.x.clean=x":                                 "filter.x.clean=x\nfilter.x.smudge=cat\nfilter.x.required=true",
	} {
		if got := (Translator{"/home/me", "/home/me/p"}).Local(settings(host)); !slices.Equal(got, settings(inside)) {
			t.Errorf("%s became %q", host, got)
		}
	}
}

func TestAdditions(t *testing.T) {
	host := settings("remote.origin.url=https://a.test/x\nbranch.old.remote=origin\nremote.half.pushurl=x")
	for own, want := range map[string]string{
		"remote.b.url=https://b.test/x\nremote.b.fetch=+refs/*:refs/*": "remote.b.url=https://b.test/x\n" +
			"remote.b.fetch=+refs/heads/*:refs/remotes/b/*",
		"branch.n.remote=origin\nbranch.n.merge=refs/heads/n":     "branch.n.remote=origin\nbranch.n.merge=refs/heads/n",
		"branch.n.remote=ext::sh\nbranch.n.merge=refs/heads/n":    "",
		"branch.old.remote=origin\nbranch.old.merge=refs/heads/n": "",
		"remote.origin.url=https://b.test/x":                      "",
		"remote.half.url=https://b.test/x":                        "",
		"remote.b.url=/srv/x":                                     "",
		"remote.b.url=http://b.test/x":                            "",
		"remote.b.url=https://stand-in@b.test/x":                  "",
	} {
		if got := Additions(nil, settings(own), host); !slices.Equal(got, settings(want)) {
			t.Errorf("%q gives %q", own, got)
		}
	}
}

func TestMergeLetsTheHostWin(t *testing.T) {
	got := Merge(settings("a.a=1\na.b=1\na.c=1"), settings("a.a=1\na.b=host"),
		settings("a.a=own\na.b=own\na.c=1\na.d=own"))
	if want := settings("a.a=own\na.d=own\na.b=host"); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBlank(t *testing.T) {
	keep := func(s Setting) bool { return s.Key != "a.bad" }
	for text, want := range map[string]string{
		"# note\n[a]\n\tbad = 1 ; why\n\tok = 2\n": "# note\n[a]\n\t             \n\tok = 2\n",
		"[a] bad = x\\\nok = y\nok\n":              "[a]                \nok\n",
		"[a]\nok\nBAD":                             "[a]\nok\n   ",
		"[a]\r\nbad\r\n":                           "",
		"\ufeff[a]\nbad\n":                         "",
		"[a]\nbad = \"\n":                          "",
	} {
		if got, ok := Blank([]byte(text), keep); ok != (want != "") || ok && string(got) != want {
			t.Errorf("%q became %q, %v", text, got, ok)
		}
	}
}
