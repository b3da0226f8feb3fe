package web

import (
	"cmp"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// contentPolicy lets the page load only its own files, and turn no string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// loopbackAddress returns the address to bind, with no name left for a resolver to decide.
func loopbackAddress(address string) (string, error) {
	host, port, err := net.SplitHostPort(address)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot listen on %q: give a host and a port, such as 127.0.0.1:7420", address)
	case !isLoopback(host):
		return "", fmt.Errorf("cannot listen on %q: the page approves changes, so over plain HTTP it binds to loopback only. On a cluster, give --page-cert or --page-url. "+
			"Listen on 127.0.0.1:%[2]s, and reach it from elsewhere through an SSH tunnel: ssh -L %[2]s:127.0.0.1:%[2]s HOST", address, port)
	case strings.EqualFold(host, "localhost"):
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port), nil
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && ip.IsLoopback())
}

// origins are those that a page is served under, beside http on loopback.
type origins struct {
	// secure is set for a page with a certificate, which shows a browser that a name is its own.
	secure bool
	proxy  string
}

// guard refuses other sites. One that points its own name at 127.0.0.1 is given
// away by Host. Any port passes, since a tunnel's end need not have ours.
func (o origins) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		own := "http://" + r.Host
		if o.secure {
			own = "https://" + r.Host
		}
		switch origin := r.Header.Get("Origin"); {
		case o == origins{} && !isLoopback((&url.URL{Host: r.Host}).Hostname()):
			http.Error(w, "this page answers only to localhost and loopback addresses", http.StatusForbidden)
		case origin != "" && origin != cmp.Or(o.proxy, own):
			http.Error(w, "this page does not answer other origins", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// requireToken takes the token from a header only. A cookie would go to every other port of localhost too.
func requireToken(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "open the link that errand printed", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
