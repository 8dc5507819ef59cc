package intercept

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"time"

	"github.com/aisb-runtime/aisb-runtime/pkg/netgate/rule"
)

// Authority is the CA of one sandbox.
type Authority struct {
	root         *x509.Certificate
	key, leafKey *ecdsa.PrivateKey
}

// NewAuthority makes a CA.
func NewAuthority() (a *Authority, err error) {
	a = &Authority{}
	for _, key := range []**ecdsa.PrivateKey{&a.key, &a.leafKey} {
		if *key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
			return nil, fmt.Errorf("make the sandbox's CA: %w", err)
		}
	}
	// The name is unique, since clients look an issuer up by it.
	root := template("aisb-runtime sandbox "+rand.Text()[:8], 10*365)
	root.IsCA, root.MaxPathLenZero, root.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, root, root, a.key.Public(), a.key)
	if err != nil {
		return nil, fmt.Errorf("make the sandbox's CA: %w", err)
	}
	a.root, err = x509.ParseCertificate(der)
	return a, err
}

// PEM returns the certificate that the sandbox must trust.
func (a *Authority) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: a.root.Raw})
}

// Export returns the CA with its private key, for [ImportAuthority] in another process.
func (a *Authority) Export() ([]byte, error) {
	key, err := x509.MarshalPKCS8PrivateKey(a.key)
	return append(a.PEM(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...), err
}

// ImportAuthority reads what Export returned.
func ImportAuthority(exported []byte) (*Authority, error) {
	pair, err := tls.X509KeyPair(exported, exported)
	if err != nil {
		return nil, fmt.Errorf("read the sandbox's CA: %w", err)
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("the sandbox's CA has a key of the type %T", pair.PrivateKey)
	}
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &Authority{root: pair.Leaf, key: key, leafKey: leafKey}, err
}

// issue certifies t, whatever name the client asked for.
func (a *Authority) issue(t rule.Target) (*tls.Certificate, error) {
	leaf := template("aisb-runtime gate", 30)
	leaf.KeyUsage, leaf.ExtKeyUsage = x509.KeyUsageDigitalSignature, []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if t.Name != "" {
		leaf.DNSNames = []string{t.Name}
	} else if t.IsLoopback() {
		leaf.DNSNames = []string{"localhost"}
	}
	if t.Addr.IsValid() {
		leaf.IPAddresses = []net.IP{t.Addr.AsSlice()}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, a.root, a.leafKey.Public(), a.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}, err
}

func template(name string, days int) *x509.Certificate {
	now := time.Now().UTC()
	return &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, BasicConstraintsValid: true,
		NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(0, 0, days),
	}
}
