package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
)

// SignIn has a person authorise errand in a browser, and keeps the tokens.
func (p *Pool) SignIn(ctx context.Context, entry Entry, show func(address string)) error {
	s := p.server(entry)
	err := s.signIn(ctx, show)
	if err == nil || ctx.Err() != nil {
		return err
	}
	told := s.redact(err.Error())
	if strings.Contains(told, "no configured client registration") { // the SDK has no value for this error
		told = "it takes no dynamic registration: register a client with it, and set client_id, client_secret and callback_port under [mcp." + entry.Name + "]"
	}
	return fmt.Errorf("sign in to %s: %s", entry.Name, told)
}

func (s *server) signIn(ctx context.Context, show func(address string)) error {
	r, err := s.remote()
	if err != nil {
		return err
	}
	back, err := listenForCallback(s.entry.CallbackPort)
	if err != nil {
		return err
	}
	defer back.server.Close()
	settings, err := s.registration(back.address)
	if err != nil {
		return err
	}
	store, signedIn := r.login, false
	settings.Client, settings.RequestRefreshToken = r.oauthClient(), true
	settings.AcceptUnadvertisedIss = true // it must still be the right issuer
	settings.ScopeFilter = func(discovered []string) []string {
		scopes := slices.Concat(discovered, store.wantedScopes())
		_ = os.Remove(store.scopesFile()) // a scope that is refused must not spoil every later sign-in
		slices.Sort(scopes)
		return slices.Compact(scopes)
	}
	settings.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		return back.await(ctx, args.URL, show)
	}
	settings.NewTokenSource = func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		signedIn = true
		return oauth2.StaticTokenSource(token), store.save(credentials{client, token})
	}
	// Without an earlier token, the server asks for a new one.
	r.login = ""
	r.headers.Del("Authorization")
	transport := r.transport()
	if transport.OAuthHandler, err = auth.NewAuthorizationCodeHandler(settings); err != nil {
		return err
	}
	session, err := newClient().Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
	if err != nil {
		return err
	}
	defer session.Close()
	if _, err := session.ListTools(ctx, nil); err != nil || signedIn {
		return err
	}
	return errors.New("it does not ask for a sign-in")
}

// registration says which OAuth client errand is: the one in the server's settings, or else one that it registers.
func (s *server) registration(redirect string) (*auth.AuthorizationCodeHandlerConfig, error) {
	expander := s.expander()
	id, secret := expander.expand(s.entry.ClientID), expander.expand(s.entry.ClientSecret)
	settings := &auth.AuthorizationCodeHandlerConfig{RedirectURL: redirect}
	switch {
	case id == "":
		settings.DynamicClientRegistrationConfig = &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "errand", RedirectURIs: []string{redirect}, GrantTypes: []string{"authorization_code", "refresh_token"}, TokenEndpointAuthMethod: "none",
		}}
	case secret == "":
		settings.PreregisteredClient = &oauthex.ClientCredentials{ClientID: id}
	default:
		settings.PreregisteredClient = &oauthex.ClientCredentials{ClientID: id, ClientSecretAuth: &oauthex.ClientSecretAuth{ClientSecret: secret}}
	}
	return settings, expander.err
}

// callback is where the browser comes back to.
type callback struct {
	address string
	server  *http.Server
	// waiting has a channel for the state of each authorization request that is yet to be answered.
	waiting sync.Map
}

func listenForCallback(port int) (*callback, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	if err != nil {
		return nil, fmt.Errorf("listen for the browser: %w", err)
	}
	host := listener.Addr().String()
	if port != 0 { // preregistered clients name localhost in their redirect URI
		host = "localhost:" + strconv.Itoa(port)
	}
	c := &callback{address: "http://" + host + "/callback"}
	c.server = &http.Server{Handler: c, ReadHeaderTimeout: time.Minute}
	go func() { _ = c.server.Serve(listener) }() // it ends when it is closed
	return c, nil
}

func (c *callback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	answer := r.URL.Query()
	answered, awaited := c.waiting.LoadAndDelete(answer.Get("state"))
	if !awaited { // such as a tab that is left from an earlier attempt
		http.Error(w, "errand is not waiting for this sign-in.", http.StatusNotFound)
		return
	}
	const page = "You can go back to the terminal.\n"
	w.Header().Set("Content-Length", strconv.Itoa(len(page)))
	fmt.Fprint(w, page)
	_ = http.NewResponseController(w).Flush() // the server may be closed as soon as the answer is in
	answered.(chan url.Values) <- answer
}

// await shows an authorization request, and returns what the browser brings back for it.
func (c *callback) await(ctx context.Context, address string, show func(address string)) (*auth.AuthorizationResult, error) {
	request, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	answered := make(chan url.Values, 1)
	c.waiting.Store(request.Query().Get("state"), answered)
	show(address)
	select {
	case answer := <-answered:
		if answer.Get("code") == "" {
			return nil, fmt.Errorf("access was not granted: %.200q", strings.TrimSpace(answer.Get("error")+" "+answer.Get("error_description")))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
