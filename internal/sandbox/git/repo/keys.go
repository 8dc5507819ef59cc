package repo

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
	"github.com/aisb-runtime/aisb-runtime/pkg/keyscan"
)

// LargeFile is the size above which a file is read only if it has to be searched.
const LargeFile = 256 << 10

// ReadHook reads a file that is to be searched for keys. It returns nil for
// a large one that has no text to search, such as a compiled program.
func ReadHook(f *os.File) ([]byte, error) {
	if info, err := f.Stat(); err != nil || info.Size() <= LargeFile {
		return ReadAll(f)
	}
	start, err := io.ReadAll(io.NewSectionReader(f, 0, 8000)) // as much as git judges by
	isUTF16 := bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff"))
	if err != nil || bytes.IndexByte(start, 0) >= 0 && !isUTF16 {
		return nil, err
	}
	return ReadAll(f)
}

// KeySearch takes the keys out of hooks: one that posts to a service often has a token in it.
type KeySearch struct {
	// Cache, if set, is a directory for the results on long texts, since a megabyte can take seconds.
	Cache string

	unsaved map[string][]byte
}

const (
	// longText is the size from which a result is worth a file.
	longText = 16 << 10
	// A result is noKey, or hadKey followed by the text without its keys.
	noKey, hadKey = "no key\n", "had a key\n"
	// resultLifetime bounds the cache. An older result costs one more search.
	resultLifetime = 30 * 24 * time.Hour
)

// WithoutKeys returns the text of a file for a sandbox. It writes nothing.
func (k *KeySearch) WithoutKeys(name string, text []byte, notify func(string)) []byte {
	text, found := k.blank(name, text)
	if found {
		notify(fmt.Sprintf("%q has what looks like a key, which is left out of the sandbox's copy\n"+
			"hint: have it read the key from a variable; if it is no key, write %s in that line", name, keyscan.Waiver))
	}
	return text
}

func (k *KeySearch) blank(name string, text []byte) (_ []byte, found bool) {
	if k.Cache == "" || len(text) < longText {
		return keyscan.Blank(name, text)
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%s %q %x", keyscan.Version(), name, sha256.Sum256(text)))
	file := filepath.Join(k.Cache, fmt.Sprintf("%x", id))
	result, _ := os.ReadFile(file) // then it is searched
	if string(result) == noKey {
		return text, false
	}
	if blanked, ok := bytes.CutPrefix(result, []byte(hadKey)); ok {
		return blanked, true
	}
	if k.unsaved == nil {
		k.unsaved = map[string][]byte{}
	}
	text, found = keyscan.Blank(name, text)
	k.unsaved[file] = []byte(noKey)
	if found {
		k.unsaved[file] = append([]byte(hadKey), text...)
	}
	return text, found
}

// Save writes the new results to the cache, and drops the old ones. An error only costs another search.
func (k *KeySearch) Save() {
	if len(k.unsaved) == 0 || os.MkdirAll(k.Cache, 0o700) != nil {
		return
	}
	entries, _ := os.ReadDir(k.Cache)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > resultLifetime {
			_ = os.Remove(filepath.Join(k.Cache, entry.Name()))
		}
	}
	for file, result := range k.unsaved {
		_ = files.Replace(file, result, 0o600)
	}
}
