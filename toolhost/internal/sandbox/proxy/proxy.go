// Package proxy lets a sandbox, which has no network, reach the hosts that the user lists.
package proxy

import (
	"context"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/dial"
)

// maxRefused bounds the hosts that a result names.
const maxRefused = 5

// Proxy serves one command.
type Proxy struct {
	guard dial.Guard
	// local maps each listed port of the host's loopback to its entry. Programs do not ask a proxy for
	// those, so each is also forwarded from the same port in the sandbox.
	local map[string]string

	mu      sync.Mutex
	refused []string
}

// New takes the entries of allow_hosts.
func New(hosts []string) (*Proxy, error) {
	guard, err := dial.NewGuard(hosts)
	p := &Proxy{guard: guard, local: map[string]string{}}
	for _, entry := range hosts {
		if host, _ := config.ParseHost(entry); host.Port != 0 && (host.Name == "localhost" || host.Name == Host) {
			p.local[strconv.Itoa(int(host.Port))] = entry
		}
	}
	return p, err
}

// Ports returns where the helper is to listen.
func (p *Proxy) Ports() []string { return append(slices.Sorted(maps.Keys(p.local)), Port) }

// Serve answers the listeners that the helper sends over a socket, until ctx ends.
func (p *Proxy) Serve(ctx context.Context, socket *net.UnixConn) {
	defer socket.Close()
	for _, port := range p.Ports() {
		listener, err := receive(socket)
		if err != nil {
			return // the helper has said why
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		if target, local := p.local[port]; local {
			go p.forward(ctx, listener, target)
		} else {
			go p.serveHTTP(ctx, listener)
		}
	}
}

func (p *Proxy) forward(ctx context.Context, listener net.Listener, target string) {
	for {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer near.Close()
			if far, err := p.guard.Dial(ctx, "tcp", target); err == nil {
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
	// Requests are passed on as they are, and never to another proxy, which would dial out of the guard's sight.
	transport := &http.Transport{DialContext: p.guard.Dial, DisableCompression: true, Proxy: nil}
	defer transport.CloseIdleConnections()
	quiet := log.New(io.Discard, "", 0)
	forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: transport, ErrorLog: quiet}
	server := &http.Server{ReadHeaderTimeout: time.Minute, ErrorLog: quiet, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target := r.URL.Host
		if r.URL.Port() == "" {
			target = net.JoinHostPort(r.URL.Hostname(), map[string]string{"http": "80", "https": "443"}[r.URL.Scheme])
		}
		switch {
		case !p.admits(target):
			http.Error(w, "errand: "+target+" is not in allow_hosts under [shell]", http.StatusForbidden)
		case r.Method == http.MethodConnect:
			p.tunnel(ctx, w, target)
		default:
			forward.ServeHTTP(w, r)
		}
	})}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	_ = server.Serve(listener) // the command sees a failure for itself
}

func (p *Proxy) admits(target string) bool {
	if p.guard.Lists(target) {
		return true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.refused) < maxRefused && !slices.Contains(p.refused, target) {
		p.refused = append(p.refused, target)
	}
	return false
}

func (p *Proxy) tunnel(ctx context.Context, w http.ResponseWriter, target string) {
	far, err := p.guard.Dial(ctx, "tcp", target)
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

func join(ctx context.Context, fromNear io.Reader, toNear io.Writer, far net.Conn) {
	defer far.Close()
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	go func() {
		_, _ = io.Copy(far, fromNear)
		_ = far.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(toNear, far)
}
