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

func TestReplaces(t *testing.T) {
	for name, c := range map[string]struct {
		old, now identity
		want     bool
	}{
		"a new directory":         {identity{Born: 1}, identity{Born: 2}, true},
		"a fresh clone":           {identity{Born: 1, Origin: "a"}, identity{Born: 2, Origin: "a"}, false},
		"a changed remote":        {identity{Born: 1, Origin: "a"}, identity{Born: 1, Origin: "b"}, false},
		"nothing to go by":        {identity{Origin: "a"}, identity{Origin: "b"}, false},
		"a record with no handle": {identity{Origin: "a"}, identity{Handle: "1", Origin: "b"}, false},
		"the same handle":         {identity{Handle: "1", Origin: "a"}, identity{Handle: "1", Origin: "b"}, false},
		"a new handle and origin": {identity{Handle: "1", Origin: "a"}, identity{Handle: "2", Origin: "b"}, true},
		"a new handle alone":      {identity{Handle: "1"}, identity{Handle: "2"}, false},
		"in the same parent":      {identity{Handle: "1", ParentHandle: "p"}, identity{Handle: "2", ParentHandle: "p"}, true},
		"a moved server":          {identity{Handle: "1", ParentHandle: "p"}, identity{Handle: "2", ParentHandle: "q"}, false},
	} {
		if got := c.now.replaces(c.old); got != c.want {
			t.Errorf("%s is another project: %v", name, got)
		}
	}
}
