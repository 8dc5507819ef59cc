// Package gitdir is the list of what is safe in a git directory: which names the
// host's git may get from a sandbox, and with what content. It does no I/O of its own.
package gitdir

import (
	"path"
	"slices"
	"strings"
)

// Names in a git directory.
const (
	Head           = "HEAD"
	Index          = "index"
	Config         = "config"
	WorktreeConfig = "config.worktree"
	CommonDir      = "commondir"
	Backlink       = "gitdir"
	Hooks          = "hooks"
	PackedRefs     = "packed-refs"
	TableList      = "reftable/tables.list"
	Alternates     = "objects/info/alternates"
	Replacements   = "refs/replace/"
	LockSuffix     = ".lock"
)

// Class says what becomes of a sandbox's writes to a file.
type Class int

const (
	// Private files are the sandbox's own, and the host's are not shown. Any name
	// that is not listed is one.
	Private Class = iota
	// Borrowed files show the host's, and a change to one stays inside.
	Borrowed
	// Data files are the host's, whatever they hold.
	Data
	// Checked files are the host's, and new content is checked first.
	Checked
	// Object files are added to the host's once they are checked, and never changed.
	Object
	// Lock files keep the host's git and the sandbox's from writing one file at once.
	Lock
)

// IsShared reports whether writes reach the host.
func (c Class) IsShared() bool { return c >= Data }

var (
	pseudoRefs = strings.Fields(`HEAD ORIG_HEAD CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD BISECT_HEAD AUTO_MERGE
		MERGE_AUTOSTASH BISECT_EXPECTED_REV NOTES_MERGE_PARTIAL NOTES_MERGE_REF`)
	dataFiles = strings.Fields(`FETCH_HEAD MERGE_HEAD MERGE_MSG MERGE_MODE SQUASH_MSG COMMIT_EDITMSG TAG_EDITMSG
		NOTES_EDITMSG BISECT_LOG BISECT_ANCESTORS_OK BISECT_FIRST_PARENT locked`)
	checkedFiles = []string{Index, PackedRefs, TableList, "shallow", "BISECT_START", "BISECT_TERMS", "BISECT_NAMES"}
	// sequences has the plain files of a rebase, an am and a cherry-pick. See also [filters].
	sequences = map[string][]string{
		"rebase-merge": strings.Fields(`git-rebase-todo.backup done onto orig-head msgnum end interactive message
			author-script patch stopped-sha amend rewritten-list rewritten-pending reschedule-failed-exec
			no-reschedule-failed-exec drop_redundant_commits keep_redundant_commits autostash quiet verbose signoff
			allow_rerere_autoupdate message-squash message-fixup current-fixups squash-onto cdate_is_adate ignore_date
			strategy_opts dropped`),
		"rebase-apply": strings.Fields(`next last threeway quiet sign utf8 keep keepcr messageid scissors quoted-cr
			rerere-autoupdate rebasing applying abort-safety author-script final-commit original-commit patch msg info
			dirtyindex rewritten onto orig-head autostash verbose signoff allow_rerere_autoupdate`),
		"sequencer": {"head", "abort-safety"},
	}
)

// Classify returns the class of a regular file, by its path in a git directory.
func Classify(name string) Class {
	if locked, ok := strings.CutSuffix(name, LockSuffix); ok {
		if class := Classify(locked); class == Data || class == Checked || IsTable(locked) {
			return Lock
		}
		return Private
	}
	top, rest, _ := strings.Cut(name, "/")
	switch {
	case slices.Contains(pseudoRefs, name), slices.Contains(checkedFiles, name), filters[name] != nil, IsRef(name):
		return Checked
	case slices.Contains(dataFiles, name), slices.Contains(sequences[top], rest):
		return Data
	case top == "logs" && (rest == Head || IsRef(rest)):
		return Data
	case top == "rebase-apply" && rest != "" && strings.Trim(rest, "0123456789") == "":
		return Data
	case isPackFile(name, ".promisor"):
		return Data
	case ObjectID(name) != "", IsLFSObject(name), IsPack(name), isPackFile(name, ".idx"), IsTable(name):
		return Object
	case isBorrowed(name):
		return Borrowed
	}
	return Private
}

func isBorrowed(name string) bool {
	for _, prefix := range []string{
		Replacements, "rr-cache/", "sharedindex.", "objects/info/commit-graph", "objects/pack/pack-",
		"objects/pack/loose-", "objects/pack/multi-pack-index",
	} {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return name == Alternates || name == "MERGE_RR"
}

// ClassifyDir returns the class of a directory: Data if it is the host's.
func ClassifyDir(name string) Class {
	parts := strings.Split(name, "/")
	switch {
	case slices.Contains([]string{"", "refs", "logs", "logs/refs", "reftable", "lfs", "lfs/objects"}, name):
		return Data
	case slices.Contains([]string{"objects", "objects/pack", "objects/info"}, name), sequences[name] != nil:
		return Data
	case IsRef(strings.TrimPrefix(name, "logs/")):
		return Data
	case path.Dir(name) == "objects" && isHex(parts[1], 2):
		return Data
	case strings.HasPrefix(name, "lfs/objects/") && len(parts) <= 4 && isHex(parts[2], 2) && isHex(path.Base(name), 2):
		return Data
	case isBorrowed(name + "/"), parts[0] == "modules", name == "worktrees":
		return Borrowed
	}
	return Private
}

// IsKept reports whether what a sandbox writes at a name that is not shared
// outlasts the run. What lies among the host's files would go stale, or hide them.
func IsKept(name string) bool {
	top, _, _ := strings.Cut(name, "/")
	if strings.HasPrefix(name+"/", Replacements) || top == "rr-cache" {
		return true
	}
	isTemporary := slices.ContainsFunc([]string{"index", "next-index", "packed-refs", "shallow", "gc.", "MERGE_RR"},
		func(prefix string) bool { return strings.HasPrefix(top, prefix) })
	return !isTemporary && top != CommonDir && Classify(top) == Private && ClassifyDir(top) != Data
}

// IsEssential reports whether a directory would be no repository, or lose its refs at a stroke, without name.
func IsEssential(name string) bool {
	return slices.Contains([]string{
		"", Head, CommonDir, Backlink, PackedRefs, TableList, "objects", "objects/pack", "refs", "reftable",
	}, name)
}

// IsHistory reports whether a name belongs to the repository, and not to the state of one work tree.
func IsHistory(name string) bool {
	top, _, _ := strings.Cut(strings.TrimSuffix(name, LockSuffix), "/")
	return slices.Contains([]string{Head, PackedRefs, "refs", "logs", "reftable", "objects", "lfs", "shallow"}, top)
}

// IsRef reports whether name is a ref that the host may get, as git-check-ref-format(1) has them.
func IsRef(name string) bool {
	return isRefName(name) && !strings.HasPrefix(strings.ToLower(name)+"/", Replacements)
}

func isRefName(name string) bool {
	isBad := func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) }
	if !strings.HasPrefix(name, "refs/") || strings.ContainsFunc(name, isBad) {
		return false
	}
	return !slices.ContainsFunc([]string{"..", "@{", "//", "/.", ".lock/"},
		func(part string) bool { return strings.Contains(name+"/", part) })
}

func isHex(text string, lengths ...int) bool {
	return slices.Contains(lengths, len(text)) && strings.Trim(text, "0123456789abcdef") == ""
}

// IsID reports whether text is the name of an object.
func IsID(text string) bool { return isHex(text, 40, 64) }

// ObjectID returns the name of the loose object at a path, or "".
func ObjectID(name string) string {
	rest, ok := strings.CutPrefix(name, "objects/")
	if first, last, _ := strings.Cut(rest, "/"); ok && len(first) == 2 && IsID(first+last) {
		return first + last
	}
	return ""
}

// IsLFSObject reports whether name is where Git LFS keeps a file.
func IsLFSObject(name string) bool {
	id := path.Base(name)
	return isHex(id, 64) && name == "lfs/objects/"+id[:2]+"/"+id[2:4]+"/"+id
}

// IsPack reports whether name is a pack.
func IsPack(name string) bool { return isPackFile(name, ".pack") }

func isPackFile(name, suffix string) bool {
	rest, ok := strings.CutPrefix(name, "objects/pack/pack-")
	id, hasSuffix := strings.CutSuffix(rest, suffix)
	return ok && hasSuffix && IsID(id)
}

// IsTable reports whether name is one of a reftable's files.
func IsTable(name string) bool {
	rest, ok := strings.CutPrefix(name, "reftable/0x")
	stem, ext, _ := strings.Cut(rest, ".")
	return ok && (ext == "ref" || ext == "log") && strings.Trim(stem, "0123456789abcdefx-") == ""
}

// IsWorkTreePath reports whether git would put a path in an index.
func IsWorkTreePath(name string, isLink bool) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." {
			return false
		}
		if !strings.ContainsAny(part, "gG") { // which all that follow have
			continue
		}
		// Git refuses, on every system, what NTFS would take for these names.
		for alias := range strings.SplitSeq(part, `\`) {
			alias, _, _ = strings.Cut(alias, ":")
			alias = strings.TrimRight(alias, ". ")
			if strings.EqualFold(alias, ".git") || strings.EqualFold(alias, "git~1") ||
				isLink && strings.EqualFold(alias, ".gitmodules") {
				return false
			}
		}
	}
	return true
}
