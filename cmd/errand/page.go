package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/errand/errand/cmd/errand/internal/ui/web"
	"github.com/errand/errand/coordinator/client"
	"github.com/errand/errand/internal/config"
	pb "github.com/errand/errand/proto/errand/v1"
)

const pageAddress = "127.0.0.1:7420"

// pageFlags say where the page is served, and for whom.
type pageFlags struct {
	address, cert, key, proxy string
	signIn                    bool
}

func (f *pageFlags) add(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&f.address, "listen", pageAddress, "the page's `address`; beyond loopback it needs --page-cert or --page-url")
	flags.BoolVar(&f.signIn, "sign-in", false, "on a cluster, each person signs in as themselves (default: with a role's file from 'errand cluster init', --page-cert or --page-url)")
	flags.StringVar(&f.cert, "page-cert", "", "serve the page over TLS, with the certificate in this `file`")
	flags.StringVar(&f.key, "page-key", "", "the `file` with that certificate's key")
	flags.StringVar(&f.proxy, "page-url", "", "the https `URL` of a proxy that the page is behind")
	command.MarkFlagsRequiredTogether("page-cert", "page-key")
}

// openPage serves a shared page, or else one for the person who runs this command.
func (a *app) openPage(ctx context.Context, f pageFlags, template *pb.Task) error {
	if asRole := a.cluster.User != "" && !a.local() && !a.bus.Guest(); !asRole && !f.signIn && f.cert+f.proxy == "" {
		return a.servePage(ctx, f.address, template, "")
	}
	if a.local() {
		return usagef("a shared page needs a cluster with named people: see 'errand cluster init'")
	}
	sharing := web.Sharing{ProxyURL: f.proxy, Connect: func(ctx context.Context, options ...nats.Option) (*client.Client, error) {
		return client.Connect(ctx, a.server, append(a.transport(), options...)...)
	}}
	if f.cert != "" {
		pair, err := tls.LoadX509KeyPair(config.ExpandHome(f.cert), config.ExpandHome(f.key))
		if err != nil {
			return usagef("--page-cert: %w", err)
		}
		sharing.Certificate = &pair
	}
	page, err := web.ListenShared(f.address, sharing, template)
	if err != nil {
		return usage(err)
	}
	fmt.Println(page.URL())
	return untilSignal(ctx, page.Serve(ctx))
}

// servePage prints the page's address. Route, unless it is empty, is the view that it opens on.
func (a *app) servePage(ctx context.Context, address string, template *pb.Task, route string) error {
	token, err := web.StoredToken(filepath.Join(a.stateDir, "page-token"))
	if err != nil {
		return fmt.Errorf("keep the page's token: %w", err)
	}
	page, err := web.Listen(address, token, a.client, template)
	if address == pageAddress && errors.Is(err, syscall.EADDRINUSE) { // by another workspace's page, most likely
		page, err = web.Listen("127.0.0.1:0", token, a.client, template)
	}
	if err != nil {
		return usage(err)
	}
	fmt.Println(page.URL() + route)
	return untilSignal(ctx, page.Serve(ctx))
}
