package checkpoint

import (
	"fmt"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// Move takes back to its old path something of which the checkpoint has no copy, such as a large
// ignored file in a directory that the run renamed. To delete it as new would delete the only one.
type Move struct {
	From, To string
	state    State
}

// findMoves returns the moves that reverse those among the changes of a run that began at a time.
func findMoves(project string, began time.Time, changes []Change) (moves []Move) {
	gone := map[uint64]Change{}
	for _, c := range changes {
		if c.Before.omitted != kept && c.Before.omitted != foreign && c.After.Kind == None {
			gone[c.Before.inode] = c
		}
	}
	for _, c := range changes {
		old, found := gone[c.After.inode]
		isBelowMove := func(m Move) bool { return files.Within(c.Path, m.From) }
		if found && c.Before.Kind == None && c.After.Kind == old.Before.Kind && !slices.ContainsFunc(moves, isBelowMove) &&
			isOlder(path.Join(project, c.Path), old.Before, began) {
			moves = append(moves, Move{From: c.Path, To: old.Path, state: old.Before})
		}
	}
	return moves
}

// isOlder reports whether a path has the very file that was seen, and not a later one that was given its inode.
func isOlder(name string, seen State, than time.Time) bool {
	var st unix.Statx_t
	const wanted = unix.STATX_INO | unix.STATX_SIZE | unix.STATX_BTIME
	if unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, wanted, &st) != nil || st.Ino != seen.inode {
		return false
	}
	if st.Mask&unix.STATX_BTIME == 0 {
		return seen.Kind == File && int64(st.Size) == seen.Size
	}
	return time.Unix(st.Btime.Sec, int64(st.Btime.Nsec)).Before(than)
}

// covers reports whether the move stands for a change.
func (m Move) covers(c Change) bool { return c.Path == m.To || files.Within(c.Path, m.From) }

func withoutMoved(changes []Change, moves []Move) []Change {
	return slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return slices.ContainsFunc(moves, func(m Move) bool { return m.covers(c) })
	})
}

func (m Move) String() string { return display(m.From, m.state) + " to " + display(m.To, m.state) }

// planMove follows the plan for the directories.
func (u *Undo) planMove(m Move) {
	if now, err := lookAt(u.project, m.To); err == nil && now.Kind == None && u.hasDir(path.Dir(m.To)) {
		u.Moves = append(u.Moves, m)
	} else {
		u.Conflicts = append(u.Conflicts, display(m.From, m.state)+", which was "+display(m.To, m.state))
	}
}

// asEdits describes the moves for the undo's own checkpoint.
func asEdits(moves []Move) (edits []Edit) {
	for _, m := range moves {
		edits = append(edits,
			Edit{Change: Change{Path: m.From, Before: m.state}},
			Edit{Change: Change{Path: m.To, After: m.state}})
	}
	return edits
}

// move makes the moves, and removes the new directories that only they kept from going.
func (u *Undo) move() error {
	for _, m := range u.Moves {
		err := safefs.In(u.project, m.From, func(from *os.Root, old string) error {
			return safefs.In(u.project, m.To, func(to *os.Root, name string) error { return rename(from, old, to, name) })
		})
		if err != nil {
			return fmt.Errorf("%s: %w", m, err)
		}
	}
	refused, err := Make(u.Of.Project, slices.DeleteFunc(slices.Clone(u.Edits), func(e Edit) bool {
		heldMoved := slices.ContainsFunc(u.Moves, func(m Move) bool { return files.Within(m.From, e.Path) })
		return e.After.Kind != None || !heldMoved
	}))
	for _, r := range refused {
		if r.IsDenied() {
			u.Denied = append(u.Denied, r.Path)
		}
	}
	return err
}

func rename(from *os.Root, old string, to *os.Root, name string) error {
	source, err := from.Open(".")
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := to.Open(".")
	if err != nil {
		return err
	}
	defer target.Close()
	err = unix.Renameat2(int(source.Fd()), old, int(target.Fd()), name, unix.RENAME_NOREPLACE)
	return os.NewSyscallError("rename", err)
}
