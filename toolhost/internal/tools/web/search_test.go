package web

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
)

const braveKey = "brave-secret"

func searchSearxng(t *testing.T, handler http.HandlerFunc) (string, error) {
	client := newClient(t, config.Web{SearxngURL: serve(t, handler).URL + "/searx/"})
	return client.Search(t.Context(), SearchArgs{Query: "a&b c"})
}

func searchBrave(t *testing.T, handler http.HandlerFunc) (string, error) {
	client := newClient(t, config.Web{BraveAPIKeyEnv: "BRAVE_KEY"})
	client.searcher.endpoint.Scheme, client.searcher.endpoint.Host = "http", serve(t, handler).Listener.Addr().String()
	return client.Search(t.Context(), SearchArgs{Query: "a&b c"})
}

func status(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, code) }
}

func TestTools(t *testing.T) {
	if got := newClient(t, config.Web{}).Tools(nil); len(got) != 1 || got[0].Spec.GetName() != tool.WebFetch {
		t.Errorf("by default: %v", got)
	}
	if got := newClient(t, config.Web{BraveAPIKeyEnv: "BRAVE_KEY"}).Tools(nil); len(got) != 2 || got[1].Spec.GetName() != tool.WebSearch {
		t.Errorf("with a provider: %v", got)
	}
	off := newClient(t, config.Web{Enabled: new(false), BraveAPIKeyEnv: "UNSET"})
	_, fetchErr := off.Fetch(t.Context(), FetchArgs{})
	_, searchErr := off.Search(t.Context(), SearchArgs{})
	if off.Tools(nil) != nil || !errors.Is(fetchErr, errOff) || !errors.Is(searchErr, errOff) {
		t.Errorf("turned off: %v, %v, %v", off.Tools(nil), fetchErr, searchErr)
	}
	_, err := New(config.Web{BraveAPIKeyEnv: "UNSET"}, func(string) string { return "" })
	expectError(t, err, "UNSET")
}

func TestSearxng(t *testing.T) {
	got, err := searchSearxng(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.String() != "/searx/search?format=json&q=a%26b+c" {
			t.Errorf("asked for %s", r.URL)
		}
		io.WriteString(w, `{"results": [{"title": "No address"}, {"title": "The\nguide", "url": "https://a.test/", "content": null}]}`)
	})
	if err != nil || !strings.Contains(got, ">\n1. The guide\nhttps://a.test/\n\n</untrusted-") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBrave(t *testing.T) {
	got, err := searchBrave(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.String() != "/res/v1/web/search?count=10&q=a%26b+c&result_filter=web&text_decorations=false" || r.Header.Get("X-Subscription-Token") != braveKey {
			t.Errorf("asked for %s with %v", r.URL, r.Header)
		}
		io.WriteString(w, `{"type": "search", "web": {"results": [{"title": "Q&amp;A", "url": "https://a.test/", "description": "Echo brave-secret"}]}}`)
	})
	if err != nil || !strings.Contains(got, "1. Q&A\nhttps://a.test/\nEcho [key]\n") {
		t.Errorf("got %q, %v", got, err)
	}
	got, err = searchBrave(t, content("application/json", `{"type": "search"}`))
	if err != nil || !strings.HasPrefix(got, "No results") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestResultsStayWithinTheCaps(t *testing.T) {
	long := strings.Repeat("😀", 3000)
	one := `{"title": "` + long + `", "url": "` + strings.Repeat("u", maxAddressBytes) + `", "content": "` + long + `"}`
	got, err := searchSearxng(t, content("application/json", `{"results": [`+strings.Repeat(one+",", 30)+one+`]}`))
	if err != nil || !strings.Contains(got, "\n10. ") || strings.Contains(got, "\n11. ") {
		t.Errorf("got %.100q, %v", got, err)
	}
	expectWithinCaps(t, got)
}

func TestSearchFailuresSayWhatToDo(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"search.formats":     status(http.StatusForbidden, ""),
		"not SearXNG's JSON": content("text/html", "<html>"),
		"did not answer":     content("application/json", `{"results": [], "unresponsive_engines": [["a", "timeout"]]}`),
		"502 Bad Gateway":    status(http.StatusBadGateway, ""),
	} {
		_, err := searchSearxng(t, handler)
		expectError(t, err, want)
	}
	client := newClient(t, config.Web{SearxngURL: serve(t, http.NotFound).URL})
	for query, want := range map[string]string{" ": "query is required", strings.Repeat("a ", 51): "too long"} {
		_, err := client.Search(t.Context(), SearchArgs{Query: query})
		expectError(t, err, want)
	}
}

func TestTheBraveKeyGoesNowhereElse(t *testing.T) {
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for want, handler := range map[string]http.HandlerFunc{
		"302 Found":                    func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) },
		"refused the key in BRAVE_KEY": status(http.StatusUnprocessableEntity, `{"error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": "brave-secret"}}`),
	} {
		if _, err := searchBrave(t, handler); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), braveKey) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestABriefRateLimitIsWaitedOut(t *testing.T) {
	for _, c := range []struct {
		reset           string
		refusals, calls int32
	}{{"0, 1419704", 2, 3}, {"0, 1419704", 99, maxAttempts}, {"3600", 99, 1}} {
		var calls atomic.Int32
		_, err := searchBrave(t, func(w http.ResponseWriter, _ *http.Request) {
			if calls.Add(1) <= c.refusals {
				w.Header().Set("X-RateLimit-Reset", c.reset)
				w.WriteHeader(http.StatusTooManyRequests)
			}
			io.WriteString(w, `{"type": "search"}`)
		})
		if calls.Load() != c.calls || (err == nil) != (c.refusals < c.calls) {
			t.Errorf("%+v: %d calls, %v", c, calls.Load(), err)
		}
	}
}
