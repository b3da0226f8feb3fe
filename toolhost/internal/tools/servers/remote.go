package servers

import (
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/modelcontextprotocol/go-sdk/oauthex"

	"github.com/errand/errand/toolhost/internal/dial"
)

var errScope = errors.New("it needs more access than was granted")

// remote carries the requests to a server over HTTP.
type remote struct {
	address *url.URL
	headers http.Header
	login   login
	routes  routes
}

func (s *server) remote() (*remote, error) {
	expander := s.expander()
	address, err := url.Parse(expander.expand(s.entry.URL))
	headers := http.Header{}
	for name, value := range s.entry.Headers {
		headers.Set(name, expander.expand(value))
	}
	if expander.err != nil {
		return nil, expander.err
	}
	if err != nil || address.Host == "" {
		return nil, errors.New("its url is no http or https address")
	}
	guard, err := s.pool.guardFor(address)
	if err != nil {
		return nil, err
	}
	// It has no proxy, which would dial out of the guard's sight.
	guarded := &http.Transport{DialContext: guard.Dial, ForceAttemptHTTP2: true, IdleConnTimeout: 30 * time.Second}
	return &remote{address, headers, s.pool.loginFor(address.String()), routes{address, guarded}}, nil
}

func (r *remote) transport() *mcp.StreamableClientTransport {
	// The standalone stream brings only notices, which nothing here follows.
	return &mcp.StreamableClientTransport{Endpoint: r.address.String(), HTTPClient: &http.Client{Transport: r}, DisableStandaloneSSE: true}
}

// oauthClient is for discovery, registration and tokens. It sends none of the server's headers.
func (r *remote) oauthClient() *http.Client {
	return &http.Client{Transport: r.routes, Timeout: time.Minute}
}

// RoundTrip adds the headers and the token for the server's origin, and not for wherever that redirects to.
func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	signedIn := false
	if sameOrigin(request.URL, r.address) {
		request = request.Clone(request.Context())
		maps.Copy(request.Header, r.headers)
		token, err := r.login.token(request.Context(), r.oauthClient())
		if err != nil {
			return nil, err
		}
		if token != nil && request.Header.Get("Authorization") == "" {
			token.SetAuthHeader(request)
			signedIn = true
		}
	}
	response, err := r.routes.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if scopes := scopesLacking(response); signedIn && len(scopes) > 0 {
		return nil, errors.Join(errScope, r.login.wantScopes(scopes), response.Body.Close())
	}
	return response, repair(response)
}

// scopesLacking returns the scopes that a refusal asks for, if it says that the token has too few.
func scopesLacking(response *http.Response) []string {
	challenges, _ := oauthex.ParseWWWAuthenticate(response.Header.Values("WWW-Authenticate")) // a malformed one asks for none
	for _, challenge := range challenges {
		if response.StatusCode == http.StatusForbidden && challenge.Params["error"] == "insufficient_scope" {
			return strings.Fields(challenge.Params["scope"])
		}
	}
	return nil
}

// routes trusts the origin that the user chose. The server chooses every other, by a redirect or in its OAuth metadata, so those are guarded.
type routes struct {
	chosen  *url.URL
	guarded http.RoundTripper
}

func (r routes) RoundTrip(request *http.Request) (*http.Response, error) {
	if sameOrigin(request.URL, r.chosen) {
		return http.DefaultTransport.RoundTrip(request)
	}
	return r.guarded.RoundTrip(request)
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// guardFor decides where a server may send errand. One on this machine may name another port of it.
func (p *Pool) guardFor(address *url.URL) (dial.Guard, error) {
	var hosts []string
	if ip, _ := netip.ParseAddr(address.Hostname()); ip.IsLoopback() || address.Hostname() == "localhost" {
		hosts = []string{"localhost", "127.0.0.1", "::1"}
	}
	if p.AllowHosts != nil {
		hosts = append(hosts, p.AllowHosts()...)
	}
	return dial.NewGuard(hosts)
}
