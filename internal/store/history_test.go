package store

import (
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	runs := []*Run{
		{Name: "boxer", Dir: "boxer-4"},
		{Name: "box", Dir: "box-3"},
		{Name: "box", Dir: "box-2"},
		{Name: "task", Dir: "task-1"},
		{Name: "task", Dir: "task-0"},
	}
	for _, c := range []struct{ asked, id, complaint string }{
		{asked: "box", id: "box-3"},
		{asked: "box-2", id: "box-2"},
		{asked: "boxe", id: "boxer-4"},
		{asked: "t", id: "task-1"},
		{asked: "bo", complaint: "both boxer and box"},
		{asked: "box-", complaint: "is known"},
		{asked: "", complaint: "is known"},
	} {
		r, err := choose(runs, c.asked)
		if err == nil && r.ID() != c.id || err != nil && (c.id != "" || !strings.Contains(err.Error(), c.complaint)) {
			t.Errorf("%+v: got %+v, %v", c, r, err)
		}
	}
}
