package spec_test

import (
	"fmt"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

func TestProjectTables(t *testing.T) {
	const here = "[project.'/work']\nallow = ['a.test']\n"
	for _, c := range []struct {
		given
		allow string
	}{
		{given{config: here}, "[a.test]"},
		{given{config: "allow = ['b.test']\n" + here, flags: "allow=c.test"}, "[b.test a.test c.test]"},
		{given{config: "project.'/work/'.allow = 'a.test'"}, "[a.test]"},
		{given{config: "project.'/'.allow = 'a.test'"}, "[a.test]"},
		{given{config: "project.'/wor'.allow = 'a.test'"}, "[]"},
		{given{config: "project.'/work/below'.allow = 'a.test'"}, "[]"},
		{given{config: "project.'~/app'.allow = 'a.test'", flags: "project=/home/me/app/src"}, "[a.test]"},
		{given{config: here, flags: "project=/"}, "[]"},
		{given{config: here, flags: "net=deny"}, "[]"},
		{given{config: here, flags: "temp=true"}, "[]"},
		{given{config: here + "[profile.p]\ntemp = true", flags: "profile=p"}, "[]"},
		{given{config: here + "profile = 'p'\n[profile.p]\nallow = 'b.test'"}, "[a.test b.test]"},
		{given{config: here, door: spec.DoorRun}, "[]"},
		{given{config: here, door: spec.DoorEngine}, "[]"},
	} {
		wantEqual(t, fmt.Sprint(c.given), fmt.Sprint(c.must(t).Allow), c.allow)
	}
	const nested = "pids = 16\n[project.'/work']\npids = 30\n[project.'/']\npids = 20\n"
	p := given{config: nested}.must(t)
	wantEqual(t, "the nearest table", fmt.Sprint(p.Limits.Pids, p.ProjectTables), "30 [/ /work]")
	wantEqual(t, "a flag", given{config: nested, flags: "pids=40"}.must(t).Limits.Pids, 40)
	wantEqual(t, "the key of that name", given{config: "project = '/work'"}.must(t).Project, "/work")
}

func TestProjectTableRefusals(t *testing.T) {
	for g, want := range map[given]string{
		{config: "[project.app]\nallow = 'a.test'"}:        "whole path",
		{config: "[project]\nallow = 'a.test'"}:            "whole path",
		{config: "[project.'~other/app']"}:                 "whole path",
		{config: "[project.'/elsewhere']\nalow = 'a'"}:     `project."/elsewhere".alow: unknown key`,
		{config: "[project.'/elsewhere']\nmemory = 'big'"}: `project."/elsewhere".memory`,
		{policy: "[project.'/work']\nallow = 'a.test'"}:    "may not have settings for a project",
	} {
		_, err := g.resolve()
		wantError(t, err, want)
	}
}

func TestProjectTablesFollowNoLink(t *testing.T) {
	real := strings.NewReplacer("/home/me", "/data/me", "/link", "/data/me/app").Replace
	resolve := func(table string) (spec.Policy, error) {
		config, err := spec.ParseFile("/c.toml", []byte("project.'"+table+"'.allow = 'a.test'"))
		if err != nil {
			t.Fatal(err)
		}
		src := spec.Sources{Config: []*spec.File{config}, Dir: "/link", Real: real}
		p, _, err := spec.Resolve(spec.DoorSandbox, src, testHost)
		return p, err
	}
	for _, table := range []string{"/data/me/app", "~/app"} {
		p, err := resolve(table)
		wantEqual(t, table, fmt.Sprint(p.Allow, err), "[a.test] <nil>")
	}
	_, err := resolve("/link")
	wantError(t, err, `write [project."/data/me/app"]`)
}

func TestMasksOfATableHoldBelowItsDirectory(t *testing.T) {
	resolve := func(mask, project string) (spec.Policy, error) {
		return given{config: "project.'/src'.mask = '" + mask + "'", flags: "project=/src/" + project}.resolve()
	}
	names := []string{"a", "b", "key", "*", "**"}
	r := rand.New(rand.NewPCG(1, 2))
	random := func(from []string) (parts []string) {
		for range 1 + r.IntN(3) {
			parts = append(parts, from[r.IntN(len(from))])
		}
		return parts
	}
	hidden := 0
	for range 2000 {
		mask, project, file := path.Join(random(names)...)+"/key", path.Join(random(names[:3])...), path.Join(random(names[:3])...)
		p, err := resolve(mask, project)
		if spec.Masked([]string{mask}, project) {
			wantError(t, err, "all of this project")
			continue
		}
		fromTable := spec.Masked([]string{mask}, project+"/"+file)
		wantEqual(t, fmt.Sprint(mask, " ", project, " ", file, " ", err), spec.Masked(p.Masks, file),
			fromTable || spec.Masked([]string{mask}, file))
		if fromTable {
			hidden++
		}
	}
	if hidden == 0 {
		t.Error("no mask matched")
	}
}

func TestMasksOfATableHoldInItsWorktrees(t *testing.T) {
	config, err := spec.ParseFile("/c.toml", []byte("project.'/app'.mask = ['sub/.env', 'trees']"))
	wantEqual(t, "error", err, nil)
	for _, worktree := range []string{"/elsewhere", "/app/trees/hot"} {
		p, _, err := spec.Resolve(spec.DoorSandbox, spec.Sources{
			Config: []*spec.File{config}, Dir: worktree + "/sub", InCheckout: strings.NewReplacer(worktree, "/app").Replace,
		}, testHost)
		wantEqual(t, worktree, fmt.Sprint(spec.Masked(p.Masks, ".env"), err), "true <nil>")
	}
}
