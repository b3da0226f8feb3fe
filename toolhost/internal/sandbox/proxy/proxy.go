// Package proxy lets a sandbox, which has no network, reach the hosts that the user lists.
package proxy

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	"github.com/errand/errand/toolhost/internal/dial"
)

// maxRefused bounds the hosts that a result names.
const maxRefused = 5

// Proxy serves one command.
type Proxy struct {
	Guard dial.Guard

	mu      sync.Mutex
	refused []string
}

// Refused returns the hosts that the command asked for in vain.
func (p *Proxy) Refused() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.refused)
}

// Serve answers a listener until ctx ends.
func (p *Proxy) Serve(ctx context.Context, listener net.Listener) {
	// Requests are passed on as they are, and never to another proxy, which would dial out of the guard's sight.
	transport := &http.Transport{DialContext: p.Guard.Dial, DisableCompression: true, Proxy: nil}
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
	if p.Guard.Lists(target) {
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
	far, err := p.Guard.Dial(ctx, "tcp", target)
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
	defer context.AfterFunc(ctx, func() { _ = far.Close() })()
	io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(near, far)
}
