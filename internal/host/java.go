package host

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/crypto/cryptobyte"
	"golang.org/x/crypto/cryptobyte/asn1"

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

// JavaRoots returns the certificates in a trust store, as DER. Both of Java's formats,
// JKS and PKCS #12 without a password, hold them unencrypted and in one piece.
func JavaRoots(store []byte) (found [][]byte) {
	const sequence, twoBytes = 0x30, 0x82 // how one begins whose length takes two bytes
	for {
		start := bytes.Index(store, []byte{sequence, twoBytes})
		if start < 0 {
			return found
		}
		size := max(1, certificateSize(store[start:]))
		if size > 1 {
			found = append(found, store[start:start+size])
		}
		store = store[start+size:]
	}
}

// certificateSize returns the size of the certificate that data begins with, or 0.
// It goes by the outline, since parsing a whole store would take milliseconds.
func certificateSize(data cryptobyte.String) int {
	before := len(data)
	var c cryptobyte.String
	if data.ReadASN1(&c, asn1.SEQUENCE) &&
		c.SkipASN1(asn1.SEQUENCE) && c.SkipASN1(asn1.SEQUENCE) && c.SkipASN1(asn1.BIT_STRING) && c.Empty() {
		return before - len(data)
	}
	return 0
}
