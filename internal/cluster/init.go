// Package cluster writes the files of a team's cluster: the NATS servers' configuration, and one file for each role and person.
package cluster

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Options describe a new cluster.
type Options struct {
	// Host is the HOST:PORT that clients connect to.
	Host string
	// Listen is where the server listens. The default is Host if that is an IP address or localhost, and else every address.
	Listen string
	// Servers are the host names of several servers in containers, which have the folder at /etc/nats and their store at /data.
	Servers []string
	// Retention is how long finished work is kept. Zero is for ever.
	Retention time.Duration
}

// Init writes a cluster's files into a folder that is new or empty. It returns where the server listens.
func Init(dir string, o Options) (listen string, err error) {
	host, listen, err := o.addresses()
	if err != nil {
		return "", err
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return "", fmt.Errorf("%s is not empty, and a cluster is never overwritten: name a new folder", dir)
	}
	authority, certificate, key, err := certify(append([]string{host}, o.Servers...))
	if err != nil {
		return "", err
	}
	c := &cluster{URL: "tls://" + o.Host, CA: authority, Roles: map[string]string{}, People: map[string]person{}}
	if c.dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	files := map[string]string{".gitignore": "*\n", "ca.pem": authority, "server.pem": certificate, "server-key.pem": key, "nats.conf": o.serverConfiguration(c.dir, listen)}
	for _, role := range roles {
		files[role+".toml"], c.Roles[role] = c.newLogin(role)
	}
	replicas := fmt.Sprintf("replicas = %d\n", min(max(1, len(o.Servers)), 3))
	retention := fmt.Sprintf("# Finished work is erased after this long. \"0s\" keeps it for ever.\nretention = %q\n", o.Retention)
	files["coordinator.toml"] += replicas + retention
	files[toolhostFile] += replicas + retention + toolhostPolicy
	err = errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o700))
	for name, content := range files {
		err = cmp.Or(err, c.write(name, content))
	}
	return listen, cmp.Or(err, c.save())
}

const toolhostPolicy = `
# Commands run in a sandbox, and are offered only where one works.
[shell]
enabled = true

[policy]
self_approval = false
# "errand cluster add-user --approver" and "remove-user" rewrite this line.
approvers = []
`

func (o Options) addresses() (host, listen string, err error) {
	hostName := regexp.MustCompile(`^[\w.:-]+$`)
	host, port, err := net.SplitHostPort(o.Host)
	if number, _ := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !hostName.MatchString(host) || net.ParseIP(host).IsUnspecified() {
		return "", "", fmt.Errorf("--host must be the name and port that clients connect to, such as nats.example.com:4222, not %q", o.Host)
	}
	if len(o.Servers) == 1 || len(o.Servers) == 2 || slices.ContainsFunc(o.Servers, func(name string) bool { return !hostName.MatchString(name) }) {
		return "", "", errors.New("--servers takes three or more host names, such as nats-0,nats-1,nats-2")
	}
	listen = net.JoinHostPort("0.0.0.0", port)
	if len(o.Servers) > 0 {
		listen = "0.0.0.0:4222"
	} else if net.ParseIP(host) != nil || host == "localhost" {
		listen = o.Host
	}
	listen = cmp.Or(o.Listen, listen)
	if _, _, err := net.SplitHostPort(listen); err != nil {
		return "", "", fmt.Errorf("--listen must be an address and a port, such as 10.0.0.5:4222, not %q", listen)
	}
	return host, listen, nil
}

const serverTemplate = `# Written by "errand cluster init". Start it with: nats-server -c nats.conf
listen: %q

%s

jetstream {
  store_dir: %q
  # The store cannot be read without this key, so back this file up.
  cipher: chachapoly
  key: %q
  # The default syncs every two minutes, so a power cut would lose acknowledged steps.
  sync_interval: always
}

# The default takes minutes to drop a dead peer, and goes on sending it requests.
ping_interval: "5s"
ping_max: 3

include accounts.conf
`

const routesTemplate = `
# Different on each server, and the same across restarts.
server_name: $NATS_NAME
# Health and statistics, with no login: keep this port private.
http_port: 8222

cluster {
  name: errand
  port: 6222
  authorization {user: route, password: %q}
  routes: [%s]
  # Clients keep to the addresses that they were given, which match the certificate.
  no_advertise: true
  %s
}
`

func (o Options) serverConfiguration(dir, listen string) string {
	store := filepath.Join(dir, "store")
	if len(o.Servers) > 0 {
		dir, store = "/etc/nats", "/data"
	}
	tls := fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q}", filepath.Join(dir, "server.pem"), filepath.Join(dir, "server-key.pem"), filepath.Join(dir, "ca.pem"))
	configuration := fmt.Sprintf(serverTemplate, listen, tls, store, rand.Text()+rand.Text())
	if len(o.Servers) == 0 {
		return configuration + fmt.Sprintf("pid_file: %q\n", filepath.Join(dir, PidFile))
	}
	password, routes := rand.Text(), []string{}
	for _, name := range o.Servers {
		routes = append(routes, strconv.Quote("nats://route:"+password+"@"+net.JoinHostPort(name, "6222")))
	}
	return configuration + fmt.Sprintf(routesTemplate, password, strings.Join(routes, ", "), tls)
}

// PidFile is where a single server leaves its process id, for a reload.
const PidFile = "nats.pid"
