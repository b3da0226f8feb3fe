// Package dial decides which addresses the toolhost connects to for an agent.
package dial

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

// ErrPrivate is the refusal of an address.
var ErrPrivate = errors.New("it is, or redirects to, a private or local address, which is refused unless the user lists it in allow_hosts under [web]")

// A Guard keeps connections to public addresses and the hosts that the user allowed.
// It judges each address as it is dialled, so neither a redirect nor a name that
// resolves differently the second time gets past it.
type Guard struct {
	allowed []config.Host
	public  *ssrf.Guardian
}

// NewGuard takes entries of allow_hosts.
func NewGuard(allowHosts []string) (Guard, error) {
	return Guard{public: ssrf.New(ssrf.WithAnyPort())}.With(allowHosts)
}

// With returns a guard that lists more hosts.
func (g Guard) With(entries []string) (Guard, error) {
	g.allowed = slices.Clip(g.allowed)
	for _, entry := range entries {
		host, err := config.ParseHost(entry)
		if err != nil {
			return Guard{}, fmt.Errorf("allow_hosts: %w", err)
		}
		g.allowed = append(g.allowed, host)
	}
	return g, nil
}

// Dial connects to a public or a listed host.
func (g Guard) Dial(ctx context.Context, network, target string) (net.Conn, error) {
	dialer := net.Dialer{Control: func(network, resolved string, _ syscall.RawConn) error {
		if !g.Permits(target, network, resolved) {
			return ErrPrivate
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, target)
}

// Permits decides on one connection: target is the host:port asked for, and resolved the ip:port it came to.
func (g Guard) Permits(target, network, resolved string) bool {
	return g.public.Safe(network, resolved, nil) == nil || g.Lists(target)
}

// Lists reports whether the user has listed a host:port.
func (g Guard) Lists(target string) bool {
	host, err := config.ParseHost(target)
	return err == nil && (slices.Contains(g.allowed, host) || slices.Contains(g.allowed, config.Host{Name: host.Name}))
}
