package cluster

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
)

// certify gives the servers a certificate for loopback that is its own authority, and returns its files.
func certify(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	certBytes, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	keyBytes, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	cert, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(cert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certBytes}), 0o600))
	must(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyBytes}), 0o600))
	t.Setenv("NATS_SERVER_CERT", cert)
	t.Setenv("NATS_SERVER_KEY", key)
	t.Setenv("NATS_CA", cert)
	return cert, key
}

func TestWholeTaskOverTLS(t *testing.T) {
	cert, key := certify(t)
	url := serve(t, filepath.Join(shipped(t, "include tls.conf", "verify: true"), "server.conf")).ClientURL()
	wholeTask(t, siteAt(t, url, delegating, nats.RootCAs(cert), nats.ClientCert(cert, key)))

	login := nats.UserInfo("colleague", password("colleague"))
	for lacking, options := range map[string][]nats.Option{
		"the authority": {login, nats.ClientCert(cert, key)},
		"a certificate": {login, nats.RootCAs(cert)},
		"a password":    {nats.RootCAs(cert), nats.ClientCert(cert, key)},
	} {
		if conn, err := nats.Connect(url, options...); err == nil {
			conn.Close()
			t.Errorf("connected without %s", lacking)
		}
	}
}

func TestWholeTaskOnThreeServersOverTLS(t *testing.T) {
	cert, _ := certify(t)
	file := filepath.Join(shipped(t, "include tls.conf"), "cluster.conf")
	// The first server needs a route too, and its own port is not yet known.
	nobody, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer nobody.Close()
	seed, urls := nobody.Addr().String(), []string{}
	for i := range 3 {
		t.Setenv("NATS_NAME", fmt.Sprint("nats-", i))
		t.Setenv("NATS_ROUTES", fmt.Sprintf(`["nats://route:%s@%s"]`, password("route"), seed))
		running := serve(t, file)
		seed, urls = running.ClusterAddr().String(), append(urls, running.ClientURL())
	}
	wholeTask(t, siteAt(t, strings.Join(urls, ","), delegating, nats.RootCAs(cert)))
}
