package host

import (
	"bytes"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/aisb-runtime/aisb-runtime/internal/safefs/files"
)

// RootBundles returns where distributions keep their roots in one file.
func RootBundles() []string {
	return []string{
		"/etc/ssl/certs/ca-certificates.crt",                // Debian, Arch, Alpine, NixOS
		"/etc/pki/tls/certs/ca-bundle.crt",                  // Red Hat
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", // Fedora 44
		"/etc/ssl/ca-bundle.pem",                            // SUSE
		"/etc/ssl/cert.pem",
	}
}

// RootsFile returns the host's bundle of trusted roots as its programs name it, or "" if it has none.
func RootsFile() string {
	for _, path := range RootBundles() {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			return path
		}
	}
	return ""
}

// Roots returns the host's trusted roots and those in the extra files, as PEM.
func Roots(extra []string) (roots []byte, err error) {
	if roots, err = systemRoots(); err != nil {
		return nil, err
	}
	for _, path := range extra {
		more, err := ReadCertificates(path)
		if err != nil {
			return nil, fmt.Errorf("ca: %w", err)
		}
		roots = append(roots, more...)
	}
	if !bytes.Contains(roots, []byte("-----BEGIN CERTIFICATE-----")) {
		return nil, errors.New("this host has no trusted roots, so no server could be verified\n" +
			"hint: install ca-certificates, or name a file of roots with SSL_CERT_FILE or --ca")
	}
	return roots, nil
}

func systemRoots() (roots []byte, err error) {
	if bundle := RootsFile(); bundle != "" {
		roots, err = os.ReadFile(bundle)
		return append(roots, '\n'), err
	}
	// Without a bundle, OpenSSL goes by links that are named after a hash.
	paths, _ := filepath.Glob("/etc/ssl/certs/????????.[0-9]") // the pattern is valid
	for _, path := range paths {
		more, _ := ReadCertificates(path) // OpenSSL too passes over one that dangles
		roots = append(roots, more...)
	}
	return roots, nil
}

// ReadCertificates returns the certificates in a PEM file. A sandbox reads the
// result, so a key in the same file is left out.
func ReadCertificates(path string) (certificates []byte, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("%s holds no certificate\n"+
			"hint: it must be PEM; convert it with openssl x509 -inform der", path)
	}
	return certificates, nil
}

// UnseenRoots returns the files of roots that the caller's programs trust, and that a
// sandbox would not find by itself: SSL_CERT_FILE, and a bundle that links lead elsewhere.
func UnseenRoots(project string) (paths, warnings []string) {
	bundle := RootsFile()
	if bundle != "" && !onlyThrough(bundle, "/usr", "/etc/ssl", "/etc/pki", "/etc/ca-certificates") {
		paths = append(paths, files.Real(bundle))
	}
	named := os.Getenv("SSL_CERT_FILE")
	if named == "" || files.Same(named, bundle) {
		return paths, nil
	}
	inProject := func(path string) bool { // a directory that holds the home is never a project
		return files.Within(path, project) && !files.Within(files.Real(Home()), project)
	}
	target, turns := files.Follow(named)
	var err error
	if !filepath.IsAbs(named) || slices.ContainsFunc(append(turns, target), inProject) {
		err = errors.New("a sandbox could have written it\nhint: if you trust it, name it with --ca")
	} else if _, err = ReadCertificates(target); err == nil {
		return append(paths, target), nil
	}
	return paths, []string{fmt.Sprintf("SSL_CERT_FILE is left out: %v", err)}
}

// onlyThrough reports whether a path and each link on its way lie in one of dirs.
func onlyThrough(path string, dirs ...string) bool {
	target, turns := files.Follow(path)
	return !slices.ContainsFunc(append(turns, target), func(step string) bool {
		return !files.WithinAny(step, dirs)
	})
}
