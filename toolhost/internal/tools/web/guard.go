package web

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"

	"code.dny.dev/ssrf"

	"github.com/errand/errand/internal/config"
)

var errPrivate = errors.New("it is, or redirects to, a private or local address, which is refused unless the user lists it in allow_hosts under [web]")

// A guard keeps fetches to public addresses and the hosts that the user allowed.
// It judges each address as it is dialled, so neither a redirect nor a name that
// resolves differently the second time gets past it.
type guard struct {
	allowed []config.Host
	public  *ssrf.Guardian
}

func newGuard(allowHosts []string) (guard, error) {
	g := guard{public: ssrf.New(ssrf.WithAnyPort())}
	for _, entry := range allowHosts {
		host, err := config.ParseHost(entry)
		if err != nil {
			return guard{}, fmt.Errorf("web.allow_hosts: %w", err)
		}
		g.allowed = append(g.allowed, host)
	}
	return g, nil
}

func (g guard) dial(ctx context.Context, network, target string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(network, resolved string, _ syscall.RawConn) error {
		if !g.permits(target, network, resolved) {
			return errPrivate
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, target)
}

// permits decides on one connection: target is the host:port asked for, and resolved the ip:port it came to.
func (g guard) permits(target, network, resolved string) bool {
	if g.public.Safe(network, resolved, nil) == nil {
		return true
	}
	host, err := config.ParseHost(target)
	return err == nil && (slices.Contains(g.allowed, host) || slices.Contains(g.allowed, config.Host{Name: host.Name}))
}
