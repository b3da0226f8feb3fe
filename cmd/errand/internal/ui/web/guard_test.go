package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/errand/errand/internal/model/scripted"
	"github.com/errand/errand/test/rig"
)

func TestOnlyLoopbackAddressesAreBound(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:7420": "127.0.0.1:7420", "127.0.0.2:0": "127.0.0.2:0", "[::1]:7420": "[::1]:7420", "LocalHost:7420": "127.0.0.1:7420",
	} {
		if got, err := loopbackAddress(address); got != want || err != nil {
			t.Errorf("%s gives %q, %v; want %s", address, got, err, want)
		}
	}
	for address, advice := range map[string]string{
		":7420": "SSH tunnel", "0.0.0.0:7420": "SSH tunnel", "[::]:7420": "SSH tunnel", "192.0.2.1:80": "ssh -L 80:127.0.0.1:80",
		"localhost.example:7420": "SSH tunnel", "7420": "a host and a port", "": "a host and a port",
	} {
		if _, err := loopbackAddress(address); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%q gives %v, want a refusal that says %q", address, err, advice)
		}
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	r := rig.New(t, scripted.Steps(scripted.Say("done")))
	site, other := serve(t, r), serve(t, r)
	routes := []string{
		"GET overview", "GET agents", "GET stats", "GET diff/prop_a", "GET watch/task_a", "GET overview?token=" + site.token,
		"POST submit", "POST stop", "POST steer", "POST leave", "POST approve", "POST reject", "POST undo",
	}
	for _, route := range routes {
		method, path, _ := strings.Cut(route, " ")
		for _, authorization := range []string{"", "Bearer ", "Bearer " + other.token, "Bearer " + site.token[1:], site.token} {
			got := site.request(method, "/api/"+path, `{"prompt":"go"}`, func(r *http.Request) { r.Header.Set("Authorization", authorization) })
			if got.status != http.StatusUnauthorized {
				t.Errorf("%s with %q: status %d", route, authorization, got.status)
			}
		}
	}
	if tasks, err := r.Client.Tasks(r.Ctx, "", 1); err != nil || len(tasks.GetTasks()) > 0 {
		t.Errorf("tasks: %v, %v", tasks, err)
	}
}

func TestOtherHostsAndOriginsAreRefused(t *testing.T) {
	site := serve(t, rig.New(t, nil))
	own := site.listener.Addr().String()
	for _, c := range []struct {
		host, origin string
		want         int
	}{
		{own, "", http.StatusOK},
		{own, "http://" + own, http.StatusOK},
		{"localhost:9000", "http://localhost:9000", http.StatusOK}, // the near end of a tunnel
		{"[::1]:9000", "", http.StatusOK},
		{"rebound.example", "", http.StatusForbidden},
		{"rebound.example:7420", "http://rebound.example:7420", http.StatusForbidden},
		{"127.0.0.1.example", "", http.StatusForbidden},
		{own, "http://other.example", http.StatusForbidden},
		{own, "http://127.0.0.1:1", http.StatusForbidden},
		{own, "null", http.StatusForbidden},
	} {
		for _, path := range []string{"/", "/api/overview"} {
			got := site.request("GET", path, "", func(r *http.Request) {
				r.Host = c.host
				r.Header.Set("Origin", c.origin)
			})
			if got.status != c.want || got.header.Get("Access-Control-Allow-Origin") != "" {
				t.Errorf("%s for host %q from %q: status %d, want %d; %v", path, c.host, c.origin, got.status, c.want, got.header)
			}
		}
	}
}

func TestEveryResponseCarriesThePolicies(t *testing.T) {
	site := serve(t, rig.New(t, nil))
	for _, path := range []string{"/", "/page/main.js", "/api/overview", "/api/diff/wrong", "/nowhere"} {
		got := site.request("GET", path, "")
		policy := got.header.Get("Content-Security-Policy")
		if !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") || got.header.Get("Referrer-Policy") != "no-referrer" {
			t.Errorf("%s has headers %v", path, got.header)
		}
		if strings.Contains(got.body, site.token) {
			t.Errorf("%s gives the token away", path)
		}
	}
}
