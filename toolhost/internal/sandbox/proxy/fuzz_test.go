package proxy

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// The target only decides. It never connects.
func FuzzOnlyAListedHostIsAdmitted(f *testing.F) {
	f.Add("CONNECT Listed.Test.:443 HTTP/1.1")
	f.Add("GET http://listed.test@other.test/ HTTP/1.1")
	f.Add("GET http://port.test:8080/x HTTP/1.1\r\nHost: other.test")
	f.Add("GET /x HTTP/1.1\r\nHost: listed.test")
	f.Add("CONNECT [::1]:8080 HTTP/1.1")
	f.Fuzz(func(t *testing.T, head string) {
		request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head + "\r\n\r\n")))
		if err != nil {
			return
		}
		p, err := New(Options{Hosts: []string{"listed.test", "port.test:8080"}, Getenv: func(string) string { return "" }, Ask: func(_ context.Context, target string) ([]string, error) {
			if strings.ContainsFunc(target, func(r rune) bool { return r <= ' ' || r > '~' }) {
				t.Errorf("a person is asked about %q", target)
			}
			return nil, nil
		}})
		if err != nil {
			t.Fatal(err)
		}
		if !p.admits(t.Context(), targetOf(request), true) {
			return
		}
		// A tunnel goes to the target, and any other request to its URL's host.
		host, port, err := net.SplitHostPort(targetOf(request))
		number, _ := strconv.Atoi(port) // none is not 8080 either
		name := strings.ToLower(strings.TrimSuffix(host, "."))
		if err != nil || host != request.URL.Hostname() || name != "listed.test" && (name != "port.test" || number != 8080) {
			t.Errorf("%s is admitted as %s", request.URL, targetOf(request))
		}
	})
}
