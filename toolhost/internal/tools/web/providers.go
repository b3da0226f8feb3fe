package web

import (
	"bytes"
	"encoding/json"
	"errors"
	"html"
	"net/http"
)

// searxng follows https://docs.searxng.org/dev/search_api.html.
type searxng struct{}

func (searxng) results(body []byte) ([]result, error) {
	var found struct {
		Results      []struct{ Title, URL, Content string }
		Unresponsive []json.RawMessage `json:"unresponsive_engines"`
	}
	if json.Unmarshal(body, &found) != nil || found.Results == nil {
		return nil, errors.New("the reply is not SearXNG's JSON: the user should check searxng_url")
	}
	if len(found.Results) == 0 && len(found.Unresponsive) > 0 {
		return nil, errors.New("some of SearXNG's engines did not answer and the rest found nothing: try other words, or again later")
	}
	var results []result
	for _, r := range found.Results {
		results = append(results, result{r.Title, r.URL, r.Content})
	}
	return results, nil
}

func (searxng) advice(r reply) string {
	switch {
	case r.status == http.StatusForbidden:
		return "the user must add json to search.formats in SearXNG's settings.yml"
	case r.status/100 == 3:
		return "redirects are not followed, so searxng_url must be the server's final address, and a query cannot use a !! bang"
	case r.status == http.StatusNotFound || r.status == http.StatusUnauthorized:
		return "the user should check searxng_url"
	default:
		return ""
	}
}

// brave follows https://api-dashboard.search.brave.com/api-reference/web/search/get.
type brave struct{ keyVariable string }

func (brave) results(body []byte) ([]result, error) {
	var found struct {
		Type string
		Web  struct { // absent when nothing was found
			Results []struct{ Title, URL, Description string }
		}
	}
	if json.Unmarshal(body, &found) != nil || found.Type != "search" {
		return nil, errors.New("the reply is not Brave Search's JSON")
	}
	var results []result
	for _, r := range found.Web.Results {
		results = append(results, result{html.UnescapeString(r.Title), r.URL, html.UnescapeString(r.Description)})
	}
	return results, nil
}

func (b brave) advice(r reply) string {
	switch {
	case r.status == http.StatusUnauthorized || r.status == http.StatusForbidden || bytes.Contains(r.body, []byte("SUBSCRIPTION_TOKEN_INVALID")):
		return "Brave Search refused the key in " + b.keyVariable + ", which the user must correct"
	case r.status == http.StatusTooManyRequests:
		return "the Brave Search plan's rate limit or monthly quota is used up"
	default:
		return ""
	}
}
