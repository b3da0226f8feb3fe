package servers

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/toolhost/internal/dial"
)

func TestSigningInOpensAServerAndItsTokenIsRefreshed(t *testing.T) {
	tracker := mcp.NewServer(&mcp.Implementation{Name: "tracker"}, &mcp.ServerOptions{Instructions: "Search first."})
	tracker.AddTool(&mcp.Tool{Name: "lookup", InputSchema: object{"type": "object"}}, nil)
	handler, routes := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tracker }, nil), http.NewServeMux()
	site := httptest.NewServer(routes)
	defer site.Close()
	answer := func(pattern string, status int, body func(*http.Request) string) {
		routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			fmt.Fprint(w, strings.ReplaceAll(body(r), "SITE", site.URL))
		})
	}
	answer("/.well-known/oauth-protected-resource/mcp", http.StatusOK, func(*http.Request) string { return `{"resource": "SITE/mcp", "authorization_servers": ["SITE"]}` })
	answer("/.well-known/oauth-authorization-server", http.StatusOK, func(*http.Request) string {
		return `{"issuer": "SITE", "authorization_endpoint": "SITE/authorize", "token_endpoint": "SITE/token", "registration_endpoint": "SITE/register", "code_challenge_methods_supported": ["S256"]}`
	})
	answer("/register", http.StatusCreated, func(*http.Request) string { return `{"client_id": "errand"}` })
	answer("/token", http.StatusOK, func(r *http.Request) string { // it has all but expired
		return `{"token_type": "Bearer", "expires_in": 1, "refresh_token": "again", "access_token": "by-` + r.FormValue("grant_type") + `"}`
	})
	accepted := make(chan string, 1)
	accepted <- "Bearer by-authorization_code"
	routes.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		wanted := <-accepted
		if accepted <- wanted; r.Header.Get("Authorization") != wanted {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	})

	pool, entry := &Pool{Tokens: t.TempDir(), Keys: func() []string { return nil }}, Entry{Server: config.Server{URL: site.URL + "/mcp"}, Name: "tracker", Own: true}
	defer pool.Close()
	if _, err := pool.Tool(t.Context(), []Entry{entry}, "mcp__tracker__lookup"); err == nil || !strings.Contains(err.Error(), "errand login tracker") {
		t.Errorf("before signing in: %v", err)
	}
	if err := pool.SignIn(t.Context(), entry, func(address string) {
		asked, _ := url.Parse(address)
		go func() {
			if response, err := http.Get(asked.Query().Get("redirect_uri") + "?code=granted&state=" + asked.Query().Get("state")); err == nil {
				response.Body.Close()
			}
		}()
	}); err != nil {
		t.Fatal(err)
	}
	<-accepted
	accepted <- "Bearer by-refresh_token"
	if found, err := pool.Tool(t.Context(), []Entry{entry}, "mcp__tracker__lookup"); err != nil || !strings.Contains(found.Spec.GetDescription(), "Search first.") {
		t.Errorf("after signing in: %v, %v", found.Spec, err)
	}
}

func TestAPreregisteredClientComesBackToItsPortAndKeepsItsSecret(t *testing.T) {
	const secret = "secret-of-the-client"
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/mcp":
			w.WriteHeader(http.StatusUnauthorized)
		case "/token":
			http.Error(w, "unknown: "+r.FormValue("client_id")+" with "+r.FormValue("client_secret"), http.StatusBadRequest)
		default:
			http.NotFound(w, r)
		}
	}))
	defer site.Close()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := free.Addr().(*net.TCPAddr).Port
	free.Close()
	pool := &Pool{Tokens: t.TempDir(), Environ: []string{"ID=ours", "SECRET=" + secret}}
	entry := Entry{Server: config.Server{URL: site.URL + "/mcp", ClientID: "${ID}", ClientSecret: "${SECRET}", CallbackPort: port}, Name: "tracker", Own: true}
	err = pool.SignIn(t.Context(), entry, func(address string) {
		asked, _ := url.Parse(address)
		back := fmt.Sprintf("http://localhost:%d/callback", port)
		if asked.Query().Get("redirect_uri") != back || strings.Contains(address, secret) {
			t.Errorf("the person is sent to %s", address)
		}
		for _, query := range []string{"?error=denied&state=earlier", "?code=granted&state=" + asked.Query().Get("state")} {
			if response, err := http.Get(back + query); err == nil {
				response.Body.Close()
			}
		}
	})
	if !strings.Contains(fmt.Sprint(err), "unknown: ours with [hidden]") {
		t.Errorf("got %v", err)
	}
}

func TestWhereAServerMaySendErrand(t *testing.T) {
	pool := &Pool{AllowHosts: func() []string { return []string{"sso.internal"} }}
	for _, c := range []struct {
		server, target, resolved string
		want                     bool
	}{
		{"https://tracker.example.com/mcp", "sso.example.com:443", "93.184.215.14:443", true},
		{"https://tracker.example.com/mcp", "sso.example.com:443", "10.0.0.5:443", false},
		{"https://tracker.example.com/mcp", "tracker.example.com:8443", "127.0.0.1:8443", false},
		{"https://tracker.example.com/mcp", "localhost:4222", "127.0.0.1:4222", false},
		{"https://tracker.example.com/mcp", "169.254.169.254:80", "169.254.169.254:80", false},
		{"https://tracker.example.com/mcp", "sso.internal:443", "10.0.0.5:443", true},
		{"http://127.0.0.1:3000/mcp", "localhost:3001", "127.0.0.1:3001", true},
		{"http://localhost:3000/mcp", "10.0.0.5:443", "10.0.0.5:443", false},
	} {
		address, _ := url.Parse(c.server)
		if guard, err := pool.guardFor(address); err != nil || guard.Permits(c.target, "tcp4", c.resolved) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

// refuseAll stands in for the guarded transport, and notes the paths that it is asked for.
type refuseAll struct{ paths []string }

func (r *refuseAll) RoundTrip(request *http.Request) (*http.Response, error) {
	r.paths = append(r.paths, request.URL.Path)
	return nil, dial.ErrPrivate
}

func TestARefreshAndARedirectGoThroughTheGuard(t *testing.T) {
	elsewhere := httptest.NewServer(http.NotFoundHandler())
	defer elsewhere.Close()
	site := httptest.NewServer(http.RedirectHandler(elsewhere.URL+"/moved", http.StatusTemporaryRedirect))
	defer site.Close()
	r, err := (&Pool{Tokens: t.TempDir()}).server(Entry{Server: config.Server{URL: site.URL}}).remote()
	if err == nil {
		client := &oauth2.Config{Endpoint: oauth2.Endpoint{TokenURL: elsewhere.URL + "/token", AuthStyle: oauth2.AuthStyleInParams}}
		err = r.login.save(credentials{client, &oauth2.Token{AccessToken: "expired", RefreshToken: "again", Expiry: time.Unix(1, 0)}})
	}
	if err != nil {
		t.Fatal(err)
	}
	guarded := new(refuseAll)
	r.routes.guarded = guarded
	for _, path := range []string{"/token", "/moved"} {
		guarded.paths = nil
		_, err := newClient().Connect(t.Context(), r.transport(), &mcp.ClientSessionOptions{ProtocolVersion: handshakeVersion})
		if !errors.Is(err, dial.ErrPrivate) || !strings.HasPrefix(strings.Join(guarded.paths, " "), path) {
			t.Errorf("the guard was asked for %q: %v", guarded.paths, err)
		}
		if err := r.login.save(credentials{}); err != nil { // with nothing to refresh, the request gets as far as the redirect
			t.Fatal(err)
		}
	}
}

func TestASaveThatFailsKeepsTheEarlierTokens(t *testing.T) {
	store := login(filepath.Join(t.TempDir(), "tokens"))
	if err := store.save(credentials{Token: &oauth2.Token{AccessToken: "earlier"}}); err != nil {
		t.Fatal(err)
	}
	beyondJSON := time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	if err := store.save(credentials{Token: &oauth2.Token{Expiry: beyondJSON}}); err == nil || store.load().Token == nil {
		t.Errorf("it has %v after %v", store.load(), err)
	}
}
