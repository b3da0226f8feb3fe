package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

const certificateYears = 10

// certify returns, as PEM, a new authority and the servers' certificate and key. The
// authority's own key is dropped, so nobody can make another certificate that clients would trust.
func certify(names []string) (authority, certificate, key string, err error) {
	authorityKey, err1 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	serverKey, err2 := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err := errors.Join(err1, err2); err != nil {
		return "", "", "", err
	}
	from, until := time.Now().Add(-time.Hour), time.Now().AddDate(certificateYears, 0, 0)
	root := &x509.Certificate{
		Subject: pkix.Name{CommonName: "errand cluster authority"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	server := &x509.Certificate{
		Subject: pkix.Name{CommonName: names[0]}, NotBefore: from, NotAfter: until, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}, // on a route a server is a client too
	}
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			server.IPAddresses = append(server.IPAddresses, ip)
		} else {
			server.DNSNames = append(server.DNSNames, name)
		}
	}
	rootBytes, err1 := x509.CreateCertificate(rand.Reader, root, root, authorityKey.Public(), authorityKey)
	serverBytes, err2 := x509.CreateCertificate(rand.Reader, server, root, serverKey.Public(), authorityKey)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(serverKey)
	encode := func(kind string, content []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}))
	}
	return encode("CERTIFICATE", rootBytes), encode("CERTIFICATE", serverBytes), encode("PRIVATE KEY", keyBytes), errors.Join(err1, err2, err)
}
