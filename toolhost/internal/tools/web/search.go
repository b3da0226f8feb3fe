package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/errand/errand/internal/agent/tool"
	"github.com/errand/errand/internal/config"
	"github.com/errand/errand/internal/contexts"
)

const (
	braveEndpoint = "https://api.search.brave.com/res/v1/web/search"

	maxResults      = 10
	maxSnippetRunes = 400
	maxAddressBytes = 1500

	// The limits on a query are Brave's, and ample for SearXNG.
	maxQueryRunes = 400
	maxQueryWords = 50

	maxAttempts     = 5
	maxPauseSeconds = 5
)

// A searcher asks the provider that the user chose. It does not block private addresses, since the
// model chooses only the query, and it follows no redirect, which could carry a key away.
type searcher struct {
	client   *http.Client
	endpoint url.URL
	header   http.Header
	provider provider
	key      string
}

// A provider is what differs between search services.
type provider interface {
	results(body []byte) ([]result, error)
	// advice says what to do about a reply other than 200, if it knows.
	advice(r reply) string
}

type result struct{ title, address, snippet string }

// newSearcher returns nil if no provider is configured.
func newSearcher(cfg config.Web, getenv func(string) string) (*searcher, error) {
	s := &searcher{header: http.Header{"Accept": {"application/json"}}}
	address, parameters := cfg.SearxngURL, url.Values{"format": {"json"}}
	switch {
	case cfg.SearxngURL != "":
		s.provider = searxng{}
	case cfg.BraveAPIKeyEnv != "":
		s.key = strings.TrimSpace(getenv(cfg.BraveAPIKeyEnv))
		if s.key == "" || strings.ContainsFunc(s.key, unicode.IsControl) {
			return nil, fmt.Errorf("web.brave_api_key_env names %s, which holds no key: set it, or remove that setting", cfg.BraveAPIKeyEnv)
		}
		s.provider = brave{keyVariable: cfg.BraveAPIKeyEnv}
		s.header.Set("X-Subscription-Token", s.key)
		address = braveEndpoint
		parameters = url.Values{"count": {strconv.Itoa(maxResults)}, "result_filter": {"web"}, "text_decorations": {"false"}}
	default:
		return nil, nil
	}
	endpoint, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("web.searxng_url is not an address")
	}
	endpoint.Path = strings.TrimSuffix(strings.TrimSuffix(endpoint.Path, "/"), "/search") + "/search"
	endpoint.RawQuery = withParameters(endpoint, parameters)
	s.endpoint = *endpoint
	s.client = &http.Client{
		Transport:     newTransport(),
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return s, nil
}

func withParameters(address *url.URL, parameters url.Values) string {
	query := address.Query()
	maps.Copy(query, parameters)
	return query.Encode()
}

// Search returns the best results for a query.
func (c *Client) Search(ctx context.Context, args SearchArgs) (string, error) {
	query := strings.TrimSpace(args.Query)
	switch {
	case c.pages == nil:
		return "", errOff
	case c.searcher == nil:
		return "", errors.New("the user has configured no search provider")
	case query == "":
		return "", tool.Missing("query")
	case utf8.RuneCountInString(query) > maxQueryRunes || len(strings.Fields(query)) > maxQueryWords:
		return "", fmt.Errorf("query is too long: use at most %d words and %d characters", maxQueryWords, maxQueryRunes)
	}
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	results, err := c.searcher.search(ctx, query)
	if err != nil {
		return "", fmt.Errorf("could not search: %w", err)
	}
	return c.searcher.list(results), nil
}

func (s *searcher) search(ctx context.Context, query string) ([]result, error) {
	address := s.endpoint
	address.RawQuery = withParameters(&address, url.Values{"q": {query}})
	for attempt := 1; ; attempt++ {
		r, err := get(ctx, s.client, address.String(), s.header)
		if err != nil {
			return nil, err
		}
		if r.status == http.StatusOK {
			return s.provider.results(r.body)
		}
		pause, brief := rateLimitDelay(r)
		if !brief || attempt == maxAttempts {
			return nil, fmt.Errorf("the provider answered %s: %s", r.statusLine(), cmp.Or(s.provider.advice(r), "carry on without it"))
		}
		if err := contexts.Sleep(ctx, pause); err != nil {
			return nil, describeRequestError(err)
		}
	}
}

// rateLimitDelay reports a rate limit worth waiting for. Parallel agents soon meet a limit of one query a second.
func rateLimitDelay(r reply) (time.Duration, bool) {
	shortest, _, _ := strings.Cut(cmp.Or(r.header.Get("Retry-After"), r.header.Get("X-RateLimit-Reset")), ",")
	seconds, err := strconv.ParseUint(shortest, 10, 16)
	return time.Duration(seconds) * time.Second, r.status == http.StatusTooManyRequests && err == nil && seconds <= maxPauseSeconds
}

func (s *searcher) list(results []result) string {
	var entries []string
	for _, r := range results {
		if r.address == "" || len(r.address) > maxAddressBytes || len(entries) == maxResults {
			continue
		}
		entries = append(entries, fmt.Sprintf("%d. %s\n%s\n%s", len(entries)+1,
			s.clean(r.title, maxDetailRunes), s.clean(r.address, maxAddressBytes), s.clean(r.snippet, maxSnippetRunes)))
	}
	if len(entries) == 0 {
		return "No results. Try fewer or other words."
	}
	return untrusted(strings.Join(entries, "\n\n"))
}

func (s *searcher) clean(text string, limit int) string {
	if s.key != "" {
		text = strings.ReplaceAll(text, s.key, "[key]")
	}
	return oneLine(text, limit)
}
