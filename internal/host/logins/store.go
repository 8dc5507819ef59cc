// Package logins keeps the subscription logins of agents, outside every home.
// A sandbox gets stand-ins for their tokens.
package logins

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/intercept"
	"github.com/aisb-runtime/aisb-runtime/pkg/seed"
)

const version = 1

// Login is a stored login.
type Login struct {
	Version   int       `json:"version"`
	Created   time.Time `json:"created"`
	Refreshed time.Time `json:"refreshed"`
	// Expires is when the access token does, if that is known.
	Expires  time.Time `json:"expires,omitzero"`
	Tokens   Tokens    `json:"tokens"`
	StandIns Tokens    `json:"standIns"`
	// Client is how the agent asked for it, with the fields that a refresh repeats.
	Client intercept.Grant `json:"client"`
	// Public is what else the issuer said.
	Public map[string]json.RawMessage `json:"public,omitempty"`
	// Documents are what the agent wrote to its home, by file. They hold the stand-ins.
	Documents map[string]seed.Object `json:"documents,omitempty"`
}

// Tokens are named as in an issuer's reply.
type Tokens struct {
	Access  string `json:"access_token"`
	Refresh string `json:"refresh_token,omitempty"`
	ID      string `json:"id_token,omitempty"`
}

// Store is a directory with a file for each login.
type Store struct{ Dir string }

// Default returns the user's logins.
func Default() Store { return Store{filepath.Join(host.DataDir(), "logins")} }

// Pending returns where a run keeps a login that it is making, until that is whole.
func Pending(stateDir string) Store { return Store{filepath.Join(stateDir, "logins")} }

func (s Store) path(name string) string { return filepath.Join(s.Dir, name+".json") }

// Names lists the logins, in order.
func (s Store) Names() (names []string, err error) {
	entries, err := os.ReadDir(s.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}

// Read returns a login. If there is none, the error is [fs.ErrNotExist].
func (s Store) Read(name string) (l Login, err error) {
	data, err := os.ReadFile(s.path(name))
	switch {
	case err != nil:
		return l, err
	case json.Unmarshal(data, &l) != nil: // whose error might quote a token
		return l, fmt.Errorf("%s is damaged\nhint: aisb-runtime login rm %s", s.path(name), name)
	case l.Version != version:
		return l, fmt.Errorf("%s has version %d\nhint: upgrade aisb-runtime", s.path(name), l.Version)
	}
	return l, nil
}

// lock keeps every other process from changing a login until the file is closed.
func (s Store) lock() (*os.File, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	return files.Lock(s.Dir, unix.LOCK_EX)
}

// write needs the lock.
func (s Store) write(name string, l Login) error {
	data, err := json.Marshal(l)
	if err != nil {
		return err
	}
	files.RemovePartial(s.Dir, name+".json")
	return files.Replace(s.path(name), data, 0o600)
}

// Save stores a login in place of any other of that name.
func (s Store) Save(name string, l Login) error {
	held, err := s.lock()
	if err != nil {
		return err
	}
	defer held.Close()
	return s.write(name, l)
}

// Remove deletes a login. The issuer is not told.
func (s Store) Remove(name string) error {
	held, err := s.lock()
	if err != nil {
		return err
	}
	defer held.Close()
	files.RemovePartial(s.Dir, name+".json")
	return errors.Join(os.Remove(s.path(name)), os.RemoveAll(s.homesOf(name)))
}

func (s Store) homesOf(name string) string { return filepath.Join(s.Dir, name+".homes") }

// WasGiven reports whether a home has had the stand-ins of a login. Any other login there is then a run's work.
func (s Store) WasGiven(name, home string) bool {
	return files.Exists(filepath.Join(s.homesOf(name), home))
}

// NoteGiven is for [Store.WasGiven].
func (s Store) NoteGiven(name, home string) error {
	return os.MkdirAll(filepath.Join(s.homesOf(name), home), 0o700)
}
