package checkpoint

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run takes a checkpoint around a change to a project.
func run(t *testing.T, project, id string, change func() error) {
	s, err := Open(project)
	check(t, err)
	defer s.Close()
	c := &Checkpoint{ID: id, Name: id, For: ForRun}
	_, err = s.begin(context.Background(), c, nil)
	check(t, err)
	check(t, change())
	_, err = s.finish(c, false)
	check(t, err)
}

func TestHistoryIsBoundedInSize(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	const size = 100 * blockSize
	project := t.TempDir()
	text := func(n int) []byte { return []byte(strings.Repeat(fmt.Sprint(n), size)) }
	for n := range 8 {
		run(t, project, fmt.Sprint(n), func() error { return os.WriteFile(project+"/file", text(n), 0o644) })
	}
	s, err := Open(project)
	check(t, err)
	check(t, s.collect(5*size/2))
	s.Close()
	// What the last run replaced is in the latest tree, so two more fit.
	if ids := recordIDs(s.dir); !slices.Equal(ids, []string{"5", "6", "7"}) {
		t.Errorf("the checkpoints are %q", ids)
	}
	if objects, _ := os.ReadDir(s.dir + "/objects"); len(objects) != 3+3+2 {
		t.Errorf("there are %d objects, for three contents, three lists of changes and a tree", len(objects))
	}
	u, err := PlanUndo(Find(project, "5"), nil, true)
	check(t, err)
	defer u.Close()
	_, err = u.Do()
	check(t, err)
	if got, _ := os.ReadFile(project + "/file"); string(got) != string(text(4)) {
		t.Errorf("the file has %.10q", got)
	}
}

func TestProjectsAreBounded(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	first := t.TempDir()
	run(t, first, "kept", func() error { return os.Mkdir(first+"/new", 0o755) })
	for range maxProjects + 5 {
		run(t, t.TempDir(), "idle", func() error { return nil })
	}
	if stores, _ := os.ReadDir(storesDir(host.DataDir())); len(stores) != maxProjects {
		t.Errorf("there are %d stores", len(stores))
	}
	if Find(first, "kept") == nil {
		t.Error("the one with something to undo is gone")
	}
}

func TestUnreadableRecordIsNotCollected(t *testing.T) {
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	project := t.TempDir()
	check(t, os.WriteFile(project+"/file", []byte("only copy"), 0o644))
	run(t, project, "rm", func() error { return os.Remove(project + "/file") })
	run(t, project, "idle", func() error { return nil })
	s, err := Open(project)
	check(t, err)
	defer s.Close()
	// A loop of links stands for any error of the moment.
	record := s.dir + "/" + recordName("rm")
	check(t, os.Rename(record, s.dir+"/aside"))
	check(t, os.Symlink("rm", record))
	if s.collect(maxHistory) == nil {
		t.Error("the collection went ahead")
	}
	sum, size, _ := SumOf(strings.NewReader("only copy"))
	if !s.has(sum, size) {
		t.Error("the file's content is gone")
	}
}
