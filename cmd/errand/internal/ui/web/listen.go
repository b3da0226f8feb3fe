package web

import (
	"context"
	"crypto/tls"
	"embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/errand/errand/coordinator/client"
	pb "github.com/errand/errand/proto/errand/v1"
)

//go:embed page
var page embed.FS

// Page is the page, bound to its address.
type Page struct {
	listener net.Listener
	url      string
	origins  origins
	api      http.Handler
}

// Listen binds one person's page to a loopback address. The template gives the workspace
// that it shows, and the model, limits and allow-list of the tasks that it submits. Each request needs the token.
func Listen(address, token string, client *client.Client, template *pb.Task) (*Page, error) {
	address, err := loopbackAddress(address)
	if err != nil {
		return nil, err
	}
	p, err := bind(address, requireToken(token, (&Server{client: client, template: proto.CloneOf(template)}).routes()))
	if err == nil {
		p.url += "#token=" + token // in the fragment, which a browser sends to nobody
	}
	return p, err
}

// ListenShared binds a page on which each person signs in. Beyond loopback it needs TLS, its own or a proxy's.
func ListenShared(address string, sharing Sharing, template *pb.Task) (_ *Page, err error) {
	proxy, err := url.Parse(sharing.ProxyURL)
	if sharing.ProxyURL != "" && (err != nil || proxy.Scheme != "https" || proxy.Host == "" || len(proxy.Path) > 1) {
		return nil, fmt.Errorf("--page-url must be an https address with no path, such as https://errand.example.com, not %q", sharing.ProxyURL)
	}
	if sharing.ProxyURL == "" && sharing.Certificate == nil {
		if address, err = loopbackAddress(address); err != nil {
			return nil, err
		}
	}
	p, err := bind(address, &sessions{connect: sharing.Connect, template: proto.CloneOf(template)})
	if err != nil {
		return nil, err
	}
	if sharing.Certificate != nil {
		p.listener = tls.NewListener(p.listener, &tls.Config{Certificates: []tls.Certificate{*sharing.Certificate}, MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"}})
		p.url, p.origins.secure = "https://"+p.listener.Addr().String()+"/", true
	}
	if sharing.ProxyURL != "" {
		p.url, p.origins.proxy = sharing.ProxyURL, "https://"+proxy.Host
	}
	return p, nil
}

func bind(address string, api http.Handler) (*Page, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --listen", err)
	}
	return &Page{listener: listener, url: "http://" + listener.Addr().String() + "/", api: api}, nil
}

// URL is the link to open.
func (p *Page) URL() string { return p.url }

// Serve serves the page until ctx ends, and then returns nil. Tasks go on.
func (p *Page) Serve(ctx context.Context) error {
	all := http.NewServeMux()
	all.Handle("/api/", p.api)
	all.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, page, "page/index.html") })
	all.Handle("GET /page/{file}", http.FileServerFS(page))
	server := &http.Server{
		Handler:           p.origins.guard(all),
		BaseContext:       func(net.Listener) context.Context { return context.WithValue(ctx, servingKey{}, ctx) },
		ReadHeaderTimeout: 10 * time.Second, // and no other timeout: a watch lasts as long as its task
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(p.listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the page: %w", err)
	}
	return nil
}
