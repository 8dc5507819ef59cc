package host

import (
	"crypto/x509"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// JavaStores returns the trust stores of the distribution's Java, and of any in a PATH.
func JavaStores(searchPath string) (stores []string) {
	candidates := []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/ca-trust/extracted/java/cacerts"}
	for _, dir := range filepath.SplitList(searchPath) {
		if java := filepath.Join(dir, "java"); filepath.IsAbs(java) && files.Exists(java) {
			home := filepath.Join(files.Real(java), "../..")
			candidates = append(candidates, home+"/lib/security/cacerts", home+"/jre/lib/security/cacerts")
		}
	}
	for _, path := range candidates {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stores = append(stores, files.Real(path))
		}
	}
	slices.Sort(stores)
	return slices.Compact(stores)
}

// JavaRoots returns the certificates in a trust store, as DER, but for those that are known.
// Both of Java's formats, JKS and PKCS #12 without a password, hold them unencrypted and in one piece.
func JavaRoots(store []byte, known map[string]bool) (found [][]byte) {
	const header = 4 // of a DER sequence whose length takes two bytes
	const sequence, twoBytes = 0x30, 0x82
	for len(store) > 0 {
		step := 1
		// A certificate is a sequence that starts with another.
		if len(store) > header && store[0] == sequence && store[1] == twoBytes && store[header] == sequence {
			der := store[:min(len(store), header+int(binary.BigEndian.Uint16(store[2:])))]
			if known[string(der)] {
				step = len(der)
			} else if _, err := x509.ParseCertificate(der); err == nil {
				found, step = append(found, der), len(der)
			}
		}
		store = store[step:]
	}
	return found
}
