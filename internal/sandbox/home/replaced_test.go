package home

import "testing"

func TestRepositoryOf(t *testing.T) {
	for url, want := range map[string]string{
		"https://h.test/a/b.git":         "h.test/a/b",
		"https://me:token@H.test/a/b/":   "h.test/a/b",
		"git@h.test:a/b.git":             "h.test/a/b",
		"ssh://git@h.test:2222/a/b.git/": "h.test/a/b",
		"https://h.test/a/c":             "h.test/a/c",
		"/srv/git/b.git":                 "/srv/git/b",
	} {
		if got := repositoryOf(url); got != want {
			t.Errorf("%s is %s, want %s", url, got, want)
		}
	}
}
