package servers

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/errand/errand/internal/config"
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
