package project

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

const privateKey = "PRIVATE KEY"

// secretNames has the names of files that tend to be secrets, each with what it must hold to be one.
// A name that starts with * is an ending.
var secretNames = [][2]string{
	{"*.env", ""},
	{".dev.vars", ""},
	{".envrc", "KEY="},
	{".envrc", "TOKEN="},
	{".envrc", "SECRET"},
	{"id_rsa", privateKey},
	{"id_dsa", privateKey},
	{"id_ecdsa", privateKey},
	{"id_ed25519", privateKey},
	{"*.pem", privateKey},
	{"*.key", privateKey},
	{"*.p8", privateKey},
	{"*.asc", privateKey},
	{"*.ppk", "Private-Lines"},
	{"*.p12", ""},
	{"*.pfx", ""},
	{"master.key", ""},
	{"*credentials.json", privateKey},
	{"*account.json", privateKey},
	{"*key.json", privateKey},
	{"credentials", "aws_secret_access_key"},
	{".netrc", "password"},
	{".pgpass", ""},
	{".git-credentials", ""},
	{".npmrc", "_authToken=npm_"},
	{".pypirc", "password"},
	{"*.tfstate", ""},
}

var (
	// examples end the names of files that only show what a secret would look like.
	examples = []string{".example", ".sample", ".template", ".dist", ".defaults"}
	// Packages bring their authors' test keys along.
	thirdParty = []string{"node_modules", "site-packages", "vendor"}
)

// signs returns what a file of some name holds if it is a secret. Any one will do.
func signs(base string) (signs []string) {
	for _, backup := range []string{"~", ".bak", ".orig"} {
		base = strings.TrimSuffix(base, backup)
	}
	if strings.HasPrefix(base, ".env.") && !slices.Contains(examples, path.Ext(base)) {
		return []string{""}
	}
	for _, s := range secretNames {
		if ending, isEnding := strings.CutPrefix(s[0], "*"); base == ending || isEnding && strings.HasSuffix(base, ending) {
			signs = append(signs, s[1])
		}
	}
	return signs
}

func hasSecretName(dir, base string) bool {
	return signs(base) != nil &&
		!slices.ContainsFunc(strings.Split(dir, "/"), func(name string) bool { return slices.Contains(thirdParty, name) })
}

// secretsDigest changes with the lists above.
func secretsDigest() string {
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, secretNames, examples, thirdParty)))
}

// isSecret reports whether a file with the name of a secret can be read in the project, and looks like one.
func isSecret(root, file string) bool {
	target := files.Real(file)
	if info, err := os.Lstat(target); err != nil || !info.Mode().IsRegular() || !files.Within(target, root) {
		return false
	}
	f, err := os.OpenFile(target, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 32<<10)) // then it cannot be read
	return len(bytes.TrimSpace(head)) > 0 &&
		slices.ContainsFunc(signs(path.Base(file)), func(sign string) bool { return bytes.Contains(head, []byte(sign)) })
}
