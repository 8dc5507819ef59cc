package held

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/repo"
)

// Committed returns what the sandbox's commits have changed, up to one that the host has been given.
func (r *Repository) Committed(d repo.Dir, commit string) ([]repo.Difference, error) {
	start := r.base.Dirs[d.Path].Refs[gitdir.Head]
	if branch, ok := strings.CutPrefix(start, gitdir.Symbolic); ok && r.base.Dirs[d.Common] != nil {
		start = r.base.Dirs[d.Common].Refs[branch]
	}
	return r.host.Differences(d, start, commit)
}

// DropMerged is for when the host has merged the commit that the sandbox is on. Only what
// the sandbox has staged on top of that still counts as a change. It can be run again after a kill.
func (r *Repository) DropMerged(d repo.Dir, commit string, committed []repo.Difference) error {
	entries := map[string]gitdir.PathState{}
	for _, c := range committed {
		entries[c.Path] = gitdir.PathState{}
		if c.After != "" {
			entries[c.Path] = gitdir.PathState{Stages: c.Mode + " " + c.After + " 0\t" + c.Path + "\x00"}
		}
	}
	index := path.Join(indexes, d.At(gitdir.Index).Path)
	if err := r.top.RemoveAll(index + gitdir.LockSuffix); err != nil {
		return err
	}
	if r.top.Has(index, unix.S_IFREG) {
		if err := r.host.StageIn(d, r.top, index, entries); err != nil {
			return err
		}
	}
	changes, err := r.Changes()
	if err != nil {
		return err
	}
	refs, err := repo.ReadRefs(r.files, d.Path)
	if err != nil {
		return err
	}
	var rest []Change
	for _, c := range changes {
		isHead := c.Place.Path == d.At(gitdir.Head).Path
		isBranch := c.Place.Dir.Path == d.Common && strings.HasPrefix(c.Place.Name, "refs/heads/") && c.Before != "" &&
			(c.Conflict || refs[gitdir.Head] == gitdir.Symbolic+c.Place.Name)
		if c.Kind == Ref && (isHead || isBranch && gitdir.IsID(c.After) && r.host.Contains(d, commit, c.After)) {
			r.base.Dirs[c.Place.Dir.Path].Refs[c.Place.Name] = c.After
		} else {
			rest = append(rest, c)
		}
	}
	// The host may have merged it into another branch, and the sandbox goes on from there.
	if err := r.followRefs(d, rest); err != nil {
		return err
	}
	return r.save()
}

// Switched returns what the host's HEAD was, if a change conflicts because the host has switched away from that.
func (r *Repository) Switched(c Change) (from string) {
	d := c.Place.Dir
	if !c.Conflict || c.Kind != Index && c.Kind != State && c.Place.Name != gitdir.Head {
		return ""
	}
	host, hostErr := repo.ReadRefs(r.host.Host, d.Path)
	own, ownErr := repo.ReadRefs(r.files, d.Path)
	from, now := r.base.Dirs[d.Path].Refs[gitdir.Head], host[gitdir.Head]
	// A detached HEAD also moves with each commit.
	if hostErr != nil || ownErr != nil || now == from || now == own[gitdir.Head] || gitdir.IsID(from) && gitdir.IsID(now) {
		return ""
	}
	return from
}
