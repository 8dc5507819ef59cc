package git

import (
	"testing"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
)

func TestSeederMerge(t *testing.T) {
	s := Seeder{identity: gitconfig.Settings{{Key: "user.email", Value: "a@a.test"}, {Key: "user.name", Value: "A"}}}
	const email, name = "\temail = a@a.test" + hostMark, "\tname = A" + hostMark
	ours := func(identity string) string { return includeSettings + userSection + identity + includeOverrides }
	for before, want := range map[string]string{
		"": ours(email + name),
		// As the first release left it.
		"[user]\n\tname = \"Old\"" + hostMark + "[pull]\n\trebase\n": ours(email+name) + "[pull]\n\trebase\n",
		// git config --global has set the name.
		ours(email + "\tname = Own\n"): ours(email) + "[user]\n\tname = Own\n",
	} {
		if got := s.merge(before); got != want || s.merge(got) != want {
			t.Errorf("%q became %q, and then %q", before, got, s.merge(got))
		}
	}
	if !IsSeeded(ours(email)) || IsSeeded(ours(email)+"[include] path = x\n") {
		t.Error("only our own lines are to count as seeded")
	}
}
