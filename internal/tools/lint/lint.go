// Package lint finds likely secrets in a directory and in its git history. It
// says where they are, and never what they are.
package lint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

// maxFile is the size of the largest file that is read.
const maxFile = 16 * spec.MiB

var errTooLarge = fmt.Errorf("larger than %s", maxFile)

// Report is the result of a scan.
type Report struct {
	// Files and Objects count what was read, in the directory and in git.
	Files    int       `json:"files"`
	Objects  int       `json:"objects"`
	Findings []Finding `json:"findings"`
	// Unread says what could not be scanned, and why.
	Unread []string `json:"unread"`
}

// Finding is the place of a likely secret.
type Finding struct {
	Rule string `json:"rule"`
	// Path is relative to the directory. It is the repository's for an object
	// that no commit names, and for a commit's or a tag's message.
	Path string `json:"path"`
	Line int    `json:"line,omitempty"`
	// Object is set for a finding in history, and Commit if one adds the object.
	Object string `json:"object,omitempty"`
	Commit string `json:"commit,omitempty"`
}

type scan struct {
	Report
	dir string
	// seen keeps a secret from being reported for each version of its file.
	seen map[findingKey]bool
}

type findingKey struct{ path, rule, secret string }

// Scan reads the files below dir, following no link, and then their history.
func Scan(dir string) (Report, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		_, err = os.ReadDir(dir)
	}
	if err != nil {
		return Report{}, fmt.Errorf("%w\nhint: name the directory that holds the skills", err)
	}
	s := scan{
		Report: Report{Findings: []Finding{}, Unread: []string{}}, dir: files.Real(dir), seen: map[findingKey]bool{},
	}
	for _, repo := range append(s.directory("."), s.enclosing()...) {
		if err := s.history(repo); err != nil {
			s.unread("the history in "+repo.gitDir, err)
		}
	}
	return s.Report, nil
}

// directory scans a tree, and returns the repositories in it.
func (s *scan) directory(path string) (repos []repository) {
	entries, err := os.ReadDir(filepath.Join(s.dir, path))
	if err != nil {
		s.unread(path, err)
	}
	for _, entry := range entries {
		name := filepath.Join(path, entry.Name())
		switch {
		case entry.Name() == ".git":
			repos = append(repos, repository{gitDir: name})
			if config := filepath.Join(name, "config"); files.IsRegular(filepath.Join(s.dir, config)) {
				s.file(config) // a remote's URL can hold a token
			}
		case keyscan.Ignores(name):
		case entry.IsDir():
			repos = append(repos, s.directory(name)...)
		case entry.Type().IsRegular():
			s.file(name)
		}
	}
	return repos
}

func (s *scan) file(path string) {
	data, err := files.ReadAtMost(filepath.Join(s.dir, path), int64(maxFile))
	if spec.Size(len(data)) > maxFile {
		err = errTooLarge
	}
	if err != nil {
		s.unread(path, err)
		return
	}
	s.Files++
	s.check(Finding{Path: path}, data)
}

// check reports the secrets in data, which is at the given place.
func (s *scan) check(place Finding, data []byte) {
	for _, m := range keyscan.Find(place.Path, data) {
		key := findingKey{place.Path, m.Rule, m.Secret}
		if place.Object != "" && s.seen[key] {
			continue
		}
		s.seen[key] = true
		s.Findings = append(s.Findings, Finding{
			m.Rule, keyscan.Redact(place.Path), m.Line, place.Object, place.Commit,
		})
	}
}

func (s *scan) unread(what string, err error) {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	s.Unread = append(s.Unread, keyscan.Redact(what+" ("+err.Error()+")"))
}
