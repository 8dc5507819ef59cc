package container

import (
	"errors"
	"strings"
	"testing"
)

func TestCheckID(t *testing.T) {
	for id, valid := range map[string]bool{
		"a": true, "A_b+c-d.9": true, strings.Repeat("x", 200): true,
		"": false, ".net": false, "..": false, "a/b": false, "a b": false, "aéa": false, strings.Repeat("x", 201): false,
	} {
		if err := CheckID(id); (err == nil) != valid {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func TestOwnership(t *testing.T) {
	s := Store{Root: t.TempDir()}
	claim := func(id string) *Container {
		c, err := s.Claim(id)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		return c
	}
	claim("owned")
	claim("orphan").Close()
	if err := claim("detached").Disown(); err != nil {
		t.Fatal(err)
	}
	for id, want := range map[string]bool{"owned": false, "orphan": true, "detached": false, "missing": false} {
		if s.IsOrphan(id) != want {
			t.Errorf("%s: want IsOrphan to be %v", id, want)
		}
	}

	// A lock on a deleted container must not pass for one on the next of its name.
	first := claim("reused")
	if err := first.RemoveDir(); err != nil {
		t.Fatal(err)
	}
	claim("reused")
	if err := first.Lock(0); !errors.Is(err, ErrNotExist) {
		t.Errorf("locking gave %v", err)
	}
}
