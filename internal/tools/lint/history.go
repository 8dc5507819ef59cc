package lint

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
	"github.com/aisb-runtime/aisb-runtime/pkg/spec"
)

type repository struct {
	// gitDir is relative to the scanned directory.
	gitDir string
	// only is the scanned directory's path in a repository that lies around it.
	only string
}

type object struct {
	id, kind string
	size     spec.Size
}

// enclosing returns the repository, if any, of which the directory is a part.
func (s *scan) enclosing() []repository {
	for top := s.dir; ; top = filepath.Dir(top) {
		if gitDir := filepath.Join(top, ".git"); files.Exists(gitDir) {
			if top == s.dir {
				return nil
			}
			only, _ := filepath.Rel(top, s.dir) // both are absolute
			gitDir, _ = filepath.Rel(s.dir, gitDir)
			return []repository{{gitDir, only + "/"}}
		}
		if top == "/" {
			return nil
		}
	}
}

// history scans all the objects of a repository, not just those that a branch
// leads to: a sandbox can read the amended and the stashed ones as well.
func (s *scan) history(repo repository) error {
	objects, err := s.listObjects(repo)
	if err != nil {
		return err
	}
	places, err := s.placeBlobs(repo, objects)
	if err != nil {
		s.unread("the names of some files in "+repo.gitDir, err)
	}
	var wanted []Finding
	var ids strings.Builder
	for _, o := range objects {
		place, named := places[o.id]
		if !named {
			place = Finding{Path: repo.gitDir, Object: o.id}
		}
		switch {
		case o.kind == "tree", !named && repo.only != "", named && keyscan.Ignores(place.Path):
		case o.size > maxFile:
			s.unread(place.Path+", object "+o.id, errTooLarge)
		default:
			wanted = append(wanted, place)
			ids.WriteString(o.id + "\n")
		}
	}
	return s.git(repo, ids.String(), []string{"cat-file", "--batch=%(objectsize)"}, func(out *bufio.Reader) error {
		for _, place := range wanted {
			var size spec.Size
			if _, err := fmt.Fscanln(out, &size); err != nil || size > maxFile {
				return fmt.Errorf("object %s is damaged", place.Object)
			}
			data := make([]byte, size+1) // a newline follows
			if _, err := io.ReadFull(out, data); err != nil {
				return err
			}
			if place.Commit == "" {
				place.Path += "/" // the rules ignore a path that ends in .git
			}
			s.Objects++
			s.check(place, data)
		}
		return nil
	})
}

func (s *scan) listObjects(repo repository) (objects []object, _ error) {
	err := s.git(repo, "", []string{"cat-file", "--batch-all-objects", "--batch-check"}, func(out *bufio.Reader) error {
		for {
			var o object
			if _, err := fmt.Fscanln(out, &o.id, &o.kind, &o.size); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("object %s is damaged", o.id)
			}
			objects = append(objects, o)
		}
	})
	return objects, err
}

// placeBlobs finds, for each blob, a commit that adds it and its path there.
func (s *scan) placeBlobs(repo repository, objects []object) (map[string]Finding, error) {
	var commits strings.Builder
	for _, o := range objects {
		if o.kind == "commit" {
			commits.WriteString(o.id + "\n")
		}
	}
	places := map[string]Finding{}
	args := []string{"diff-tree", "--stdin", "--root", "-r", "-m", "-z", "--", ":(top,literal)" + repo.only}
	err := s.git(repo, commits.String(), args, func(out *bufio.Reader) error {
		// A commit's id is followed by ":MODE MODE OLD NEW STATUS" and a path for each change.
		var commit, blob string
		for {
			field, err := out.ReadString(0)
			if err != nil {
				return nil //nolint:nilerr // the end; git's status tells if it came early
			}
			field = strings.TrimSuffix(field, "\x00")
			if blob != "" {
				// One harmless name must not hide a blob that also has another.
				if known := places[blob].Path; known == "" || keyscan.Ignores(known) {
					places[blob] = Finding{Path: repo.relative(field), Object: blob, Commit: commit}
				}
				blob = ""
			} else if change := strings.Fields(field); len(change) == 5 {
				blob = change[3]
			} else {
				commit = field
			}
		}
	})
	return places, err
}

// relative turns a path in the repository into one in the scanned directory.
func (repo repository) relative(path string) string {
	if repo.only != "" {
		return strings.TrimPrefix(path, repo.only)
	}
	return filepath.Join(filepath.Dir(repo.gitDir), path)
}

// git runs a plumbing command. The repository may be a stranger's, so the
// settings by which it could run a program or fetch are overruled.
func (s *scan) git(repo repository, input string, args []string, read func(*bufio.Reader) error) error {
	options := []string{"--git-dir", repo.gitDir, "--no-replace-objects", "-c", "core.fsmonitor="}
	cmd := exec.Command("git", append(options, args...)...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "GIT_") })
	cmd.Env = append(cmd.Env, "GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1")
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr = s.dir, strings.NewReader(input), &stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	readErr := read(bufio.NewReader(out))
	out.Close()
	if err := cmd.Wait(); err != nil && readErr == nil {
		reason, _, _ := strings.Cut(stderr.String(), "\n")
		return fmt.Errorf("git: %w: %s", err, reason)
	}
	return readErr
}
