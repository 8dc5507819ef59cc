package record

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/host"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs"
	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// What ssh-keygen -Y verify must be given as -n and -I.
const (
	Namespace = "aisb-record"
	Identity  = "aisb-runtime"
)

// KeyPath returns where the caller's signing key is kept.
func KeyPath() string { return filepath.Join(host.DataDir(), "keys", "record") }

// AllowedSigner returns the line of an allowed_signers file that trusts the
// caller's key.
func AllowedSigner() (string, error) {
	key, err := loadKey(KeyPath())
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%s namespaces=%q %s", Identity, Namespace, authorized(key.PublicKey())), nil
}

func authorized(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// loadKey reads the key at path, and makes it the first time.
func loadKey(path string) (ssh.Signer, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = makeKey(path)
	}
	var key ssh.Signer
	if err == nil {
		key, err = ssh.ParsePrivateKey(data)
	}
	if err != nil {
		return nil, fmt.Errorf("the signing key %s: %w\n"+
			"hint: it must be an OpenSSH key with no passphrase; move it away to get a new one", path, err)
	}
	return key, nil
}

func makeKey(path string) ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	turn, err := files.Lock(filepath.Dir(path), unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer turn.Close()
	if data, err := os.ReadFile(path); err == nil {
		return data, nil // another run was quicker
	}
	files.RemovePartial(filepath.Split(path))
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, Identity)
	if err != nil {
		return nil, err
	}
	wrapped, _ := ssh.NewPublicKey(public) // it knows this kind
	if err := files.Replace(path+".pub", ssh.MarshalAuthorizedKey(wrapped), 0o644); err != nil {
		return nil, err
	}
	data := pem.EncodeToMemory(block)
	return data, files.Replace(path, data, 0o600)
}

// sums returns the digest of each file in a record, and "" for anything that is
// neither a file nor a directory.
func sums(root *os.Root, visit func(path, sum string)) error {
	return safefs.Walk(root, func(e safefs.Entry) error {
		switch {
		case e.Err != nil:
			return e.Err
		case e.Type.IsDir(), e.Path == sumsName, e.Path == signatureName:
			return nil
		case !e.Type.IsRegular():
			visit(e.Path, "")
			return nil
		}
		f, _, err := safefs.Open(e.Dir, e.Name)
		if err != nil {
			return err
		}
		defer f.Close()
		sum := sha256.New()
		if _, err = io.Copy(sum, f); err == nil {
			visit(e.Path, fmt.Sprintf("%x", sum.Sum(nil)))
		}
		return err
	})
}

// sha256sum escapes these in a name, and then starts the line with a backslash.
var (
	escape   = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	unescape = strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r")
)

// seal writes the sums of a record, and signs them.
func seal(dir string, key ssh.Signer) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	var list bytes.Buffer
	if err := sums(root, func(path, sum string) {
		if escape.Replace(path) != path {
			list.WriteByte('\\')
		}
		fmt.Fprintf(&list, "%s  %s\n", sum, escape.Replace(path))
	}); err != nil {
		return err
	}
	signature, err := sshsig.Sign(bytes.NewReader(list.Bytes()), key, sshsig.HashSHA512, Namespace)
	if err != nil {
		return err
	}
	if err := root.WriteFile(sumsName, list.Bytes(), 0o600); err != nil {
		return err
	}
	// The signature marks a draft as complete, so it must be whole or absent, and reach the disk last.
	if err := syncTree(root); err != nil {
		return err
	}
	whole := filepath.Join(dir, "..", signatureName)
	if err := files.Replace(whole, sshsig.Armor(signature), 0o600); err != nil {
		return err
	}
	return os.Rename(whole, filepath.Join(dir, signatureName))
}
