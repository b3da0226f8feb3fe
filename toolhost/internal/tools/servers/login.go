package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/errand/errand/internal/ids"
	"github.com/errand/errand/internal/version"
)

// login is the file with the tokens for one server's address. It is in the state folder, which no tool or command reaches.
type login string

type credentials struct {
	Client *oauth2.Config `json:"client"`
	Token  *oauth2.Token  `json:"token"`
}

func (p *Pool) loginFor(address string) login {
	if p.Tokens == "" {
		return ""
	}
	return login(filepath.Join(p.Tokens, ids.Digest(address)))
}

func (l login) load() (stored credentials) {
	if content, err := os.ReadFile(string(l)); err == nil && json.Unmarshal(content, &stored) != nil {
		return credentials{}
	}
	return stored
}

func (l login) save(stored credentials) error {
	content, err := json.Marshal(stored)
	return cmp.Or(err, os.MkdirAll(filepath.Dir(string(l)), 0o700), os.WriteFile(string(l)+".new", content, 0o600), os.Rename(string(l)+".new", string(l)))
}

// token returns nil if there is none that works. The server then refuses, and the person is told to sign in.
func (l login) token(ctx context.Context) *oauth2.Token {
	if stored := l.load(); stored.Token == nil || stored.Token.Valid() {
		return stored.Token
	}
	lock := flock.New(string(l) + ".lock") // a refresh token may work only once
	if _, err := lock.TryLockContext(ctx, 10*time.Millisecond); err != nil {
		return nil
	}
	defer lock.Close()
	stored := l.load()
	fresh, err := stored.Client.TokenSource(ctx, stored.Token).Token()
	if err != nil || l.save(credentials{stored.Client, fresh}) != nil {
		return nil
	}
	return fresh
}

// SignIn has a person authorise errand in a browser, and keeps the tokens.
func (p *Pool) SignIn(ctx context.Context, entry Entry, show func(address string)) error {
	expander := p.server(entry).expander()
	address := expander.expand(entry.URL)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err = cmp.Or(expander.err, err); err != nil {
		return err
	}
	defer listener.Close()
	redirect, signedIn := "http://"+listener.Addr().String()+"/callback", false
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		RedirectURL: redirect, RequestRefreshToken: true, Client: &http.Client{Timeout: time.Minute},
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "errand", RedirectURIs: []string{redirect}, GrantTypes: []string{"authorization_code", "refresh_token"}, TokenEndpointAuthMethod: "none",
		}},
		AuthorizationCodeFetcher: func(_ context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			show(args.URL)
			return awaitRedirect(ctx, listener)
		},
		NewTokenSource: func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			signedIn = true
			return oauth2.StaticTokenSource(token), p.loginFor(address).save(credentials{client, token})
		},
	})
	if err != nil {
		return err
	}
	transport := &mcp.StreamableClientTransport{Endpoint: address, OAuthHandler: handler, DisableStandaloneSSE: true}
	client := mcp.NewClient(&mcp.Implementation{Name: "errand", Version: version.String()}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	session, err := client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if err != nil {
		return fmt.Errorf("sign in to %s: %w", entry.Name, err)
	}
	defer session.Close()
	if _, err := session.ListTools(ctx, nil); err != nil || signedIn {
		return err
	}
	return errors.New("the server " + entry.Name + " does not ask for a sign-in")
}

func awaitRedirect(ctx context.Context, listener net.Listener) (*auth.AuthorizationResult, error) {
	results := make(chan *auth.AuthorizationResult, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("GET /callback", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "You can go back to the terminal.")
		select {
		case results <- &auth.AuthorizationResult{Code: r.FormValue("code"), State: r.FormValue("state"), Iss: r.FormValue("iss")}:
		default:
		}
	})
	go func() { _ = (&http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}).Serve(listener) }() // it ends with the listener
	select {
	case result := <-results:
		if result.Code == "" {
			return nil, errors.New("access was not granted")
		}
		return result, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
