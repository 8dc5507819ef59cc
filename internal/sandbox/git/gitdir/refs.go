package gitdir

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Symbolic starts the value of a ref that names another.
const Symbolic = "ref: "

// Refs maps the names of refs to their values: an object's name, or [Symbolic] and a ref's.
type Refs map[string]string

// ReftableStub is what a repository with a reftable has at refs/heads, to stop an older git.
const ReftableStub = "this repository uses the reftable format\n"

// CheckRef returns the value in a ref's file. Git writes through a symbolic ref
// to whatever file that names.
func CheckRef(text []byte) (value string, err error) {
	value = strings.TrimRight(string(text), " \r\n")
	target, isSymbolic := strings.CutPrefix(value, Symbolic)
	// The second is what HEAD holds beside a reftable.
	if IsID(value) || isSymbolic && (IsRef(target) || target == "refs/heads/.invalid") {
		return value, nil
	}
	return "", errors.New("it names neither an object nor a ref")
}

// ReadPacked reads packed-refs. It also returns the text without the replace refs that known lacks.
func ReadPacked(text []byte, known func(name, value string) bool) (refs Refs, safe []byte, err error) {
	refs = Refs{}
	var dropped bool
	for line := range strings.Lines(string(text)) {
		fields, isWhole := strings.CutSuffix(line, "\n")
		value, name, _ := strings.Cut(fields, " ")
		switch {
		case !isWhole:
			return nil, nil, errors.New("its last line is cut short")
		case strings.HasPrefix(line, "# pack-refs with:") && len(safe) == 0:
		case strings.HasPrefix(line, "^") && IsID(fields[1:]):
		case IsID(value) && isRefName(name):
			dropped, refs[name] = !IsRef(name) && !known(name, value), value
		default:
			return nil, nil, fmt.Errorf("%.80q is no ref", fields)
		}
		if !dropped {
			safe = append(safe, line...)
		}
	}
	return refs, safe, nil
}

// ReadTableList returns the paths of a reftable's files, the oldest first.
func ReadTableList(text []byte) (tables []string, err error) {
	for line := range strings.Lines(string(text)) {
		table := "reftable/" + strings.TrimSuffix(line, "\n")
		if !IsTable(table) {
			return nil, fmt.Errorf("%.80q is not the name of a table", line)
		}
		tables = append(tables, table)
	}
	return tables, nil
}

// CheckRefs checks the refs in one table, where an empty value is a deletion.
func CheckRefs(refs Refs, known func(name, value string) bool) error {
	for name, value := range refs {
		_, err := CheckRef([]byte(value))
		isListed := IsRef(name) || slices.Contains(pseudoRefs, name)
		if value != "" && (!isListed || err != nil) && !known(name, value) {
			return fmt.Errorf("it sets %.80q, which would change how the host's git reads history", name)
		}
	}
	return nil
}

// CheckShallow checks the list of commits whose parents were not fetched.
func CheckShallow(text []byte) error {
	for line := range strings.Lines(string(text)) {
		if !IsID(strings.TrimSuffix(line, "\n")) {
			return errors.New("a line names no commit")
		}
	}
	return nil
}

// CheckBisect checks a file whose words git bisect passes to other commands.
func CheckBisect(name string, text []byte) error {
	words := strings.Fields(strings.ReplaceAll(string(text), "'", " "))
	isOption := func(word string) bool { return word[0] == '-' && word != "--" }
	if slices.ContainsFunc(words, isOption) || name == "BISECT_TERMS" && strings.Contains(string(text), "..") {
		return errors.New("it holds an option")
	}
	return nil
}
