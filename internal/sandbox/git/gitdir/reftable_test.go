package gitdir

import (
	"maps"
	"os"
	"testing"
)

// Git 2.56 wrote the table, after a commit, an annotated tag and a replace ref.
func TestReadTable(t *testing.T) {
	const commit, tag = "ebaf81f22ac8918af4a2f4e50ea8522efa34ea6c", "b3883ff1decd333bf358648a17baed66504be912"
	data, err := os.ReadFile("testdata/table.ref")
	if err != nil {
		t.Fatal(err)
	}
	table, err := ReadTable(data)
	want := Refs{Head: "ref: refs/heads/main", "refs/heads/main": commit, "refs/tags/v1": tag, Replacements + tag: commit}
	if err != nil || !maps.Equal(table.Refs, want) {
		t.Fatalf("read %v, with %v", table, err)
	}
	if log, err := table.Log("refs/heads/main"); err != nil || len(log) != 1 || log[0].ID != commit {
		t.Errorf("the log is %v, with %v", log, err)
	}
	for _, isHosts := range []bool{false, true} {
		if err := CheckRefs(table.Refs, func(string, string) bool { return isHosts }); (err == nil) != isHosts {
			t.Errorf("the host has the replace ref is %v, and the check says %v", isHosts, err)
		}
	}
	// A sandbox can write any bytes.
	for i := range data {
		if _, err := ReadTable(data[:i]); err == nil {
			t.Errorf("its first %d bytes are read as a table", i)
		}
		data[i] ^= 0xff
		if table, err := ReadTable(data); err == nil {
			_, _ = table.Log(Head) // it must only not panic
		}
		data[i] ^= 0xff
	}
}
