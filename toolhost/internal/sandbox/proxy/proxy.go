// Package proxy lets a sandbox, which has no network, reach the hosts that a person has granted.
package proxy

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/dial"
)

const (
	// Host is the sandbox's loopback.
	Host = "127.0.0.1"
	// usualPort keeps a command's variables the same from one to the next, which build caches go by.
	usualPort = 39128
	// maxRefused bounds the hosts that a result names.
	maxRefused = 5
)

// Ask asks a person about a host:port, and returns the hosts that they grant.
type Ask func(ctx context.Context, target string) (granted []string, err error)

// Options configure a Proxy.
type Options struct {
	// Hosts are as in allow_hosts.
	Hosts []string
	// Ask is nil if nobody can be asked.
	Ask Ask
	// Getenv gives the user's own HTTP_PROXY and its kin. Where they apply, connections go on through that proxy.
	Getenv func(string) string
}

// Proxy serves one command.
type Proxy struct {
	Options
	upstream func(*url.URL) (*url.URL, error)

	mu      sync.Mutex
	guard   dial.Guard
	refused []string
}

// New returns a proxy that does not listen yet.
func New(options Options) (*Proxy, error) {
	either := func(name string) string { return cmp.Or(options.Getenv(name), options.Getenv(strings.ToLower(name))) }
	company := httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
	guard, err := dial.NewGuard(options.Hosts)
	return &Proxy{Options: options, upstream: company.ProxyFunc(), guard: guard}, err
}

// Serve answers on the sandbox's loopback until ctx ends, and returns its port. A foreground command gets the usual
// port if that is free, and the listed ports of the host's loopback too: programs do not ask a proxy for those.
func (p *Proxy) Serve(ctx context.Context, listen func(port int) (net.Listener, error), foreground bool) (port int, err error) {
	if foreground {
		port = usualPort
		for _, entry := range p.Hosts {
			if host, _ := config.ParseHost(entry); host.Port != 0 && (host.Name == "localhost" || host.Name == Host) {
				if listener, err := listen(int(host.Port)); err == nil { // otherwise something there serves that port already
					go forward(ctx, listener, entry)
				}
			}
		}
	}
	listener, err := listen(port)
	if err != nil {
		listener, err = listen(0)
	}
	if err != nil {
		return 0, err
	}
	go p.serveHTTP(ctx, listener)
	return listener.Addr().(*net.TCPAddr).Port, nil
}

func forward(ctx context.Context, listener net.Listener, target string) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			if far, err := new(net.Dialer).DialContext(ctx, "tcp", target); err == nil {
				join(ctx, near, near, far)
			}
		}()
	}
}

// Refused returns the hosts that the command asked for in vain.
func (p *Proxy) Refused() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.refused)
}

func (p *Proxy) serveHTTP(ctx context.Context, listener net.Listener) {
	transport := &http.Transport{DisableCompression: true, Proxy: func(r *http.Request) (*url.URL, error) { return p.upstream(r.URL) }}
	defer transport.CloseIdleConnections()
	quiet := log.New(io.Discard, "", 0)
	plain := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, ErrorLog: quiet}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch target := targetOf(r); {
		case !p.admits(ctx, target, !isBrowserUpkeep(r)):
			http.Error(w, "errand: the user has not granted access to "+target, http.StatusForbidden)
		case r.Method == http.MethodConnect:
			p.tunnel(ctx, w, target)
		default:
			plain.ServeHTTP(w, r)
		}
	})}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(listener) // the command sees a failure for itself
}

// targetOf returns the host:port that a request is for.
func targetOf(r *http.Request) string {
	if r.URL.Port() == "" {
		return net.JoinHostPort(r.URL.Hostname(), map[string]string{"http": "80", "https": "443"}[r.URL.Scheme])
	}
	return r.URL.Host
}

// browserServices are what Chrome calls by itself at each start, for updates, sign-in and the time.
var browserServices = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(^|\.)(google\.com|gvt[12]\.com)$|^(update|clientservices|safebrowsing|content-autofill|android|[\w-]+-pa)\.googleapis\.com$|^(www|ssl|connectivitycheck)\.gstatic\.com$`)
})

// isBrowserUpkeep spares the person a string of questions for every screenshot.
func isBrowserUpkeep(r *http.Request) bool {
	return strings.Contains(r.UserAgent(), "Chrome/") && browserServices().MatchString(r.URL.Hostname())
}

// admits may ask about a target that is not listed, once for each command.
func (p *Proxy) admits(ctx context.Context, target string, worthAsking bool) bool {
	p.mu.Lock()
	listed, refused := p.guard.Lists(target), slices.Contains(p.refused, target)
	p.mu.Unlock()
	if _, err := config.ParseHost(target); listed || refused || !worthAsking || err != nil {
		return listed
	}
	var granted []string
	if p.Ask != nil {
		granted, _ = p.Ask(ctx, target) // no answer grants nothing
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if wider, err := p.guard.With(granted); err == nil {
		p.guard = wider
	}
	listed = p.guard.Lists(target)
	if !listed && len(p.refused) < maxRefused && !slices.Contains(p.refused, target) {
		p.refused = append(p.refused, target)
	}
	return listed
}

func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, target string) {
	far, err := p.connect(ctx, target)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	join(ctx, buffered, near, far)
}

// connect reaches a target directly, or through the user's own proxy. The login for that never enters the sandbox.
func (p *Proxy) connect(ctx context.Context, target string) (conn net.Conn, err error) {
	through, err := p.upstream(&url.URL{Scheme: "https", Host: target})
	switch {
	case err != nil:
		return nil, errors.New("the user's HTTPS_PROXY is not an address")
	case through == nil:
		return new(net.Dialer).DialContext(ctx, "tcp", target)
	case through.Scheme == "https":
		conn, err = new(tls.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(through.Hostname(), cmp.Or(through.Port(), "443")))
	default:
		conn, err = new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(through.Hostname(), cmp.Or(through.Port(), "80")))
	}
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: http.Header{}}
	if password, _ := through.User.Password(); through.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(through.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	// The client speaks first in a tunnel, so the reader takes nothing beyond the response.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // its body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the user's own proxy answered %d", response.StatusCode)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func join(ctx context.Context, fromNear io.Reader, toNear io.Writer, far net.Conn) {
	defer far.Close()
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	go func() {
		_, _ = io.Copy(far, fromNear)
		_ = far.(interface{ CloseWrite() error }).CloseWrite()
	}()
	_, _ = io.Copy(toNear, far)
}
