package host

import (
	"encoding/pem"
	"fmt"
	"os"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// RootsFile returns the host's bundle of trusted roots, or "" if it has none.
func RootsFile() string {
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
		"/etc/ssl/cert.pem",
	} {
		if files.Exists(path) {
			return files.Real(path)
		}
	}
	return ""
}

// Roots returns the host's trusted roots and those in the extra files, as PEM.
func Roots(extra []string) (roots []byte, err error) {
	if system := RootsFile(); system != "" {
		if roots, err = os.ReadFile(system); err != nil {
			return nil, err
		}
		roots = append(roots, '\n')
	}
	for _, path := range extra {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		before := len(roots)
		// The sandbox reads the result, so a key in the same file is left out.
		for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				roots = append(roots, pem.EncodeToMemory(block)...)
			}
		}
		if len(roots) == before {
			return nil, fmt.Errorf("ca: %s holds no certificate\n"+
				"hint: it must be PEM; convert it with openssl x509 -inform der", path)
		}
	}
	return roots, nil
}
