package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/errand/errand/internal/config"
)

// readCluster takes the cluster from the configuration file, as far as flags and variables have not named one.
func (s *settings) readCluster() error {
	path, err := s.configPath()
	if path == "" || err != nil {
		return err
	}
	file, err := config.Load(path, s.configFile != "")
	if err != nil {
		// Most commands need nothing else of the file. But one that is meant for a cluster must not act on this machine instead.
		if content, _ := os.ReadFile(path); errors.Is(err, fs.ErrNotExist) || strings.Contains(strings.ToLower(string(content)), "[nats]") {
			return err
		}
		return nil
	}
	s.cluster = file.NATS
	if s.server == "" {
		s.server = file.NATS.URL
	}
	// Its password goes to another address only if the file's own authority vouches for that.
	trusted := s.server == file.NATS.URL || file.NATS.CA != "" && s.tlsCA == ""
	if trusted && s.creds+s.nkey+s.user+s.token == "" {
		s.user, s.password = file.NATS.User, file.NATS.Password
	}
	return nil
}

// credentials returns the options that log in.
func (s *settings) credentials() ([]nats.Option, error) {
	options := s.transport()
	if s.creds != "" {
		options = append(options, nats.UserCredentials(s.creds))
	}
	if s.nkey != "" {
		option, err := nats.NkeyOptionFromSeed(s.nkey)
		if err != nil {
			return nil, usage(err)
		}
		options = append(options, option)
	}
	if s.user != "" {
		options = append(options, nats.UserInfo(s.user, s.password))
	}
	if s.token != "" {
		options = append(options, nats.Token(s.token))
	}
	return options, nil
}

// transport returns the options for TLS.
func (s *settings) transport() (options []nats.Option) {
	if s.tlsCA != "" {
		options = append(options, nats.RootCAs(s.tlsCA))
	} else if s.cluster.CA != "" {
		options = append(options, nats.ClientTLSConfig(nil, func() (*x509.CertPool, error) {
			pool := x509.NewCertPool()
			pool.AppendCertsFromPEM([]byte(s.cluster.CA)) // the configuration was checked
			return pool, nil
		}))
	}
	if s.tlsCert != "" || s.tlsKey != "" {
		options = append(options, nats.ClientCert(s.tlsCert, s.tlsKey))
	}
	return options
}

// explainConnection says what to do about a failure to connect.
func (s *settings) explainConnection(err error) error {
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("the cluster does not accept this login (%w). Ask whoever runs it to add you with 'errand cluster add-user', and to reload the server", err)
	}
	return fmt.Errorf("%w (the server is set by --server, NATS_URL or [nats] in the configuration)", err)
}
