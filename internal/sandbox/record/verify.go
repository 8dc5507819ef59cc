package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const (
	maxSums = 1 << 30
	maxKeys = 1 << 20
)

// Verdict is what Verify found.
type Verdict struct {
	OK bool `json:"ok"`
	// Signer is the fingerprint of the key that signed.
	Signer   string    `json:"signer,omitempty"`
	Files    int       `json:"files"`
	Problems []Problem `json:"problems"`
}

// Problem is one reason not to trust a record.
type Problem struct {
	File string `json:"file"`
	// Kind is "changed", "missing", "added", "bad-signature" or "untrusted-key".
	Kind string `json:"kind"`
}

// Trusted returns the keys in files of public keys or of allowed signers, or
// with no file the caller's own.
func Trusted(paths []string) (keys []ssh.PublicKey, err error) {
	if len(paths) == 0 && files.Exists(KeyPath()) {
		own, err := loadKey(KeyPath())
		if err != nil {
			return nil, err
		}
		return []ssh.PublicKey{own.PublicKey()}, nil
	}
	for _, path := range paths {
		data, err := files.ReadAtMost(path, maxKeys)
		if err != nil {
			return nil, err
		}
		before := len(keys)
		for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
			if key := parseSigner(strings.TrimSpace(line)); key != nil {
				keys = append(keys, key)
			}
		}
		if len(keys) == before {
			return nil, fmt.Errorf("%s has no public key for records\n"+
				"hint: give what aisb-runtime record key prints; lines with an option other than namespaces are "+
				"passed over", path)
		}
	}
	return keys, nil
}

// parseSigner returns nil for a line with a restriction that we cannot honour.
func parseSigner(line string) ssh.PublicKey {
	if key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); err == nil && len(options) == 0 {
		return key
	}
	fields := strings.Fields(line)
	if len(fields) < 2 || strings.HasPrefix(line, "#") {
		return nil
	}
	key, _, options, _, err := ssh.ParseAuthorizedKey([]byte(strings.Join(fields[1:], " ")))
	if err != nil || slices.ContainsFunc(options, func(option string) bool {
		list, ok := strings.CutPrefix(option, "namespaces=")
		return !ok || !slices.Contains(strings.Split(strings.Trim(list, `"`), ","), Namespace)
	}) {
		return nil
	}
	return key
}

// Verify checks a record's signature against the trusted keys, and its files
// against the signed sums.
func Verify(dir string, trusted []ssh.PublicKey) (Verdict, error) {
	v := Verdict{Problems: []Problem{}}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return v, fmt.Errorf("%w\nhint: name the directory that --record made", err)
	}
	defer root.Close()
	list, err := v.read(root, sumsName, maxSums)
	if err != nil {
		return v, err
	}
	armored, err := v.read(root, signatureName, maxKeys)
	if err != nil || list == nil {
		return v, err
	}
	if armored != nil {
		v.checkSignature(list, armored, trusted)
	}
	if err := v.checkFiles(root, string(list)); err != nil || len(v.Problems) > 0 {
		return v, err
	}
	var m struct{ Version int }
	text, err := safefs.ReadFile(root, manifestName, maxSums)
	if err = errors.Join(err, json.Unmarshal(text, &m)); err == nil && m.Version > Version {
		err = fmt.Errorf("the record has version %d, and this release reads %d\n"+
			"hint: use a newer release", m.Version, Version)
	}
	v.OK = err == nil
	return v, err
}

func (v *Verdict) add(file, kind string) { v.Problems = append(v.Problems, Problem{file, kind}) }

// read returns nil for a file that is missing.
func (v *Verdict) read(root *os.Root, name string, limit int64) ([]byte, error) {
	if info, err := root.Lstat(name); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		v.add(name, "missing")
		return nil, nil
	}
	return safefs.ReadFile(root, name, limit)
}

func (v *Verdict) checkSignature(list, armored []byte, trusted []ssh.PublicKey) {
	signature, err := sshsig.Unarmor(armored)
	if err == nil {
		err = sshsig.Verify(bytes.NewReader(list), signature, signature.PublicKey, signature.HashAlgorithm, Namespace)
	}
	if err != nil {
		v.add(sumsName, "bad-signature")
		return
	}
	v.Signer = ssh.FingerprintSHA256(signature.PublicKey)
	if !slices.ContainsFunc(trusted, func(key ssh.PublicKey) bool { return ssh.FingerprintSHA256(key) == v.Signer }) {
		v.add(signatureName, "untrusted-key")
	}
}

func (v *Verdict) checkFiles(root *os.Root, list string) error {
	listed := map[string]string{}
	for line := range strings.Lines(list) {
		line, escaped := strings.CutPrefix(strings.TrimSuffix(line, "\n"), `\`)
		sum, name, _ := strings.Cut(line, "  ")
		if escaped {
			name = unescape.Replace(name)
		}
		listed[name] = sum
	}
	v.Files = len(listed)
	err := sums(root, func(path, sum string) {
		if want, ok := listed[path]; !ok {
			v.add(path, "added")
		} else if sum != want {
			v.add(path, "changed")
		}
		delete(listed, path)
	})
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		v.add(name, "missing")
	}
	return err
}
