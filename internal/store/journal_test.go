package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// lamp is a resource that appends its name to a file when it is released, unless its name is a file too.
type lamp struct {
	Base
	Name string
}

func (*lamp) Kind() string { return "lamp" }

func (l *lamp) Release(r *Run, _ Outcome) error {
	if _, err := os.Stat(filepath.Join(r.Root, l.Name)); err == nil {
		return errors.New(l.Name + " is stuck")
	}
	r.Note(l.Name)
	return nil
}

type pilot struct{ lamp }

func (*pilot) Kind() string      { return "pilot" }
func (*pilot) LastsUntilDelete() {}

var testKinds = Kinds{KindOf[lamp](), KindOf[pilot]()}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// begin returns a run that has a lasting resource, and then a lamp for each name.
func begin(t *testing.T, names ...string) *Run {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	r := New(t.TempDir(), "box", NewID("box"))
	t.Cleanup(r.Close)
	check(t, os.Mkdir(r.StateDir(), 0o700))
	check(t, r.Begin())
	check(t, r.Acquire(t.Context(), &pilot{lamp{Name: "pilot"}}))
	for _, name := range names {
		check(t, r.Acquire(t.Context(), &lamp{Name: name}))
	}
	return r
}

// elsewhere returns a run as another process would find it.
func elsewhere(t *testing.T, r *Run) *Run {
	other := Open(r.Dir)
	t.Cleanup(other.Close)
	check(t, other.Resume(testKinds))
	return other
}

func wantReleased(t *testing.T, r *Run, want ...string) {
	t.Helper()
	if got := r.Notices(); !slices.Equal(got, want) {
		t.Errorf("released %q, want %q", got, want)
	}
}

func TestAnyProcessReleasesInReverse(t *testing.T) {
	r := begin(t, "a", "caf\xe9")
	first, second := elsewhere(t, r), elsewhere(t, r)
	check(t, first.End(Outcome{}))
	wantReleased(t, r, "caf\xe9", "a")
	if !elsewhere(t, r).HasEnded() || !r.HasJournal() {
		t.Error("the journal should list the lasting resource alone")
	}
	check(t, second.Remove(Outcome{}))
	wantReleased(t, r, "caf\xe9", "a", "pilot")
	if r.HasJournal() {
		t.Error("the journal is still there")
	}
}

func TestTheCallerReleasesItsOwnPartToo(t *testing.T) {
	r := begin(t, "a")
	check(t, elsewhere(t, r).End(Outcome{}))
	check(t, r.End(Outcome{}))
	wantReleased(t, r, "a", "a")
}

func TestAFailureStaysInTheJournal(t *testing.T) {
	r := begin(t, "a", "b", "c")
	stuck := filepath.Join(r.Root, "b")
	check(t, os.WriteFile(stuck, nil, 0o600))
	if err := elsewhere(t, r).Remove(Outcome{}); err == nil || !r.HasJournal() {
		t.Fatalf("want an error and a journal, got %v", err)
	}
	wantReleased(t, r, "c", "a", "pilot")
	check(t, os.Remove(stuck))
	check(t, elsewhere(t, r).Remove(Outcome{}))
	wantReleased(t, r, "c", "a", "pilot", "b", "a", "pilot")
}

func TestDamagedJournals(t *testing.T) {
	for tail, complaint := range map[string]string{
		`{"kind":"lamp","sta`:                    "",
		"{\"kind\":\"lamp\",\"sta\n":             "invalid character",
		"{\"kind\":\"torch\"}\n":                 "unknown kind",
		"{\"kind\":\"lamp\",\"state\":[true]}\n": "cannot unmarshal",
	} {
		r := begin(t, "a")
		_, err := r.journal.WriteString(tail)
		check(t, err)
		other := Open(r.Dir)
		err = other.Resume(testKinds)
		if complaint == "" {
			check(t, errors.Join(err, other.End(Outcome{})))
			wantReleased(t, r, "a")
		} else if err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("after %q, want %q and got %v", tail, complaint, err)
		}
		other.Close()
	}
}

func TestANameIsOnlyAnAlias(t *testing.T) {
	old := begin(t)
	if !old.Exists() || !Open(old.Dir).IsInUse() {
		t.Fatal("a run that has begun exists and is in use")
	}
	old.Close()
	check(t, os.RemoveAll(old.StateDir()))

	next := New(old.Root, "box", NewID("box"))
	defer next.Close()
	check(t, os.Mkdir(next.StateDir(), 0o700))
	check(t, next.Begin())
	ofVersion1 := &Run{Version: 1, Root: old.Root, Name: "box"}
	if old.Exists() || ofVersion1.Exists() || old.IsInUse() || !next.Exists() {
		t.Error("the new container passes for an old run's")
	}
	if found, err := Find("box"); err != nil || found.Dir != next.Dir || next.Earlier()[0].Dir != old.Dir {
		t.Errorf("the name leads to %+v, %v", found, err)
	}
}
