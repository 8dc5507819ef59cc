package repo

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitconfig"
	"github.com/aisb-runtime/aisb-runtime/internal/sandbox/git/gitdir"
)

// ReadRefs reads HEAD and the refs of a git directory in a layer. It runs no git,
// which would obey whatever else a sandbox has left there.
func ReadRefs(l Layer, dir string) (gitdir.Refs, error) {
	if l.Has(path.Join(dir, gitdir.TableList), unix.S_IFREG) {
		tables, err := readTables(l, dir)
		refs := gitdir.Refs{}
		for _, table := range tables {
			maps.Copy(refs, table.Refs)
		}
		maps.DeleteFunc(refs, func(_, value string) bool { return value == "" })
		return refs, err
	}
	packed, err := l.ReadFile(path.Join(dir, gitdir.PackedRefs))
	if IfPresent(err) != nil {
		return nil, err
	}
	refs, _, err := gitdir.ReadPacked(packed, func(string, string) bool { return true })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", gitdir.PackedRefs, err)
	}
	read := func(file string, kind fs.FileMode) error {
		name := strings.TrimPrefix(file[len(dir):], "/")
		if !kind.IsRegular() || strings.HasSuffix(name, gitdir.LockSuffix) {
			return nil
		}
		text, err := l.ReadFile(file)
		if value, bad := gitdir.CheckRef(text); bad == nil { // git ignores a broken ref too
			refs[name] = value
		}
		return IfPresent(err)
	}
	if err := read(path.Join(dir, gitdir.Head), 0); err != nil {
		return nil, err
	}
	return refs, l.Walk(path.Join(dir, "refs"), read)
}

// ReadRef returns one ref's value, or "". Without reftable, the time hardly grows with their number.
func ReadRef(l Layer, dir, name string) string {
	if l.Has(path.Join(dir, gitdir.TableList), unix.S_IFREG) {
		refs, _ := ReadRefs(l, dir) // see above
		return refs[name]
	}
	text, _ := l.ReadFile(path.Join(dir, name)) // it may be packed, or not exist
	if value, err := gitdir.CheckRef(text); err == nil {
		return value
	}
	packed, _ := l.ReadFile(path.Join(dir, gitdir.PackedRefs)) // see above
	end := bytes.Index(packed, []byte(" "+name+"\n"))
	if end < 0 {
		return ""
	}
	return string(packed[bytes.LastIndexByte(packed[:end], '\n')+1 : end])
}

func readTables(l Layer, dir string) (tables []*gitdir.Table, err error) {
	list, err := l.ReadFile(path.Join(dir, gitdir.TableList))
	if err != nil {
		return nil, err
	}
	names, err := gitdir.ReadTableList(list)
	for _, name := range names {
		data, err := l.ReadFile(path.Join(dir, name))
		if err != nil {
			return nil, err
		}
		table, err := gitdir.ReadTable(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		tables = append(tables, table)
	}
	return tables, err
}

// ReadLog reads a ref's log, the oldest line first.
func ReadLog(l Layer, dir, ref string) (log []gitdir.LogEntry, err error) {
	if !l.Has(path.Join(dir, gitdir.TableList), unix.S_IFREG) {
		text, err := l.ReadFile(path.Join(dir, "logs", ref))
		for line := range strings.Lines(string(text)) {
			head, message, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
			if fields := strings.Fields(head); len(fields) > 1 && gitdir.IsID(fields[1]) {
				log = append(log, gitdir.LogEntry{ID: fields[1], Message: message})
			}
		}
		return log, IfPresent(err)
	}
	tables, err := readTables(l, dir)
	lines := map[string]gitdir.LogEntry{}
	for _, table := range tables {
		entries, err := table.Log(ref)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			lines[entry.Key] = entry
		}
	}
	for _, key := range slices.Backward(slices.Sorted(maps.Keys(lines))) {
		if entry := lines[key]; strings.Trim(entry.ID, "0") != "" {
			log = append(log, entry)
		}
	}
	return log, err
}

// Entries reads an index that the host's git wrote for d. Without one, there are none.
func (t *Tree) Entries(d Dir, l Layer, name string) (entries []gitdir.Entry, err error) {
	f, err := l.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, IfPresent(err)
	}
	defer f.Close()
	data, err := ReadAll(f)
	if err != nil {
		return nil, err
	}
	if index, err := gitdir.ReadIndex(data, t.Hash(d)); err == nil && !index.Partial {
		return index.Entries, nil
	}
	// Git knows where the rest of a split or sparse index is.
	cmd := t.Command(t.Abs(d.Path), "ls-files", "--stage", "-v", "-z")
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, "GIT_INDEX_FILE=/proc/self/fd/3", "GIT_WORK_TREE=/"), []*os.File{f}
	out, err := Output(cmd, nil)
	for line := range strings.FieldsFuncSeq(string(out), func(r rune) bool { return r == 0 }) {
		head, file, _ := strings.Cut(line, "\t")
		tag, head, _ := strings.Cut(head, " ")
		fields := strings.Fields(head)
		mode, _ := strconv.ParseUint(fields[0], 8, 32) // git's own output is well formed
		id, _ := hex.DecodeString(fields[1])
		entries = append(entries, gitdir.Entry{
			Path: file, ID: id, Mode: uint32(mode), Stage: int(fields[2][0] - '0'),
			Marks: gitdir.Marks{AssumeUnchanged: tag == strings.ToLower(tag), SkipWorktree: strings.EqualFold(tag, "S")},
		})
	}
	return entries, err
}

func readSettings(l Layer, name string) (gitconfig.Settings, error) {
	text, err := l.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return gitconfig.Parse(text)
}

// IndexForSandbox returns an index of the host's with the sandbox's user in it, and the masked
// files marked. One that cannot be read is left for the git inside to judge.
func (t *Tree) IndexForSandbox(d Dir, data []byte) []byte {
	index, err := gitdir.ReadIndex(data, t.Hash(d))
	if err != nil {
		return data
	}
	t.markMasked(d, index.Entries)
	translated, err := index.Translate(t.Owner, t.Inside)
	if err != nil {
		return data
	}
	return translated
}

// Redact takes out of a reflog the credentials that git pull records with a URL.
func Redact(log []byte) []byte { return []byte(gitconfig.StripUserinfo(string(log))) }

// LockReason is shown for a worktree whose files the sandbox does not have, so that git does not prune it.
const LockReason = "outside the sandbox\n"
